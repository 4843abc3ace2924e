import numpy as np
import pytest
import torch

import inbook
from tests.core.twins import DTYPES, assert_same


@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bfloat16"])
def test_numpy_shares_memory_both_ways(dtype):
    values = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for array in (values, values.T, values[:, 1, ::3], values[1, 2, 3, ...], np.asfortranarray(values)):
        tensor = inbook.from_numpy(array)
        assert_same(tensor, torch.from_numpy(array))
        back = tensor.numpy()
        assert (back.ctypes.data, back.strides, back.dtype) == (array.ctypes.data, array.strides, array.dtype)
    inbook.from_numpy(values)[1].zero_()
    assert not values[1].any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("giver", "taker"), [(inbook, torch), (torch, inbook), (inbook, inbook)])
def test_dlpack_shares_memory(giver, taker, dtype):
    whole = giver.arange(12).to(getattr(giver, dtype)).view(3, 4)
    for given in (whole, whole.T[1::2], whole[2, 1], whole[:0]):
        taken = taker.from_dlpack(given)
        assert (taken.tolist(), str(taken.dtype)) == (given.tolist(), str(given.dtype))
        assert taken.shape == given.shape
    taker.from_dlpack(whole[1]).zero_()
    assert not whole[1].any()


def test_shared_memory_outlives_its_first_owner():
    kept = [
        inbook.full((5000,), 3.0)[1:].numpy(),
        inbook.from_numpy(np.full(5000, 3.0)),
        torch.from_dlpack(inbook.full((5000,), 3.0)),
        inbook.from_dlpack(torch.full((5000,), 3.0)),
        inbook.full((5000,), 3.0).data,
    ]
    _others = [module.ones(5000) for module in (inbook, np, torch) for _ in range(4)]
    assert [set(each.tolist()) for each in kept] == [{3.0}] * 5


@pytest.mark.parametrize("share", [inbook.from_numpy, inbook.from_dlpack, inbook.as_tensor])
def test_a_read_only_array_is_never_written(share):
    array = np.frombuffer(bytes(16), np.float32)
    tensor = share(array)
    for alias in (tensor, tensor[1:], tensor.data, tensor.detach()):
        with pytest.raises(RuntimeError, match="read-only"):
            alias.add_(1)
    assert not tensor.numpy().flags.writeable
    assert (tensor + 1).tolist() == [1] * 4


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4.0)[::-1],
        np.arange(4, dtype=">f4"),
        np.arange(4, dtype=">i2"),
        np.frombuffer(bytes(range(17)), np.int32, offset=1),
        np.ones(3, "f4,u1")["f0"],
    ],
)
def test_an_array_that_cannot_be_shared_can_be_copied(array):
    with pytest.raises(ValueError, match=r"inbook\.tensor"):
        inbook.from_numpy(array)
    for copied in (inbook.tensor(array), inbook.as_tensor(array)):
        assert (copied.tolist(), copied.dtype.name) == (array.tolist(), array.dtype.name)


@pytest.mark.parametrize("value", [[1], np.zeros(2, complex), np.array(["a"]), np.array([None]), None])
def test_from_numpy_names_what_it_cannot_take(value):
    with pytest.raises(TypeError, match="from_numpy"):
        inbook.from_numpy(value)


def test_two_imports_of_one_array_are_known_to_overlap():
    array = np.arange(6.0)
    with pytest.raises(RuntimeError, match="single memory location"):
        inbook.from_numpy(array[1:]).add_(inbook.from_numpy(array[:-1]))


def test_history_is_not_lost_silently():
    x = inbook.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        np.asarray(x)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(x)
    assert x.numpy(force=True).tolist() == [1, 1]


def test_numpy_copies_only_when_asked():
    x = inbook.zeros(2)
    np.array(x)[0] = 1
    np.asarray(x)[1] = 2
    assert x.tolist() == [0, 2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_item_gives_the_python_type(dtype):
    ours, theirs = (T.tensor([[0, 3]]).to(getattr(T, dtype))[:, 1:].item() for T in (inbook, torch))
    assert (ours, type(ours)) == (theirs, type(theirs))
