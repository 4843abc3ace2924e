import numpy as np
import pytest

import inbook
from tests.core.twins import DTYPES, assert_agree


@pytest.mark.parametrize(
    "data",
    [
        lambda T: 3,
        lambda T: True,
        lambda T: [],
        lambda T: [[], []],
        lambda T: [True, 2],
        lambda T: ([1, 2.5], (float("nan"), 1e300)),
        lambda T: [2**63 - 1, -(2**63), 2**53 + 1],
        lambda T: range(3),
        lambda T: [range(2), range(1, 3)],
        lambda T: np.float64(0.1),
        lambda T: np.int8(3),
        lambda T: np.eye(2, dtype=np.float16),
        lambda T: [np.float32(0.1), 2],
        lambda T: [np.float64(0.1), 2.0],
        lambda T: [np.uint8(1), np.int8(-1)],
        lambda T: [np.uint8(1), 300],
        lambda T: [T.tensor(1), T.tensor(2.5, requires_grad=True)],
        lambda T: [T.tensor(1.5).bfloat16()] * 2,
        lambda T: [T.tensor(1.5).half(), 0.1],
        lambda T: [T.tensor(1.5).half(), 1],
        lambda T: [T.tensor(1).int(), True],
    ],
)
@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
def test_tensor_from_data(data):
    assert_agree(lambda T: T.tensor(data(T)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_creation_in_each_dtype(dtype):
    def program(T):
        chosen = {"dtype": getattr(T, dtype)}
        model = T.ones(2, 3, **chosen).T
        made = [T.zeros((2, 0), **chosen), T.full((2,), 3.75, **chosen), T.eye(2, 3, **chosen)]
        made += [T.tensor([0, 1, 100], **chosen), T.tensor(np.array([0.0, 2.75]), **chosen)]
        made += [T.zeros_like(model), T.ones_like(model), T.full_like(model, 7), model.new_ones(2)]
        return made, T.empty_like(model).stride(), T.empty(size=(2, 3)).stride()

    assert_agree(program)


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2)
    copied, shared = inbook.tensor(array), inbook.as_tensor(array)
    again = inbook.tensor(shared)
    array += 1
    assert (copied.tolist(), again.tolist(), shared.tolist()) == ([0, 0], [0, 0], [1, 1])
    assert inbook.as_tensor(shared) is shared


@pytest.mark.parametrize(
    "bounds", [(5,), (0,), (2.5,), (1, 10, 4), (3, -4, -2), (0, 1, 0.1), (-1.0, 1, 0.3), (2**60, 2**60 + 3)]
)
def test_arange(bounds):
    assert_agree(lambda T: T.arange(*bounds), tolerance=1e-7)


@pytest.mark.parametrize("arguments", [(0, 1, 0), (2, 5, 1), (-3, 7, 11), (1, -1, 50)])
def test_linspace(arguments):
    assert_agree(lambda T: T.linspace(*arguments), tolerance=1e-7)


def test_the_default_dtype_reaches_plans_made_before_it():
    assert (inbook.arange(2) / 2).dtype is inbook.float32
    inbook.set_default_dtype(inbook.float64)
    try:
        made = inbook.arange(2) / 2, inbook.tensor(0.1), inbook.zeros(1), inbook.rand(1), inbook.Tensor([1])
    finally:
        inbook.set_default_dtype(inbook.float32)
    assert {each.dtype for each in made} == {inbook.float64}


def endless_list():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "equal lengths", lambda: inbook.tensor([[1], [2, 3]])),
        (ValueError, "deep", lambda: inbook.tensor(endless_list())),
        (ValueError, "64 bits", lambda: inbook.tensor([-1, 2**63])),
        (ValueError, "64 bits", lambda: inbook.tensor(10**30)),
        (TypeError, "str", lambda: inbook.tensor(["1"])),
        (TypeError, "NoneType", lambda: inbook.tensor([1.0, None])),
        (TypeError, "complex", lambda: inbook.tensor(1j)),
        (RuntimeError, "overflow", lambda: inbook.tensor([300], dtype=inbook.uint8)),
        (RuntimeError, "overflow", lambda: inbook.full((1,), float("nan"), dtype=inbook.int32)),
        (RuntimeError, "floating point", lambda: inbook.tensor([1], requires_grad=True)),
        (RuntimeError, "negative", lambda: inbook.zeros(-1)),
        (RuntimeError, "64 dimensions", lambda: inbook.zeros([1] * 65)),
        (RuntimeError, "cuda", lambda: inbook.zeros(1, device="cuda")),
        (RuntimeError, "steps of 0", lambda: inbook.arange(0, 1, 0)),
        (TypeError, "integers", lambda: inbook.zeros(2.0)),
        (TypeError, "dtype", lambda: inbook.zeros(2, dtype=np.float32)),
        (TypeError, "colour", lambda: inbook.ones(2, colour="red")),
        (MemoryError, "4,503,599,627,370,496 bytes", lambda: inbook.zeros(2**50)),
        (MemoryError, "bytes", lambda: inbook.empty(2**40, 2**40)),
        (MemoryError, "bytes", lambda: inbook.arange(10**30)),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_integers_beyond_64_bits_can_become_floats():
    assert_agree(lambda T: T.tensor([10**30, 1], dtype=T.float64))
    assert_agree(lambda T: T.tensor([10**30, 0.5]))


def test_a_float_in_the_list_does_not_round_its_integers():
    assert inbook.tensor([[2**53 + 1, 1.5]], dtype=inbook.int64).tolist() == [[2**53 + 1, 1]]
