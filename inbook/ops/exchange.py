"""Sharing memory with NumPy, CuPy and whatever speaks DLPack; and reading values into Python."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.backend import gpu
from inbook.backend.library import ffi
from inbook.core import dtypes
from inbook.core.array import Array, Storage, announced
from inbook.core.errors import explained, type_name
from inbook.core.layout import contiguous, strided
from inbook.core.listener import announce_read
from inbook.core.tensor_base import edge_of, made_here
from inbook.core.tracer import announce_escape
from inbook.ops import dlpack
from inbook.ops.borrowing import loan_by_dlpack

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


def from_stored_bits(values: np.ndarray, dtype: dtypes.dtype, was_on_gpu: bool) -> Tensor:
    """A copy of what `shared_ndarray` gave for a tensor of this dtype. It goes back to a GPU if it can."""
    on_gpu = was_on_gpu and gpu.machine.count() > 0
    array = array_from_numpy(values.astype(_TYPE_STRINGS[dtype], copy=False), dtype)
    return made_here(array.converted(array.layout.like().on(on_gpu)), "load")


class _Exported:
    """Shows NumPy an array's memory, and keeps it alive for as long as NumPy holds it."""

    def __init__(self, array: Array, is_never_read: bool = False) -> None:
        layout, self.pointer, self.storage = array.layout, array.pointer, array.storage
        if layout.on_gpu and not is_never_read:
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
    if not array.layout.on_gpu:  # which is refused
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


def cuda_array_interface(self: Tensor) -> dict[str, Any]:
    """Describe a tensor on the GPU to CuPy or Numba. One on the CPU has no such attribute."""
    array = self._array
    if not array.layout.on_gpu:
        raise AttributeError("__cuda_array_interface__")
    if edge_of(self) is not None:
        raise RuntimeError("a tensor that requires grad can't be exported; use .detach()")
    export(array)
    layout, interface = array.layout, _Exported(array, is_never_read=True).__array_interface__
    return interface | {
        "data": (array.address if layout.numel else 0, array.storage.is_read_only),
        "typestr": "<V2" if layout.dtype is dtypes.bfloat16 else interface["typestr"],  # as ml_dtypes has it
        "strides": None if layout.is_contiguous else interface["strides"],
        "stream": gpu.DEFAULT_STREAM,
    }


def dlpack_device(self: Tensor) -> tuple[int, int]:
    """Return DLPack's code for this tensor's kind of device, and the device's number."""
    return (dlpack.CUDA, gpu.machine.index) if self._array.layout.on_gpu else (dlpack.CPU, 0)


def _make_wait(stream: object) -> None:
    """Put a consumer's stream after our work. -1 asks for no order, and streams 0 to 2 have it already."""
    if stream is not None and (type(stream) is not int or stream < -1):
        raise TypeError(f"__dlpack__: stream must be None, -1 or a CUDA stream's address, got {stream!r}")
    if stream is not None and stream > 2:
        cuda = gpu.machine.cupy.cuda
        event = cuda.Stream.null.record(cuda.Event(disable_timing=True))
        cuda.runtime.streamWaitEvent(stream, event.ptr)


def _gpu_capsule(
    self: Tensor, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
) -> object:
    own = dlpack_device(self)
    wanted, array = tuple(dl_device or own), self._array
    if wanted != own and (copy is False or wanted != (dlpack.CPU, 0)):
        raise BufferError(f"a tensor on the GPU can't be shared with DLPack's device {wanted}")
    if copy or wanted != own:
        array = array.converted(array.layout.reported.like().on(wanted == own))
    export(array)
    if wanted == own:
        _make_wait(stream)
    capsule = np.asarray(_Exported(array, is_never_read=True)).__dlpack__(max_version=max_version)
    header, description = dlpack.opened(capsule)
    description.device_kind, description.device_index = wanted
    header.flags |= dlpack.IS_COPIED * (array is not self._array)
    return capsule


def to_dlpack(self: Tensor, **protocol: Any) -> object:
    """Return a DLPack capsule that shares this tensor's memory."""
    if edge_of(self) is not None:
        raise BufferError("a tensor that requires grad can't be exported; use .detach()")
    # NumPy makes the capsules, and then the device and the kind of element are relabelled.
    if self._array.layout.on_gpu:
        capsule = _gpu_capsule(self, **protocol)
    else:
        capsule = shared_ndarray(self._array).__dlpack__(**protocol)
    if self._array.layout.dtype is dtypes.bfloat16:
        dlpack.opened(capsule)[1].kind = dlpack.BFLOAT
    return capsule


class _Relabelling:
    """Stands between an exporter and NumPy."""

    def __init__(self, exporter: Any) -> None:
        self.exporter = exporter
        self.dtype: dtypes.dtype | None = None

    def __dlpack__(self, **protocol: Any) -> object:
        capsule = self.exporter.__dlpack__(**protocol)
        if (description := dlpack.opened(capsule)[1]).kind == dlpack.BFLOAT:
            description.kind, self.dtype = dlpack.INTEGER, dtypes.bfloat16
        return capsule


def from_dlpack(ext_tensor: Any) -> Tensor:
    """Return a tensor that shares the memory of any object with a `__dlpack__` method."""
    if not hasattr(ext_tensor, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: expected an object with a __dlpack__ method, got {type_name(ext_tensor)}"
        )
    if loan := loan_by_dlpack(ext_tensor):
        if loan.reversed_dims:
            raise ValueError(
                "from_dlpack: can't share data with negative strides; copy it with inbook.tensor"
            )
        return loan.tensor("from_dlpack")
    source: Any = _Relabelling(ext_tensor)
    values = np.from_dlpack(source)
    if not is_shareable(values):
        raise ValueError(f"from_dlpack: can't share {values.dtype} data with strides {values.strides}")
    return made_here(array_from_numpy(values, source.dtype), "from_dlpack")
