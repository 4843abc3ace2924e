"""Dynamic sizes, writes in place, PyTorch's arguments, and what export refuses."""

import copy
import math

import numpy as np
import onnx
import pytest

import inbook
from inbook import nn
from inbook.nn import functional as F
from tests.onnx.models import assert_close, exported, floats, runtime

BOTH = {"x": {0: "batch", 1: "length"}}


def sequences(batch, length, features=4):
    return inbook.from_numpy(floats(batch, length, features))


def filled_by_slices(x):
    out = inbook.empty(x.size(0), x.size(1), 8)
    out[..., ::2], out[..., 1::2] = x.sin(), x.cos()
    return out


def written_through_views(x):
    y = x * 2
    last, flat = y[:, -1], y.view(-1)
    flat += 1
    y.transpose(0, 2)[0].zero_()
    last.data.mul_(3)
    y[1:].relu_()
    return y, last, flat


def written_over_a_constant(x):
    scale = inbook.tensor([1.0, 2, 3, 4])
    first = x * scale
    scale += x.sum((0, 1))
    return first, x * scale


FUNCTIONS = [
    lambda x: x.view(x.size(0), x.size(1), 2, 2).transpose(1, 2).reshape(x.size(0) * 2, x.size(1), 2),
    lambda x: x.flatten(0, 1).view(x.shape),
    lambda x: (
        x[:, -1],
        x[:, 1:] - x[:, :-1],
        x[:, -2:],
        x[:, ::2],
        x[:, : x.size(1) // 2],
        x[None, -1, :, None],
    ),
    lambda x: x + inbook.arange(x.size(1))[:, None] + inbook.arange(1, x.size(0) + 1)[:, None, None],
    lambda x: inbook.cat([inbook.ones(1, 1, 4).expand(len(x), -1, -1), x], 1),
    lambda x: (
        x.sum() / len(x),
        x / math.sqrt(x.size(1)),
        x * (1 / x.numel()),
        x.var(1),
        F.mse_loss(x, x * 2),
    ),
    lambda x: (x @ x.mT).masked_fill(inbook.ones(x.size(1), x.size(1)).triu(1).bool(), -math.inf).softmax(-1),
    lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
    lambda x: x[inbook.arange(len(x)), x[..., 0].argmax(1)],
    lambda x: (x.flip(1), x.roll(1, 1), x.repeat(2, 1, 1), x.sort(1).values, x.cumsum(0)),
    lambda x: (F.pad(x, (0, 0, 2, 1), value=3), F.pad(x.mT, (1, 1), "replicate"), F.max_pool1d(x.mT, 2)),
    lambda x: (x * inbook.tensor(x.size(1)), inbook.zeros(x.size(0) + x.size(1)), x.unfold(1, 2, 1)),
    lambda x: F.cross_entropy(x.flatten(0, 1), x.argmin(2).flatten()),
    lambda x: (x, x, inbook.ones(2)),
    filled_by_slices,
    written_through_views,
    written_over_a_constant,
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=range(len(FUNCTIONS)))
@pytest.mark.parametrize("opset, example", [(20, (3, 3)), (11, (1, 6))], ids=["20", "11"])
def test_other_sizes_give_the_functions_values(function, opset, example):
    model = exported(function, sequences(*example), dynamic_axes=BOTH, opset_version=opset)
    onnx.checker.check_model(model, full_check=True)
    for x in (sequences(1, 2), sequences(9, 14), sequences(20, 7)):
        assert_close(runtime(model, x), function(x))
        assert_close(inbook.onnx.load(model)(x), function(x))


class Last(nn.Module):
    def __init__(self, core):
        super().__init__()
        self.core = core

    def forward(self, x):
        return inbook.graph.undoing.tensors_in(self.core(x))


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(4, 3, bias=False),
        lambda: nn.GRU(4, 3, 2, bidirectional=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True, activation="gelu"),
    ],
)
@pytest.mark.parametrize("opset", [11, 17, 23])
def test_layers_of_sequences(build, opset):
    inbook.manual_seed(0)
    model, x = Last(build()), sequences(7, 11)
    written = exported(model, sequences(2, 5), dynamic_axes=BOTH, opset_version=opset)
    assert_close(runtime(written, x), model.eval()(x))


