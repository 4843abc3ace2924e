"""Memory shared with CuPy; and a GPU tensor's storage, pickle and text."""

import copy
import ctypes
import importlib
import pickle
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import inbook
from inbook.backend import gpu
from tests.ops.oracle import DTYPES, LAYOUTS, assert_same, for_each


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


def numbers(dtype="float32"):
    return (inbook.arange(60) % 7).view(3, 4, 5).to(getattr(inbook, dtype))


def by_interface(array):
    """As Numba's arrays are, which have no DLPack."""
    interface = array.__cuda_array_interface__
    return SimpleNamespace(__cuda_array_interface__=interface, dtype=array.dtype, base=array)


TAKERS = {
    "from_dlpack": inbook.from_dlpack,
    "as_tensor": inbook.as_tensor,
    "asarray": lambda array: inbook.asarray(array, copy=False),
    "interface": lambda array: inbook.as_tensor(by_interface(array)),
}


@pytest.mark.parametrize("way", ["asarray", "from_dlpack"])
def test_cupy_shares_a_tensor(cupy, way):
    def check(dtype):
        for arrange in LAYOUTS.values():
            x = arrange(numbers(dtype).cuda())
            shared = getattr(cupy, way)(x)
            if dtype == "bfloat16" and way == "asarray":  # the interface has no code for it
                shared = shared.view(ml_dtypes.bfloat16)
            assert (shared.dtype.name, shared.data.ptr) == (dtype, x.data_ptr())
            assert shared.get().tolist() == x.tolist()

    for_each(DTYPES, check)
    x = inbook.zeros(2, 3, device="cuda")
    getattr(cupy, way)(x.T)[1:] = 4
    assert x.tolist() == [[0, 4, 4]] * 2 and x._array.storage.is_exported
    for odd in (x[:0], x[1, 1]):
        assert getattr(cupy, way)(odd).get().tolist() == odd.tolist()


@pytest.mark.parametrize("taker", TAKERS)
def test_a_tensor_shares_cupys_array(cupy, taker):
    def check(dtype):
        values = numbers().numpy().astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        for arrange in (lambda x: x, lambda x: x[1:, ::2].transpose(2, 0, 1), lambda x: x[:0]):
            x = TAKERS[taker](arrange(cupy.asarray(values)))
            assert (x.is_cuda, x.dtype, x.tolist()) == (
                True,
                getattr(inbook, dtype),
                arrange(values).tolist(),
            )

    for_each(DTYPES, check)
    whole = cupy.asarray(np.zeros((2, 3), np.float32))
    x = TAKERS[taker](whole[:, 1:])
    x[0] = 2
    assert whole.get().tolist() == [[0, 2, 2], [0, 0, 0]] and x._array.storage.is_exported
    assert (x.stride(), x.storage().tolist()) == ((3, 1), [2, 2, 0, 0, 0])


@pytest.mark.parametrize("taker", TAKERS)
def test_a_borrowed_array_lasts_as_long_as_a_view_of_it(cupy, taker, no_garbage):
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    view = TAKERS[taker](cupy.asarray(np.arange(1024.0)))[-2:]
    assert (pool.used_bytes(), view.tolist()) == (before + 8192, [1022, 1023])
    del view
    assert pool.used_bytes() == before


@pytest.mark.parametrize("way", ["asarray", "from_dlpack"])
def test_a_lent_tensor_lasts_as_long_as_the_array(cupy, way, no_garbage):
    before = inbook.cuda.memory_allocated()
    shared = getattr(cupy, way)(inbook.full((256,), 3.0, device="cuda"))
    assert (inbook.cuda.memory_allocated(), shared.get().sum()) == (before + 1024, 768)
    del shared
    inbook.ones(256, device="cuda").__dlpack__()  # never taken
    assert inbook.cuda.memory_allocated() == before


@pytest.mark.parametrize("way", ["asarray", "from_dlpack"])
def test_another_stream_waits_for_our_work(cupy, way):
    x = inbook.full((100,), 2.0, device="cuda")
    with cupy.cuda.Stream(non_blocking=True):
        assert getattr(cupy, way)(x).get().sum() == 200


def test_hidden_channels_last_memory_is_put_in_order_first(cupy):
    x = inbook.arange(48.0).view(1, 3, 4, 4)
    for way in (cupy.asarray, cupy.from_dlpack):
        pooled = inbook.nn.functional.max_pool2d(x.cuda(), 2)
        shared = way(pooled)
        assert shared.strides[1:] == (16, 8, 4) and shared.get().tolist() == pooled.tolist()


