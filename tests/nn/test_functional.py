"""What the table of ops can't hold: functions that draw random numbers, sweeps of settings, and mistakes."""

import itertools
import math

import numpy as np
import pytest
import torch

import inbook
from inbook.nn import functional as F
from tests.nn.oracle import compare, outcome, same_as_pytorch
from tests.ops.oracle import for_each
from tests.ops.rows import check_finite_differences

pytestmark = pytest.mark.filterwarnings("ignore")


def check_call(source, *shapes):
    """Compare the value and gradients of an expression in `a`, `b`..., or that both libraries refuse it."""

    def program(T, nn):
        inputs = [T.randn(shape, dtype=T.float64, requires_grad=True) for shape in shapes]
        names = {"T": T, "F": nn.functional, "inf": math.inf, **dict(zip("abc", inputs, strict=False))}
        y = outcome(lambda: eval(source, names))
        if isinstance(y, str):
            return y
        return y, T.autograd.grad(y, inputs, T.randn(y.shape, dtype=y.dtype), materialize_grads=True)

    compare(program)


@pytest.mark.parametrize(
    "source",
    [
        "F.dropout1d(a[0], 0.3) + F.dropout1d(a[0, 0]) + F.dropout1d(a[1], 1)",
        "F.dropout2d(a, 0.3) + F.dropout2d(a * 1, inplace=True) + F.dropout2d(a, training=False)",
        "F.dropout3d(a, 0.3) + F.dropout3d(a[None])",
        "F.gumbel_softmax(a) + F.gumbel_softmax(a, 0.5, True, dim=1)",
        "F.upsample(a, None, 2, 'bilinear', True)",
        "F.softmax(a) + F.log_softmax(a[0]) + F.softmin(a[0, 0])",
    ],
)
def test_seeded_and_outdated_calls(source):
    check_call(source, (3, 4, 2, 5))


@pytest.mark.parametrize(
    "mode", ["nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic", "trilinear"]
)
def test_interpolate_with_every_setting(mode):
    shapes = {"linear": [(2, 2, 7)], "bilinear": [(2, 2, 7, 4)], "bicubic": [(1, 2, 7, 4), (1, 1, 1, 3)]}
    shapes["trilinear"] = [(1, 2, 3, 4, 2)]
    targets = ["size=1", "size=4", "size=9", *(f"scale_factor={f}" for f in (0.6, 1, 2, 2.6))]
    options = ["", "recompute_scale_factor=True", "align_corners=True", "antialias=True"]
    options.append("align_corners=True, antialias=True")
    for_each(
        itertools.product(shapes.get(mode, [(2, 2, 7), (1, 2, 7, 4), (1, 2, 3, 4, 2)]), targets, options),
        lambda case: check_call(f"F.interpolate(a, {case[1]}, mode={mode!r}, {case[2]})", case[0]),
    )


@pytest.mark.parametrize("settings", ["'bilinear'", "'bicubic'", "'bicubic', antialias=True"])
def test_a_factor_too_small_to_change_the_size(settings):
    # PyTorch's gradient here is not that of its own result.
    def resize(x, F=F):
        return [eval(f"F.interpolate(x, None, 1.1, {settings})")]

    compare(lambda T, nn: resize(T.randn(1, 2, 7, 4), nn.functional))
    check_finite_differences(resize, [inbook.randn(1, 2, 7, 4, dtype=inbook.float64, requires_grad=True)])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
