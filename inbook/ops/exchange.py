"""Sharing memory with NumPy and, through DLPack, with other libraries; and reading values into Python."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.backend.library import ffi
from inbook.core import dtypes
from inbook.core.array import Array, Storage, announced
from inbook.core.errors import explained, type_name
from inbook.core.layout import contiguous, strided
from inbook.core.listener import announce_read
from inbook.core.tensor_base import edge_of, made_here
from inbook.core.tracer import announce_escape

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_FROM_NUMPY = {
    np.dtype(name): dtype for name, dtype in dtypes.BY_NAME.items() if dtype is not dtypes.bfloat16
}
# NumPy has no bfloat16, so those travel as 16-bit integers.
_TYPE_STRINGS = {dtype: key.str for key, dtype in _FROM_NUMPY.items()} | {dtypes.bfloat16: np.dtype("i2").str}


def _strides_of(values: np.ndarray) -> list[int]:
    return [
        stride if size > 1 else abs(stride) for size, stride in zip(values.shape, values.strides, strict=True)
    ]


def is_shareable(values: np.ndarray) -> bool:
    if values.dtype not in _FROM_NUMPY or not values.flags.aligned:
        return False
    return values.flags.c_contiguous or all(
        step >= 0 and step % values.itemsize == 0 for step in _strides_of(values)
    )


def array_from_numpy(values: np.ndarray, dtype: dtypes.dtype | None = None) -> Array:
    strides = [stride // values.itemsize for stride in _strides_of(values)]
    storage = Storage(values)
    storage.is_shared = storage.is_exported = True
    storage.is_read_only = not values.flags.writeable
    layout = strided(dtype or _FROM_NUMPY[values.dtype], values.shape, strides)
    return announced(Array(layout, ffi.cast("char *", values.ctypes.data), storage))


def from_numpy(ndarray: np.ndarray, /) -> Tensor:
    """Return a tensor that shares a NumPy array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a numpy.ndarray, got {type_name(ndarray)}")
    if is_shareable(ndarray):
        return made_here(array_from_numpy(ndarray), "from_numpy")
    if ndarray.dtype.name not in dtypes.BY_NAME:
        raise TypeError(
            f"from_numpy: there is no {ndarray.dtype} dtype; convert the array with .astype first"
        )
    raise ValueError(
        "from_numpy: an array with negative strides, unaligned elements or another byte order can't be "
        "shared; copy it with inbook.tensor(...)"
    )


def from_stored_bits(values: np.ndarray, dtype: dtypes.dtype) -> Tensor:
    """A copy of what `shared_ndarray` gave for a tensor of this dtype."""
    array = array_from_numpy(values.astype(_TYPE_STRINGS[dtype], copy=False), dtype)
    return made_here(array.converted(array.layout.like()), "load")


class _Exported:
    """Shows NumPy an array's memory, and keeps it alive for as long as NumPy holds it."""

    def __init__(self, array: Array) -> None:
        layout, self.pointer, self.storage = array.layout, array.pointer, array.storage
        if layout.on_gpu:
            raise TypeError("NumPy can't reach a tensor on the GPU; copy it with .cpu() first")
        self.__array_interface__ = {
            "version": 3,
            "data": (int(ffi.cast("uintptr_t", self.pointer)), array.storage.is_read_only),
            "typestr": _TYPE_STRINGS[layout.dtype],
            "shape": layout.shape,
            "strides": tuple([stride * layout.dtype.itemsize for stride in layout.strides]),
        }


def export(array: Array) -> None:
    """From now on, code that inbook can't see may read and write this array."""
    announce_escape("hands a tensor's memory to another library")
    array.reveal()
    storage = array.storage
    storage.is_shared = (storage.original or storage).is_exported = True


def shared_ndarray(array: Array) -> np.ndarray:
    export(array)
    return np.asarray(_Exported(array))


def on_host(array: Array) -> Array:
    """Itself, or a copy of the GPU's, which waits for that."""
    return array.converted(array.layout.like().on(False)) if array.layout.on_gpu else array


def to_numpy(self: Tensor, *, force: bool = False) -> np.ndarray:
    """Return a NumPy array that shares this tensor's memory. `force` allows grad, or the GPU."""
    if edge_of(self) is not None and not force:
        raise RuntimeError(
            "numpy() would lose the history of a tensor that requires grad; use .detach().numpy()"
        )
    if self._array.layout.dtype is dtypes.bfloat16:
        raise TypeError("NumPy has no bfloat16; use .float().numpy()")
    announce_read(self)
    return shared_ndarray(on_host(self._array) if force else self._array)


def tolist(self: Tensor) -> Any:
    """Return the elements as nested Python lists, or as one number if the tensor is 0-d."""
    announce_read(self)
    array = on_host(self._array)
    if array.layout.dtype is dtypes.bfloat16:
        array = array.converted(contiguous(dtypes.float32, array.layout.shape))
    return np.asarray(_Exported(array)).tolist()


_C_POINTERS = {dtypes.float32: ffi.typeof("float *"), dtypes.int64: ffi.typeof("int64_t *")}


def item(self: Tensor) -> Any:
    """Return the only element as a Python number."""
    layout = self._array.layout
    if layout.numel != 1:
        error = RuntimeError(f"a tensor with {layout.numel} elements cannot be converted to one number")
        raise explained(error, input=self)
    if layout.dtype in _C_POINTERS and not layout.on_gpu:
        announce_read(self)
        return ffi.cast(_C_POINTERS[layout.dtype], self._array.pointer)[0]
    value = tolist(self)
    for _ in layout.shape:
        (value,) = value
    return value


# NumPy makes and reads the DLPack capsules. For bfloat16, the type code inside is relabelled on the way.
_DLPACK_INTEGER, _DLPACK_BFLOAT = 0, 4
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}


def _type_code(capsule: object) -> ctypes.c_uint8:
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if name not in _TYPE_CODE_OFFSETS:
        raise RuntimeError("from_dlpack: this capsule is not a DLPack tensor, or was already used")
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return ctypes.c_uint8.from_address(address + _TYPE_CODE_OFFSETS[name])


def to_dlpack(self: Tensor, **protocol: Any) -> object:
    """Return a DLPack capsule that shares this tensor's memory."""
    if edge_of(self) is not None:
        raise BufferError("a tensor that requires grad can't be exported; use .detach()")
    capsule = shared_ndarray(self._array).__dlpack__(**protocol)
    if self._array.layout.dtype is dtypes.bfloat16:
        _type_code(capsule).value = _DLPACK_BFLOAT
    return capsule


class _Relabelling:
    """Stands between an exporter and NumPy."""

    def __init__(self, exporter: Any) -> None:
        self.exporter = exporter
        self.dtype: dtypes.dtype | None = None

    def __dlpack__(self, **protocol: Any) -> object:
        capsule = self.exporter.__dlpack__(**protocol)
        if (code := _type_code(capsule)).value == _DLPACK_BFLOAT:
            code.value, self.dtype = _DLPACK_INTEGER, dtypes.bfloat16
        return capsule


def from_dlpack(ext_tensor: Any) -> Tensor:
    """Return a tensor that shares the memory of any object with a `__dlpack__` method."""
    if not hasattr(ext_tensor, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: expected an object with a __dlpack__ method, got {type_name(ext_tensor)}"
        )
    source: Any = _Relabelling(ext_tensor)
    values = np.from_dlpack(source)
    if not is_shareable(values):
        raise ValueError(f"from_dlpack: can't share {values.dtype} data with strides {values.strides}")
    return made_here(array_from_numpy(values, source.dtype), "from_dlpack")