def test_images_of_any_size():
    layers = nn.Conv2d(1, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
    model = nn.Sequential(
        *layers, nn.ConvTranspose2d(4, 4, 2, 2), nn.PixelShuffle(2), nn.AdaptiveAvgPool2d(3), nn.Flatten()
    )
    written = exported(model, inbook.ones(1, 1, 16, 16), dynamic_axes={"input": {0: "n", 2: "h", 3: "w"}})
    x = inbook.from_numpy(floats(3, 1, 23, 50))
    assert_close(runtime(written, x), model(x))


def test_a_model_with_a_longest_length_is_tried_on_shorter_ones():
    places = inbook.randn(8, 4)
    model = exported(lambda x: x + places[: x.size(1)], sequences(2, 8), dynamic_axes=BOTH)
    assert_close(runtime(model, sequences(3, 3)), sequences(3, 3) + places[:3])


def in_windows(x):
    windows = F.pad(x, (0, 0, 0, -x.size(1) % 32)).view(len(x), -1, 32, 4)
    return windows.softmax(2).flatten(1, 2)[:, : x.size(1)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x[:, :64], x[:, -12:], x[:4], x / max(x.size(1), 32)),
        lambda x: (x[:, : min(x.shape[:2])], x[:, int(x.size(1) * 0.75) :]),
        in_windows,
    ],
)
def test_bounds_far_from_the_example(function):
    model = exported(function, sequences(2, 6), dynamic_axes=BOTH, opset_version=11)
    for x in (sequences(1, 1), sequences(9, 8), sequences(5, 150)):
        assert_close(runtime(model, x), function(x))


@pytest.mark.parametrize("settings", [{}, {"mode": "bilinear"}, {"mode": "bilinear", "align_corners": True}])
def test_resizing_to_a_dynamic_size(settings):
    def function(x):
        small = F.max_pool2d(x, 2)
        return F.interpolate(small, x.shape[2:], **settings), F.interpolate(small, None, 3, **settings)

    model = exported(function, inbook.ones(1, 1, 8, 8), dynamic_axes={"x": [2, 3]})
    for x in (inbook.from_numpy(floats(1, 1, 2, 3)), inbook.from_numpy(floats(1, 1, 23, 50))):
        assert_close(runtime(model, x), function(x))


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x.sum(2).squeeze(), "differs from the model at the sizes {'batch': 1, 'length': 6}"),
        (lambda x: x.roll(3, 1), "differs from the model at the sizes {'batch': 1, 'length': 2}"),
        (lambda x: x.split(200, 1)[-1].sin() if len(x) < 99 else x, "(?s)may be wrong beyond.*x.split"),
    ],
)
def test_a_file_that_holds_only_at_some_sizes_is_warned_of(function, message):
    with pytest.warns(UserWarning, match=message):
        model = exported(function, sequences(1, 6), dynamic_axes=BOTH)
    assert_close(runtime(model, sequences(3, 7)), function(sequences(3, 7)))


def sizes(value):
    return [each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim]


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(4, 2), nn.Parameter(inbook.tensor(2.0))
        self.register_buffer("shift", inbook.ones(2))

    def forward(self, x, extras, power=1):
        out = (self.layer(x) * extras["mask"] * self.scale + self.shift) ** power
        return {"out": out, "total": out.sum(0)}


def test_names_and_shapes_are_declared():
    args = sequences(3, 5), {"mask": inbook.ones(3, 5, 1)}
    graph = exported(Masked(), args, kwargs={"power": 2}, dynamic_axes={"x": [0], "extras_0": [0]}).graph
    assert [(x.name, sizes(x)) for x in graph.input] == [
        ("x", ["x_0", 5, 4]),
        ("extras_0", ["extras_0_0", 5, 1]),
    ]
    assert [(x.name, sizes(x)) for x in graph.output] == [("output", ["x_0", 5, 2]), ("output_1", [5, 2])]
    shapes = {"x": {0: "n"}, "extras": [{0: "n"}]}
    graph = exported(Masked(), args, input_names=["a", "b"], output_names=["c"], dynamic_shapes=shapes).graph
    assert [(x.name, sizes(x)[0]) for x in (*graph.input, graph.output[0])] == [
        ("a", "n"),
        ("b", "n"),
        ("c", "n"),
    ]
    assert "/layer/MatMul" in [node.name for node in graph.node]


def test_parameters_and_buffers_load_back_as_such():
    model = Masked()
    loaded = inbook.onnx.load(exported(model, (sequences(3, 5), {"mask": inbook.ones(1)})))
    assert dict(loaded.named_parameters()).keys() == dict(model.named_parameters()).keys()
    assert [name for name, _ in loaded.named_buffers()] == ["shift"]


def test_the_model_is_left_as_it_was_in_either_mode():
    model, x = nn.Sequential(nn.BatchNorm1d(5), nn.ReLU(inplace=True), nn.Dropout(0.5)), sequences(6, 5)
    before, seed = copy.deepcopy(model.state_dict()), inbook.get_rng_state()
    plain = exported(model, x)
    training = exported(model, x, training=inbook.onnx.TrainingMode.PRESERVE, dynamic_axes={"input": [0]})
    assert all(each.training for each in model.modules()) and inbook.equal(inbook.get_rng_state(), seed)
    assert all(inbook.equal(before[name], each) for name, each in model.state_dict().items())
    assert_close(runtime(plain, x), model.eval()(x))
    (dropped,), whole = runtime(training, x), model[:2].train()(x).detach().numpy()
    assert_close(dropped, whole * 2 * (dropped != 0))
    assert 0.2 < (dropped != 0).sum() / (whole != 0).sum() < 0.8


