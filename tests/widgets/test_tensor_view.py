"""`show`, as Python sees it."""

import gc
import io
import json
import math
import tracemalloc
import weakref

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import inbook
from inbook import nn
from inbook.core.dtypes import BY_NAME
from inbook.graph import blocks
from inbook.widgets.colors import BROKEN
from inbook.widgets.tensor.arrangement import USED_ROLES


def layer_of(view, layer=0):
    return json.loads(view._data)["layers"][layer]


def sent(view, name="values", layer=0):
    dtype, start, count = layer_of(view, layer)["arrays"][name]
    return np.frombuffer(view._buffer, dtype, count, start)


def test_the_text_has_the_figures_of_the_value_and_the_gradient():
    weights = inbook.tensor([[1.0, 3.0], [math.nan, -math.inf]], requires_grad=True)
    weights.grad = inbook.tensor([[0.0, 0.0], [1.0, 1.0]])
    data, _ = inbook.show(weights, name="w")._repr_mimebundle_()
    assert set(data) == {"application/vnd.jupyter.widget-view+json", "image/png", "text/plain"}
    assert data["text/plain"].splitlines() == [
        "w  2×2 float32",
        "value: range 1 to 3, mean 2, std 1, 1 NaN, 1 inf",
        "gradient: range 0 to 1, mean 0.5, std 0.5",
    ]


def test_the_title_is_the_variables_name():
    variables = {"inbook": inbook, "lazy": nn.UninitializedParameter(), "scores": inbook.ones(2)}
    assert str(eval("inbook.show(scores)", variables)).startswith("scores  2 float32")


@pytest.mark.parametrize(
    ("shape", "is_weight", "mode", "axes"),
    [
        ((), False, "heatmap", (None, None, None, None)),
        ((10,), False, "heatmap", (None, None, None, 0)),
        ((1, 500), False, "line", (None, None, None, 1)),
        ((30, 20), True, "heatmap", (None, None, 0, 1)),
        ((8, 3, 32, 32), False, "images", (0, 1, 2, 3)),
        ((8, 1, 28, 28), False, "images", (0, None, 2, 3)),
        ((40, 50, 3), False, "images", (None, 2, 0, 1)),
        ((64, 3, 7, 7), True, "images", (0, 1, 2, 3)),
        ((16, 8, 5, 5), True, "grid", (0, 1, 2, 3)),
        ((2, 12, 16, 16), False, "grid", (1, None, 2, 3)),
    ],
)
def test_the_first_mode_suits_the_shape(shape, is_weight, mode, axes):
    view = inbook.show(nn.Parameter(inbook.zeros(shape)) if is_weight else inbook.zeros(shape))
    assert (view.mode, tuple(view.axes.values())) == (mode, axes)


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_every_dtype_is_sent_exactly_whole_or_in_part(dtype):
    small = inbook.arange(120).reshape(4, 5, 6).to(dtype).permute(2, 0, 1)[::2]
    assert sent(inbook.show(small)).tolist() == small.flatten().tolist()
    view = inbook.show(small.expand(10**6, 3, 4, 5), axes=(3, 1), position={2: -1})
    assert sent(view).tolist() == small[:, -1].T.flatten().tolist()


@pytest.mark.parametrize(
    "tensor",
    [
        inbook.tensor(2.5),
        inbook.zeros(3, 0, 2),
        inbook.ones([1] * 62 + [2, 2]),
        inbook.ones(()).expand([2] * 60 + [1] * 4),
        inbook.full((2, 2), math.nan),
        inbook.tensor([-1.7e308, 1.7e308, 5e-324], dtype=inbook.float64),
        inbook.tensor([-(2**63), 2**63 - 1]),
    ],
    ids=["scalar", "empty", "rank 64", "2**60 elements", "all NaN", "widest floats", "widest integers"],
)
def test_odd_tensors_draw_in_every_mode(tensor, open_saved):
    view = inbook.show(tensor)
    shown = open_saved(view)
    # Each frame is drawn after the click, and the fixture fails on any error in it.
    press_each = """async (buttons) => {
        const pages = [];
        for (const button of buttons) {
            button.click();
            await new Promise(requestAnimationFrame);
            pages.push([button.ariaPressed, button.closest(".inbook-view").innerHTML.includes("NaN")]);
        }
        return pages;
    }"""
    has_nan = bool(inbook.isnan(tensor[(slice(0, 1),) * tensor.ndim]).any())
    assert shown.locator("[data-value]").evaluate_all(press_each) == [["true", has_nan]] * len(USED_ROLES)
    for mode in USED_ROLES:
        view.mode = mode
        assert view._picture().height > 0


def test_a_billion_elements_are_neither_copied_nor_scanned():
    # NumPy's zeros are untouched pages, so this costs no memory.
    tensor = inbook.from_numpy(np.zeros((1000, 1000, 1000), np.uint8))
    tensor[700, 500, 20] = 9
    inbook.show(inbook.zeros(1))
    tracemalloc.start()
    view = inbook.show(tensor)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and len(view._buffer) <= 512 * 512
    assert str(view).endswith("(in a sample of 65,536)")
    view.position, view.zoom = (700, 499, 20), (2, 3)
    assert sent(view).tolist() == [0, 0, 0, 9, 0, 0]


def test_an_expanded_view_has_exact_figures():
    view = inbook.show(inbook.tensor([1.0, math.nan, 3.0]).expand(10**6, 10**6, 3))
    assert str(view).endswith("range 1 to 3, mean 2, std 1, 1,000,000,000,000 NaN")


