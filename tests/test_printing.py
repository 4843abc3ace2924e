import math
import random

import pytest
import torch

import inbook

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
SPECIAL = [0.0, -0.0, math.nan, math.inf, -math.inf]


@pytest.fixture(autouse=True)
def default_options():
    yield
    for library in (inbook, torch):
        library.set_printoptions(profile="default")


def random_values(rng, dtype):
    """A PyTorch tensor whose magnitudes lie on either side of each switch of notation."""
    shape = [rng.choice([0, *[1, 2, 3, 7] * 5]) for _ in range(rng.randrange(4))]
    if shape and rng.random() < 0.4:
        shape[rng.randrange(len(shape))] = rng.choice([6, 14, 30, 1001 // max(1, math.prod(shape)) + 7])
    count = math.prod(shape)
    if dtype == torch.bool:
        values = [rng.random() < 0.7 for _ in range(count)]
    elif dtype.is_floating_point:
        low, spread = rng.choice([-12, -5, -4, -1, 0, 0, 2, 7, 8, 30]), rng.choice([0.1, 1, 3, 3.5])
        values = [rng.choice([-1, 1, 1]) * 10 ** rng.uniform(low, low + spread) for _ in range(count)]
        if rng.random() < 0.3:
            values = [float(round(value)) for value in values]
        odd = rng.choice([0, 0, 0.2, 1])
        values = [rng.choice(SPECIAL) if rng.random() < odd else value for value in values]
    else:
        limits, shift = torch.iinfo(dtype), rng.randrange(torch.iinfo(dtype).bits)
        values = [rng.randint(limits.min, limits.max) >> shift for _ in range(count)]
    return torch.tensor(values, dtype=dtype).reshape(shape)


def random_options(rng):
    choices = {
        "precision": [0, 1, 2, 8],
        "threshold": [0, 5, 50],
        "edgeitems": [0, 1, 2, 4],
        "linewidth": [1, *range(20, 130)],
        "sci_mode": [True, False],
    }
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.25}


@pytest.mark.parametrize("name", DTYPES)
def test_text_is_pytorchs(name):
    rng = random.Random(name)
    for _ in range(150):
        options = random_options(rng)
        for library in (inbook, torch):
            library.set_printoptions(profile="default", **options)
        theirs = random_values(rng, getattr(torch, name))
        ours = inbook.tensor(theirs.flatten().tolist(), dtype=getattr(inbook, name)).reshape(theirs.shape)
        if theirs.is_floating_point() and rng.random() < 0.5:
            ours, theirs = ours.requires_grad_(), theirs.requires_grad_()
            if rng.random() < 0.5:
                ours, theirs = ours * 1, theirs * 1
        assert repr(ours) == repr(theirs), options


@pytest.mark.parametrize(
    "values", [[1.0, 1000.0], [1.0, 1001.0], [1e8], [1e8 + 8], [1e-4], [9e-5], [1e-300, 1e300], [5e-324]]
)
def test_the_switch_to_scientific_notation(values):
    assert repr(inbook.tensor(values, dtype=inbook.float64)) == repr(
        torch.tensor(values, dtype=torch.float64)
    )


@pytest.mark.parametrize("size", [1000, 1001])
def test_options_last_from_call_to_call(size):
    steps = [
        {},
        {"profile": "short"},
        {"sci_mode": True},
        {"linewidth": 40},
        {"profile": "full", "precision": 1},
    ]
    for options in steps:
        for library in (inbook, torch):
            library.set_printoptions(**options)
        assert str(inbook.arange(size) / 8) == str(torch.arange(size) / 8)


def test_the_default_dtype_goes_unsaid():
    inbook.set_default_dtype(inbook.float64)
    try:
        assert repr(inbook.ones(1)) == "tensor([1.])"
        assert repr(inbook.ones(1, dtype=inbook.float32)) == "tensor([1.], dtype=torch.float32)"
    finally:
        inbook.set_default_dtype(inbook.float32)


@pytest.mark.parametrize("shape", [(2**40,), (2**31, 2**20), (2**31, 2, 2**20)])
def test_a_huge_tensor_is_not_read_whole(shape):
    assert repr(inbook.tensor(1.5).expand(shape)) == repr(torch.tensor(1.5).expand(shape))


def test_endless_lines():
    inbook.set_printoptions(linewidth=math.inf)
    assert repr(inbook.ones(100, dtype=inbook.int64)) == f"tensor({[1] * 100})"


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"precision": -1}, ValueError),
        ({"precision": 2.5}, TypeError),
        ({"precision": 1, "linewidth": "80"}, TypeError),
        ({"profile": "long"}, ValueError),
    ],
)
def test_a_bad_option_changes_nothing(options, error):
    with pytest.raises(error, match=list(options)[-1]):
        inbook.set_printoptions(**options)
    assert repr(inbook.tensor([0.5])) == "tensor([0.5000])"
