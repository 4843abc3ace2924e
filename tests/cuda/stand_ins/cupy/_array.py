"""CuPy's array, as far as exchanging it goes. NumPy does the arithmetic of views, and never reads them."""

import ctypes
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import byte_bounds

from cupy import cuda

DEVICE_AT, KIND_AT = 8, 20  # in a DLTensor
CPU, CUDA, INTEGER, BFLOAT = 1, 2, 0, 4


def _bytes_of(capsule):
    """Of the DLTensor inside."""
    api = ctypes.pythonapi
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    find = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return (ctypes.c_uint8 * 48).from_address(find(capsule, name) + 32 * name.endswith(b"versioned"))


def _over(address, dtype, shape, strides, owner):
    interface = {"version": 3, "data": (address or 8, False), "typestr": dtype.str, "shape": shape}
    described = SimpleNamespace(__array_interface__=interface | {"strides": strides}, owner=owner)
    return np.asarray(described).view(dtype)


class ndarray:
    def __init__(self, view):
        self._view, self.data = view, SimpleNamespace(ptr=view.ctypes.data if view.size else 0)
        self.shape, self.strides, self.dtype = view.shape, view.strides, view.dtype

    def __getitem__(self, key):
        return ndarray(self._view[(*key, ...) if isinstance(key, tuple) else (key, ...)])

    def view(self, dtype):
        return ndarray(self._view.view(dtype))

    def transpose(self, *axes):
        return ndarray(self._view.transpose(*axes))

    def _on_host(self):
        assert cuda.get_current_stream().follows_the_default, "this stream may overtake the default one"
        low, high = byte_bounds(self._view)
        span = np.empty(high - low, np.uint8)
        assert not cuda.emulator.emulated_copy(span.ctypes.data, low, span.size)
        return np.ndarray(self.shape, self.dtype, span, self.data.ptr - low, self.strides), span, low

    def get(self):
        return self._on_host()[0].copy() if self._view.size else np.empty(self.shape, self.dtype)

    def __setitem__(self, key, values):
        whole, span, low = self._on_host()
        whole[key] = values
        assert not cuda.emulator.emulated_copy(low, span.ctypes.data, span.size)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None if self._view.flags.c_contiguous else self.strides,
            "data": (self.data.ptr, False),
            "stream": cuda.get_current_stream().ptr or 1,
        }

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream == 1, "0 is not allowed, and None would not say that the consumer knows of streams"
        is_bfloat16 = self.dtype == ml_dtypes.bfloat16
        capsule = (self._view.view(np.int16) if is_bfloat16 else self._view).__dlpack__(
            max_version=max_version
        )
        _bytes_of(capsule)[DEVICE_AT] = CUDA
        if is_bfloat16:
            _bytes_of(capsule)[KIND_AT] = BFLOAT
        return capsule


def asarray(source):
    if interface := getattr(source, "__cuda_array_interface__", None):
        assert type(interface) is dict and type(interface["shape"]) is tuple and interface["stream"] != 0
        cuda.runtime.streamSynchronize(interface["stream"])
        cuda.get_current_stream().follows_the_default = True
        dtype = np.dtype(interface["typestr"])
        return ndarray(_over(interface["data"][0], dtype, interface["shape"], interface["strides"], source))
    values = np.asarray(source, order="C")
    memory = default_pool.malloc(values.nbytes)
    assert not cuda.emulator.emulated_copy(memory.ptr, values.ctypes.data, values.nbytes)
    return ndarray(_over(memory.ptr, values.dtype, values.shape, None, memory))


def from_dlpack(array, *, copy=None):
    if array.__dlpack_device__() != (CUDA, 0):
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    capsule = array.__dlpack__(stream=cuda.get_current_stream().ptr or 1, max_version=(1, 0), copy=copy)
    fields = _bytes_of(capsule)
    assert fields[DEVICE_AT] == CUDA
    is_bfloat16 = fields[KIND_AT] == BFLOAT
    fields[DEVICE_AT], fields[KIND_AT] = CPU, INTEGER if is_bfloat16 else fields[KIND_AT]
    view = np.from_dlpack(type("Capsule", (), {"__dlpack__": lambda *_, **__: capsule})())
    return ndarray(view.view(ml_dtypes.bfloat16) if is_bfloat16 else view)


default_pool = cuda.MemoryPool()