@pytest.mark.parametrize("seed", range(8))
def test_cells_have_the_extremes_of_their_elements(seed, monkeypatch):
    monkeypatch.setattr(blocks, "MOST_AT_ONCE", 7)
    random = np.random.default_rng(seed)
    values = random.normal(size=(2, 23, 17)).transpose(random.permutation(3))
    values[tuple(random.integers(2, size=3))] = math.nan
    steps = random.integers(1, 9, 3).tolist()
    block = blocks.read_block(inbook.from_numpy(values)._array, steps, scans=True)
    for cell in np.ndindex(block.values.shape):
        inside = values[
            tuple(slice(at * step, (at + 1) * step) for at, step in zip(cell, steps, strict=True))
        ]
        first = math.nan if np.isnan(inside).any() else inside.flat[0]
        np.testing.assert_equal([part[cell] for part in block], [first, inside.min(), inside.max()])


def test_thinning_keeps_nan_and_infinity_and_says_when_it_has_not_looked(monkeypatch):
    monkeypatch.setattr("inbook.widgets.tensor.snapshot.MOST_SCANNED", 1000)
    tensor = inbook.zeros(1024, 1024, dtype=inbook.bfloat16)
    tensor[101, 303], tensor[7, 9] = math.nan, -math.inf
    view = inbook.show(tensor)
    assert not layer_of(view)["isComplete"]
    view.scan()
    cells = sent(view).reshape(512, 512)
    assert np.isnan(cells[50, 151]) and cells[3, 4] == -math.inf and np.count_nonzero(cells) == 2
    assert layer_of(view)["isComplete"] and layer_of(view)["firstBroken"] == [101, 303]
    assert str(view).endswith("std 0, 1 NaN, 1 inf")


def test_a_long_line_keeps_its_spikes():
    tensor = inbook.zeros(10**6)
    tensor[123_457] = 5
    assert sent(inbook.show(tensor), "highs").max() == 5


def test_a_large_batch_sends_every_image_on_its_page():
    batch = inbook.arange(500.0).reshape(-1, 1, 1, 1).expand(500, 3, 32, 32)
    assert sent(inbook.show(batch, position={0: 10}))[:: 3 * 32 * 32].tolist() == list(range(10, 74))


def test_the_picture_has_the_first_row_on_top():
    tensor = inbook.zeros(4, 4)
    tensor[0] = math.nan
    pixels = imread(io.BytesIO(inbook.show(tensor)._picture().render("png")))[..., :3]
    nan_rows, zero_rows = (
        np.flatnonzero((abs(pixels - to_rgb(color)).max(2) < 0.004).sum(1) > 200)
        for color in (BROKEN, layer_of(inbook.show(tensor))["scale"]["ramp"][0])
    )
    assert nan_rows.max() < zero_rows.min()


def test_it_shows_a_snapshot_until_it_is_refreshed():
    weights = inbook.ones(3, requires_grad=True)
    view = inbook.show(weights)
    (weights * 4).sum().backward()
    inbook.optim.SGD([weights], lr=1).step()
    view.mode = "line"
    assert sent(view).tolist() == [1, 1, 1]
    view.refresh()
    assert (sent(view).tolist(), sent(view, layer=1).tolist()) == ([-3] * 3, [4] * 3)


def test_a_large_tensor_never_mixes_two_moments():
    weights = inbook.ones(3, 512, 512, requires_grad=True)
    view = inbook.show(weights)
    weights.grad = inbook.ones_like(weights)
    inbook.optim.SGD([weights], lr=3).step()
    view.zoom = (1, 1)
    assert set(sent(view)) == {-2} and "range -2 to -2" in str(view) and json.loads(view._data)["wasWritten"]


@pytest.mark.parametrize("size", [4, 2**20])
def test_it_holds_no_history_and_close_frees_the_memory(size):
    saved = inbook.ones(size, requires_grad=True) + 1
    result = saved * saved
    history, memory = weakref.ref(saved._array.storage), weakref.ref(result._array.storage)
    view = inbook.show(result)
    del saved, result
    gc.collect()
    assert history() is None and memory() is not None
    view.close()
    assert memory() is None and "range 4 to 4" in str(view)
    with pytest.raises(RuntimeError, match="closed"):
        view.refresh()


@pytest.mark.parametrize("side", [6, 130])
def test_looking_changes_nothing(side):
    features = nn.Conv2d(3, 16, 1)(inbook.randn(2, 3, side, side))
    state, layout = inbook.get_rng_state(), features._array.layout
    view = inbook.show(features, axes=(2, 3), position={0: 1, 1: 5})
    assert layout.hidden and features._array.layout is layout and not features._array.storage.is_shared
    assert inbook.equal(state, inbook.get_rng_state())
    assert sent(view).tolist() == (features if side == 6 else features[1, 5]).flatten().tolist()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "pie"}, ValueError, "mode must be one of"),
        ({"axes": (0, -2)}, ValueError, "only once"),
        ({"axes": (0, 2)}, IndexError, "axis for columns is 2"),
        ({"axes": {"x": 0}}, ValueError, "keys of axes"),
        ({"axes": 1}, TypeError, "axes must be a tuple"),
        ({"position": (1,)}, ValueError, "each of the 2 axes"),
        ({"position": {1: 3}}, IndexError, "position on axis 1 is 3"),
        ({"position": (0.5, 0)}, TypeError, "must be an integer"),
        ({"zoom": (0, 1)}, ValueError, "two positive integers"),
        ({"name": 3}, TypeError, "name must be a string"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        inbook.show(inbook.zeros(2, 3), **options)


def test_it_needs_a_tensor_with_elements():
    with pytest.raises(TypeError, match="show"):
        inbook.show([1, 2])
    with pytest.raises(ValueError, match="no shape or values yet"):
        inbook.show(nn.UninitializedParameter())