def test_noise_is_drawn_by_the_runtime():
    (noise,) = runtime(
        exported(lambda x: x + inbook.randn_like(x) * 2, inbook.ones(3), dynamic_axes={"x": [0]}),
        np.ones(9999, "f"),
    )
    assert abs(noise.mean() - 1) < 0.15 and abs(noise.std() - 2) < 0.15


def test_a_compiled_model_is_exported():
    model, x = inbook.compile(nn.Linear(4, 2)), sequences(2, 3)
    wanted = [model(x) for _ in range(3)][-1]
    assert_close(runtime(exported(model, x), x), wanted)


def test_where_the_weights_go(tmp_path, capsys):
    model, x, path = nn.Linear(4, 2), sequences(2, 3), tmp_path / "model.onnx"
    for _ in range(2):
        inbook.onnx.export(model, (x,), path, external_data=True, verbose=True)
    assert {each.name: each.stat().st_size for each in tmp_path.glob("*.data")} == {"model.onnx.data": 40}
    assert_close([*runtime(path, x), inbook.onnx.load(path)(x)], [model(x)] * 2)
    assert "MatMul" in capsys.readouterr().out
    assert_close(runtime(exported(model, x, export_params=False), x, model.weight, model.bias), model(x))
    assert len(exported(model, x, keep_initializers_as_inputs=True).graph.input) == 3


def checks_its_input(x):
    if not inbook.onnx.is_in_onnx_export():
        assert x.min() < 0
    return x * 2


def swallows_the_error(x):
    try:
        return x * x.max().item()
    except RuntimeError:
        return x


def test_a_model_can_leave_out_its_checks():
    assert_close(runtime(exported(checks_its_input, inbook.ones(2)), inbook.ones(2)), np.full(2, 2, "f"))
    assert not inbook.onnx.is_in_onnx_export()


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: x if x.sum() > 0 else -x, r"(?s)reads values that depend on its input.*x\.sum\(\) > 0"),
        (lambda x: x[x > 0], "reads values"),
        (lambda x: inbook.from_numpy(x.numpy()), "reads values"),
        (swallows_the_error, "reads values"),
        (lambda x: sum(row for row in x), r"runs other ops at other sizes \(batch = 3, 4, 6, 11"),
        (lambda x: x.relu() if len(x) > 4 else x.tanh(), "runs other ops at other sizes"),
        (lambda x: x * math.log(len(x)), r"(?s)mul uses a number \(1.09861, .* no known rule.*math.log"),
        (lambda x: x[: len(x) % 3], "slice uses a number"),
        (lambda x: x + inbook.tensor(np.ones((len(x), 1, 4), "f")), "built in Python or NumPy"),
        (lambda x: F.avg_pool1d(x.mT, x.size(1) - 1), "kernel_shape that changes"),
        (lambda x: x.view(3, 5, 4), "(?s)invalid for an input.*with batch = 4, which export tried"),
        (lambda x: x.cumprod(0).lgamma(), r"(?s)can't be written in ONNX:\n  cumprod, at .*\n  lgamma, at"),
        (lambda x: x.bfloat16().cumsum(0).acos(), "opset 20 can't express"),
    ],
)
def test_what_would_be_wrong_is_refused_and_the_old_file_stays(tmp_path, function, message):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(RuntimeError, match=message):
        inbook.onnx.export(function, sequences(3, 5), path, dynamic_axes=BOTH)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "settings, error, message",
    [
        ({"dynamic_axes": {"x": [0]}}, ValueError, r"names \['x'\], but the file has \['input', 'output'\]"),
        ({"dynamic_axes": {"input": [3]}}, ValueError, "has 3 axes"),
        ({"dynamic_axes": {"input": {0: "n", 1: "n"}}}, ValueError, "'n' is 2 in one place, and 3"),
        ({"dynamic_axes": {"input": 0}}, TypeError, "must be such as"),
        ({"input_names": "x"}, TypeError, "list of names"),
        ({"input_names": ["a", "b"]}, ValueError, "only 1 input tensors"),
        ({"output_names": ["weight"]}, ValueError, "'weight' names two"),
        ({"opset_version": 9}, ValueError, "from 11 to"),
        ({"training": True}, TypeError, "TrainingMode"),
        ({"external_data": True}, ValueError, "need a path"),
        ({"custom_opsets": {}}, TypeError, "custom_opsets"),
    ],
)
def test_bad_arguments(settings, error, message):
    with pytest.raises(error, match=message):
        exported(nn.Linear(4, 2), sequences(2, 3), **settings)


def test_an_encoder_with_a_padding_mask():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    x, padding = sequences(3, 5), inbook.arange(5) >= inbook.tensor([[5], [2], [4]])
    model = exported(encoder, x, kwargs={"src_key_padding_mask": inbook.zeros(3, 5).bool()})
    with inbook.no_grad():
        assert_close(runtime(model, x, padding), encoder(x, src_key_padding_mask=padding))
