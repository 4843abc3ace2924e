"""Promotion, exact integers, half precision, and the accuracy of the elementary functions."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch

import inbook
from tests.ops.oracle import DTYPES, FLOATS, assert_same, dtype_name, to_inbook, to_numpy

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-40, 100.0, -100.0, 1e30, math.inf, -math.inf, math.nan]


def compare(function, *operands, exactly=True):
    ours = [to_inbook(x) if isinstance(x, torch.Tensor) else x for x in operands]
    assert_same(function(inbook, *ours), function(torch, *operands), exactly=exactly)


def of(dtype, values):
    return torch.tensor(values, dtype=torch.float64 if dtype in FLOATS else None).to(getattr(torch, dtype))


@pytest.mark.parametrize("first", DTYPES)
@pytest.mark.parametrize("name", ["add", "mul", "div", "lt", "eq", "maximum"])
def test_promotion(name, first):
    others = [of(second, values) for second in DTYPES for values in ([2.5, 1, 7], 3)]
    numbers = [] if name == "maximum" else [True, 3, 2.5]
    for left, right in itertools.product([of(first, [1, 2.5, 100]), of(first, 5)], others + numbers):
        compare(lambda t, a, b: getattr(t, name)(a, b), left, right, exactly=False)


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    values = of(source, [0, 1, 2.75, 100, 127] if source in FLOATS else [0, 1, -1, 200, 70000, 2**40 + 1])
    for target in DTYPES:
        compare(lambda t, x, target=target: x.to(getattr(t, target)), values)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64"])
def test_integer_ops_are_exact(dtype):
    limits = torch.iinfo(getattr(torch, dtype))
    edges = [limits.min + 1, limits.max, limits.max - 1, 2**24 + 1, 2**24, 2**53 + 1, 2**53, -7, 3, 1]
    values = torch.tensor(
        [edge for edge in edges if limits.min <= edge <= limits.max], dtype=getattr(torch, dtype)
    )
    for name in [
        "add",
        "sub",
        "mul",
        "floor_divide",
        "remainder",
        "fmod",
        "eq",
        "lt",
        "maximum",
        "bitwise_xor",
    ]:
        compare(lambda t, a, name=name: getattr(t, name)(a[:, None], a), values)
    for name in ["sum", "prod", "amax", "amin", "argmax", "argmin", "abs", "neg", "square", "relu"]:
        compare(lambda t, a, name=name: getattr(t, name)(a), values)
    compare(lambda t, a: a[:, None] @ a[None] @ a, values)
    compare(lambda t, a: a**3 + a.clamp(min=2), values)


def test_python_integers_are_exact():
    x = inbook.tensor([2**53 + 1])
    assert [(x + 2).item(), (x - 2**53).item(), (x == 2**53).item()] == [2**53 + 3, 1, False]
    assert (inbook.tensor([-(2**63)]) // -1).item() == -(2**63)  # wraps, where the processor would trap


def test_a_number_outside_the_dtype_compares_by_its_value():
    """PyTorch wraps the number first, and so finds that 44 == 300."""
    pixels = inbook.tensor([0, 44, 255], dtype=inbook.uint8)
    assert (pixels > -1).all()
    assert not (pixels == 300).any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_converts_exactly(dtype):
    halves = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(getattr(torch, dtype))
    ours = inbook.from_dlpack(halves)
    assert_same(ours.float(), halves.float(), exactly=True)
    # Each value, the ties between neighbours, and the floats on either side of the ties.
    exact = halves.double()
    ties = ((exact[1:] + exact[:-1]) / 2).float()
    overflow = torch.tensor([65519.99, 65520, 3.4e38])
    nearby = [torch.nextafter(ties, torch.tensor(side)) for side in (-math.inf, math.inf)]
    floats = torch.cat([exact.float(), ties, *nearby, overflow])
    floats = floats[~floats.isnan()]
    rounded = torch.from_dlpack(to_inbook(floats).to(getattr(inbook, dtype)))
    assert torch.equal(rounded.view(torch.int16), floats.to(halves.dtype).view(torch.int16))
    assert inbook.tensor(math.nan).to(getattr(inbook, dtype)).isnan()


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf", "sigmoid"])
def test_float32_functions_are_within_four_last_places(name):
    every_magnitude = np.arange(0, 0x7F800000, 20011, dtype=np.uint32).view(np.float32)
    x = torch.from_numpy(
        np.concatenate([every_magnitude, -every_magnitude, np.linspace(-87, 88, 50001, dtype="f")])
    )
    x = x[x > -87] if name == "sigmoid" else x  # below that, the result is a denormal or zero
    got, exact = to_numpy(getattr(inbook, name)(to_inbook(x))), getattr(torch, name)(x.double())
    rounded = exact.float().numpy()
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    errors = np.abs(got[finite] - exact.numpy()[finite]) / np.spacing(np.abs(rounded[finite]))
    assert errors.max() <= 4


def assert_same_special_values(ours, theirs):
    got, wanted = to_numpy(ours), to_numpy(theirs)
    assert dtype_name(ours) == dtype_name(theirs)
    np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "expm1",
        "log",
        "log1p",
        "tanh",
        "erf",
        "sigmoid",
        "relu",
        "sqrt",
        "rsqrt",
        "reciprocal",
        "sin",
        "cos",
        "abs",
        "sign",
        "floor",
        "ceil",
        "round",
        "trunc",
        "isnan",
        "isinf",
        "isfinite",
        "logical_not",
    ],
)
def test_special_values(name, dtype):
    x = of(dtype, SPECIAL)
    assert_same_special_values(getattr(inbook, name)(to_inbook(x)), getattr(torch, name)(x))


@pytest.mark.parametrize(
    "name", ["div", "floor_divide", "remainder", "fmod", "pow", "maximum", "minimum", "eq", "le", "isclose"]
)
def test_pairs_of_special_values(name):
    x = of("float64", SPECIAL)
    ours = to_inbook(x)
    assert_same_special_values(
        getattr(inbook, name)(ours[:, None], ours), getattr(torch, name)(x[:, None], x)
    )


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize(
    "expression",
    [
        "x.sum(1)",
        "x.amax(1)",
        "x.amin(0)",
        "x.argmax(1)",
        "x.argmin(0)",
        "x.softmax(1)",
        "x.log_softmax(1)",
        "x.clamp(-1, 1)",
        "x @ t.ones(40, 3)",
        "t.nn.functional.max_pool2d(x[None], 2)",
        "t.nn.functional.max_pool2d(x[None], 2, return_indices=True)[1]",
        "t.nn.functional.cross_entropy(x, t.tensor([0, 1, 2, 3]), reduction='none')",
    ],
)
def test_special_values_spread_as_in_pytorch(expression, value):
    x = torch.linspace(-2, 2, 160).view(4, 40)
    x[1, 20] = x[2] = value
    compare(lambda t, x: eval(expression), x, exactly=False)


def test_long_sums_keep_their_precision():
    tenths = inbook.full((3_000_000,), 0.1)
    assert tenths.sum().item() == pytest.approx(300_000, rel=2e-7)
    assert tenths.view(-1, 3).sum(0).tolist() == pytest.approx([100_000] * 3, rel=2e-7)
    assert inbook.ones(5000, dtype=inbook.float16).sum().item() == 5000


def test_statistics_survive_a_large_offset():
    x = torch.from_numpy(np.random.default_rng(0).normal(1e4, 1, size=(500, 3))).float()
    exact = torch.nn.functional.batch_norm(x.double(), None, None, training=True)
    got = inbook.nn.functional.batch_norm(to_inbook(x), None, None, training=True)
    np.testing.assert_allclose(to_numpy(got), exact, atol=2 * np.spacing(np.float32(1e4)))
    assert_same(to_inbook(x).var(0), x.double().var(0).float())


@pytest.mark.parametrize("operation", [operator.add, operator.mul, operator.truediv])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_python_number_is_not_rounded_to_half_first(dtype, operation):
    x = of(dtype, [0.001, -0.37, 0.5])
    expected = operation(x.double(), 70000.0).to(x.dtype)
    assert_same(operation(to_inbook(x), 70000.0), expected, exactly=True)


@pytest.mark.parametrize("dtype, gap", [(inbook.float32, 30), (inbook.float64, 100)])
@pytest.mark.parametrize("classes", [3, 70])
def test_a_confident_rows_log_probability_is_not_rounded_to_zero(dtype, gap, classes):
    logits, small = inbook.eye(classes, dtype=dtype) * gap, (classes - 1) * math.exp(-gap)
    losses = inbook.nn.functional.cross_entropy(logits, inbook.arange(classes), reduction="none")
    for got in (losses, -logits.log_softmax(1).diagonal()):
        assert got.tolist() == pytest.approx([small] * classes, rel=1e-5, abs=0)