def test_bytes_are_resized_as_floats_and_rounded_once(mode, antialias):
    # PyTorch rounds and clips after each axis, so its own bytes are the less exact.
    image = np.random.default_rng(0).integers(256, size=(1, 3, 9, 7), dtype=np.uint8)
    got = F.interpolate(inbook.tensor(image), (4, 10), mode=mode, antialias=antialias)
    exact = torch.nn.functional.interpolate(
        torch.tensor(image).double(), (4, 10), mode=mode, antialias=antialias
    )
    assert got.dtype is inbook.uint8
    assert np.abs(got.numpy() - exact.clamp(0, 255).numpy()).max() < 0.501


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_with_every_setting(mode):
    for_each(
        itertools.product(("zeros", "border", "reflection"), (False, True), [(2, 3, 4, 5), (2, 1, 1, 2)]),
        lambda case: check_call(f"F.grid_sample(a, b * 2, {mode!r}, *{case[:2]})", case[2], (2, 3, 4, 2)),
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad_with_every_pair_of_amounts(mode):
    amounts = itertools.product((-1, 0, 1, 3, 4, 5), repeat=2)
    for_each(
        # Asked to wrap round more than a crop left, PyTorch reads memory that it hasn't written.
        [sides for sides in amounts if mode != "circular" or sorted(sides) != [-1, 4]],
        lambda sides: check_call(f"F.pad(a, {sides}, {mode!r}) * 1", (2, 2, 4)),
    )


CORNERS = "T.tensor([-1e4, -100, -20, -6, -3, -1, -0.5, -1e-8, 0, 1e-8, 0.5, 1, 3, 6, 20, 100, 1e4])"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_at_their_corners_and_far_out(dtype):
    names = """relu relu6 leaky_relu elu selu celu gelu silu mish sigmoid logsigmoid tanh softplus softsign
    hardtanh hardswish hardsigmoid hardshrink softshrink tanhshrink"""

    def check(name):
        def program(T, nn):
            function, x = getattr(nn.functional, name), eval(CORNERS).to(getattr(T, dtype)).requires_grad_()
            return function(x), T.autograd.grad(function(x).sum(), x), function(T.full((17,), math.nan))

        compare(program)

    for_each(names.split(), check)


@same_as_pytorch
def test_losses_of_certain_and_of_perfect_predictions(T, nn):
    F, labels = nn.functional, T.tensor([0.0, 1, 0, 1])
    chances, scores = (T.tensor(x, requires_grad=True) for x in ([0.0, 0, 1, 1], [-1e4, -1e4, 1e4, 1e4]))
    losses = [
        F.binary_cross_entropy(chances, labels),
        F.binary_cross_entropy_with_logits(scores, labels),
        F.smooth_l1_loss(chances, labels),
        F.huber_loss(chances, labels),
        F.l1_loss(chances, labels),
        F.kl_div(scores, labels, reduction="sum"),
        F.normalize(chances[:2], dim=0).sum(),
        F.cosine_similarity(chances[:2], labels[:2], 0),
    ]
    return losses, [T.autograd.grad(loss, [chances, scores], allow_unused=True) for loss in losses]


@pytest.mark.parametrize("name", ["smooth_l1_loss", "huber_loss", "l1_loss", "mse_loss"])
def test_a_target_of_another_dtype_is_taken_wherever_pytorch_takes_it(name):
    def check(dtype):
        found = []
        for T in (torch, inbook):
            T.manual_seed(0)
            x, target = T.randn(5), T.arange(5).to(getattr(T, dtype))
            loss = getattr(T.nn.functional, name)(x, target)
            found.append((str(loss.dtype), round(loss.item(), 4)))
        assert found[0] == found[1]

    for_each(["int64", "float64", "float16"], check)


@same_as_pytorch
def test_integer_predictions_meet_a_floating_point_target(T, nn):
    F, x, target = nn.functional, T.arange(5), T.randn(5)
    return F.smooth_l1_loss(x, target), F.l1_loss(x, target), F.mse_loss(x, target)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("F.binary_cross_entropy(x * 2, x)", "with_logits"),
        ("F.binary_cross_entropy(x, x.long())", r"\.float\(\)"),
        ("F.binary_cross_entropy(x[:, :1], x[:, 0])", "squeeze"),
        ("F.binary_cross_entropy_with_logits(x, x, pos_weight=T.ones(5))", "pos_weight"),
        ("F.mse_loss(x, x, reduction='average')", "'average'"),
        ("F.huber_loss(x, x, delta=0)", "delta"),
        ("F.smooth_l1_loss(x, x, beta=-1)", "beta"),
        ("F.gaussian_nll_loss(x, x, -x)", "negative"),
        ("F.gaussian_nll_loss(x, x, x.T)", "shape"),
        ("F.triplet_margin_loss(x, x, x[0])", "same number of dimensions"),
        ("F.cosine_similarity(x, x.T)", "cosine_similarity"),
        ("F.one_hot(x)", r"\.long\(\)"),
        ("F.one_hot(T.tensor([3]), 3)", "0 to 2, got 3"),
        ("F.embedding_bag(T.tensor([0, 1]), x)", "offsets"),
        ("F.embedding_bag(T.tensor([0, 1]), x, T.tensor([1]))", "rise from 0"),
        ("F.embedding_bag(T.tensor([0, 1]), x, T.tensor([0, 3]))", "at most 2"),
        ("F.prelu(x, T.ones(2))", "3 channels"),
        ("F.glu(x)", "even"),
        ("F.gelu(x, approximate='erf')", "'erf'"),
        ("F.dropout2d(image, 2)", "between 0 and 1"),
        ("F.interpolate(image)", "size or scale_factor"),
        ("F.interpolate(image, (2, 2, 2))", "2 spatial"),
        ("F.interpolate(image[0], 2, mode='bilinear')", "4-D"),
        ("F.interpolate(image, scale_factor=0.1)", "positive"),
        ("F.pad(image, (1, 1, 1))", "two amounts"),
        ("F.pad(image, (4, 4, 0, 0), 'reflect')", "at most 3"),
        ("F.pixel_shuffle(image, 2)", "multiple of 4"),
        ("F.unfold(image, 5)", "too small"),
        ("F.fold(image[0], 4, 2)", "expected an input"),
        ("F.group_norm(image, 2)", "2 groups"),
        ("F.instance_norm(image[..., :1, :1])", "more than 1"),
        ("F.conv_transpose2d(image, image)", "1 channels"),
        ("F.conv_transpose2d(image, T.ones(3, 1, 2, 2), output_padding=1)", "output_padding"),
        ("F.conv3d(image[0], image[None])", "5-D"),
        ("F.max_unpool2d(image, image.long() * 64, 2)", "64"),
        ("F.grid_sample(image, image, align_corners=False)", r"\(N, H', W', 2\)"),
        ("F.grid_sample(image, image, 'cubic')", "'cubic'"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(source, words):
    def run(T):
        eval(source, {"T": T, "F": T.nn.functional, "x": T.ones(2, 3), "image": T.ones(1, 3, 4, 4)})

    with pytest.raises((RuntimeError, ValueError)) as theirs:
        run(torch)
    with pytest.raises(theirs.type, match=words):
        run(inbook)