def test_copies_of_cupys_array(cupy):
    values = np.arange(6.0).reshape(2, 3)
    array = cupy.asarray(values)
    copies = inbook.tensor(array), inbook.asarray(array, copy=True), inbook.as_tensor(array, inbook.int32)
    backwards, on_host = inbook.as_tensor(array[::-1, ::-2]), inbook.tensor([array, array], device="cpu")
    array[...] = 0
    assert all(x.is_cuda and x.tolist() == values.tolist() for x in copies)
    assert backwards.tolist() == values[::-1, ::-2].tolist() and on_host[1].tolist() == values.tolist()


def test_what_cannot_be_shared_says_why(cupy):
    array = cupy.asarray(np.arange(4.0))
    with pytest.raises(ValueError, match="negative strides"):
        inbook.from_dlpack(array[::-1])
    with pytest.raises(ValueError, match="without a copy"):
        inbook.asarray(array[::-1], copy=False)
    with pytest.raises(TypeError, match="no uint32 dtype"):
        inbook.from_dlpack(cupy.asarray(np.ones(2, np.uint32)))
    interface, on_host = array.__cuda_array_interface__, np.ones(4)
    for change, error in (
        ({"strides": (4,)}, "not aligned"),
        ({"mask": array}, "mask"),
        ({"data": (on_host.ctypes.data, False)}, "its memory is not"),
    ):
        with pytest.raises(ValueError, match=error):
            inbook.as_tensor(SimpleNamespace(__cuda_array_interface__=interface | change))
    fixed = SimpleNamespace(__cuda_array_interface__=interface | {"data": (array.data.ptr, True)})
    with pytest.raises(RuntimeError, match="read-only"):
        inbook.as_tensor(fixed).zero_()

    weight = inbook.ones(2, device="cuda", requires_grad=True)
    assert not hasattr(inbook.ones(2), "__cuda_array_interface__")
    with pytest.raises(RuntimeError, match="detach"):
        cupy.asarray(weight)
    with pytest.raises(BufferError, match="detach"):
        cupy.from_dlpack(weight)
    with pytest.raises(TypeError, match="stream"):
        weight.detach().__dlpack__(stream="default")


def test_dlpack_copies_only_when_asked(cupy):
    x = inbook.arange(3.0, device="cuda")
    assert x.__dlpack_device__() == (2, 0) and inbook.from_dlpack(x).data_ptr() == x.data_ptr()
    assert cupy.from_dlpack(x, copy=True).data.ptr != x.data_ptr()
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(x)


def test_pinned_memory_may_be_reused_straight_after_an_upload(cupy):
    pinned = cupy.cuda.alloc_pinned_memory(16)
    staging = np.ctypeslib.as_array((ctypes.c_float * 4).from_address(pinned.ptr))
    staging[:] = 1
    x = inbook.from_numpy(staging).cuda()
    staging[:] = 2
    assert x.tolist() == [1] * 4


def test_storages_and_views_of_them():
    def looks(x):
        part = x[1, 1:]
        part.storage()[0] = 9
        views = part.as_strided((2, 2), (1, 3), 2), x.view(inbook.int16), x.data
        assert all(view.device == x.device for view in (*views, x.untyped_storage()))
        sizes = part.storage_offset(), part.untyped_storage().nbytes(), part.data_ptr() - x.data_ptr()
        return [view.tolist() for view in views], sizes, repr(x.storage()).replace(str(x.device), "")

    assert looks(numbers().cuda()) == looks(numbers())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_stays_on_the_gpu(duplicate):
    weight = inbook.nn.Parameter(numbers("bfloat16").cuda()[:, 1:].mT)
    twin = duplicate(weight)
    assert (type(twin), twin.device, twin.requires_grad) == (type(weight), weight.device, True)
    assert_same(twin.detach().cpu(), weight.detach().cpu(), exactly=True)
    assert twin.data_ptr() != weight.data_ptr()


def test_a_pickle_opens_where_there_is_no_gpu(monkeypatch):
    content, machine = pickle.dumps(inbook.ones(2, device="cuda")), gpu.Machine()
    machine._found = 0, ""
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "machine", machine)
        assert repr(pickle.loads(content)) == "tensor([1., 1.])"


def test_printing_names_the_device_first():
    weight = inbook.ones(2, dtype=inbook.float64, device="cuda", requires_grad=True)
    assert repr(weight) == "tensor([1., 1.], device='cuda:0', dtype=torch.float64, requires_grad=True)"
    assert repr(inbook.tensor(3, device="cuda")) == "tensor(3, device='cuda:0')"
    assert repr(inbook.ones(0, 2, device="cuda")) == "tensor([], device='cuda:0', size=(0, 2))"


def test_printing_copies_only_what_it_shows(downloads):
    x = inbook.arange(10_000).view(100, 100)
    assert repr(x.cuda()) == f"{repr(x)[:-1]}, device='cuda:0')"
    assert sum(downloads) == 36 * 8
