"""Tensors over another library's GPU memory, which it describes by DLPack or by the CUDA array interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from inbook.backend import gpu
from inbook.backend.library import ffi
from inbook.core import dtypes
from inbook.core.array import Array, Storage, new_array
from inbook.core.layout import strided, strides_in_order
from inbook.core.tensor_base import made_here
from inbook.core.tracer import announce_escape
from inbook.ops import dlpack

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_DLPACK_KINDS = {
    dlpack.INTEGER: "int",
    dlpack.UNSIGNED: "uint",
    dlpack.FLOAT: "float",
    dlpack.BFLOAT: "bfloat",
}


class Loan(NamedTuple):
    """Memory that is ready for work on the default stream, and lasts as long as `lender` does."""

    lender: object
    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[float] | None  # in elements
    is_read_only: bool

    @property
    def reversed_dims(self) -> list[int]:
        return [d for d, step in enumerate(self.strides or ()) if step < 0 and self.shape[d] > 1]

    def tensor(self, function: str) -> Tensor:
        """It runs backwards along `reversed_dims`, since a tensor has no negative strides."""
        if (dtype := dtypes.BY_NAME.get(self.dtype)) is None:
            raise TypeError(f"{function}: there is no {self.dtype} dtype; convert the array with .astype")
        announce_escape("takes a tensor's memory from another library")
        strides = self.strides or strides_in_order(self.shape, range(len(self.shape)))
        layout = strided(dtype, self.shape, [abs(int(step)) for step in strides], on_gpu=True)
        if not layout.numel:  # it has no address
            return made_here(new_array(layout), function)
        if self.address % dtype.itemsize or any(step % 1 for step in strides):
            raise ValueError(f"{function}: the array's elements are not aligned; pass a .copy() of it")
        before = sum((self.shape[d] - 1) * layout.strides[d] for d in self.reversed_dims) * dtype.itemsize
        start = ffi.cast("char *", self.address - before)
        # The finaliser only holds the lender. One written in Python could swallow a Ctrl-C.
        memory = ffi.new_allocator(lambda _: start, {start: self.lender}.pop, False)("char[]", layout.nbytes)
        storage = Storage(memory)
        storage.is_shared = storage.is_exported = True
        storage.is_read_only = self.is_read_only
        return made_here(Array(layout, memory, storage), function)


def _dlpack_device(source: Any) -> tuple[int | None, int]:
    kind, index = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else (None, 0)
    return kind, index


def loan_by_dlpack(source: Any) -> Loan | None:
    """None if it is not on a GPU."""
    kind, index = _dlpack_device(source)
    if kind != dlpack.CUDA:
        return None
    gpu.machine.choose(index)
    gpu.machine.runtime()
    try:
        capsule = source.__dlpack__(stream=gpu.DEFAULT_STREAM, max_version=dlpack.VERSION)
    except TypeError:  # from before version 1
        capsule = source.__dlpack__(stream=gpu.DEFAULT_STREAM)
    header, found = dlpack.opened(capsule)
    dtype = f"{_DLPACK_KINDS.get(found.kind, f'DLPack kind {found.kind} of ')}{found.bits}"
    return Loan(
        capsule,  # it is not marked as used, so it calls the deleter itself when it goes
        (found.data or 0) + found.byte_offset,
        "bool" if found.kind == dlpack.BOOLEAN else dtype if found.lanes == 1 else f"{dtype}x{found.lanes}",
        found.shape[: found.ndim],
        found.strides[: found.ndim] if found.strides else None,
        bool(header.flags & dlpack.READ_ONLY),
    )


def loan_of(source: Any) -> Loan | None:
    """None if it is no array on a GPU. DLPack is preferred, since it has bfloat16 and needs no wait."""
    if (kind := _dlpack_device(source)[0]) in (dlpack.CPU, dlpack.CUDA):
        return loan_by_dlpack(source) if kind == dlpack.CUDA else None
    if (interface := getattr(source, "__cuda_array_interface__", None)) is None:
        return None
    dtype, (address, is_read_only) = np.dtype(interface["typestr"]), interface["data"]
    if interface.get("mask") is not None or not dtype.isnative:
        raise ValueError("an array on the GPU can't have a mask, or another byte order")
    cuda = gpu.machine.cupy.cuda.runtime
    if address:
        memory = cuda.pointerGetAttributes(address)
        if memory.type == cuda.memoryTypeUnregistered:
            raise ValueError(f"this {type(source).__name__} says that it is on a GPU, but its memory is not")
        gpu.machine.choose(memory.device)
    gpu.machine.runtime()
    if interface.get("stream") not in (None, gpu.DEFAULT_STREAM):
        cuda.streamSynchronize(interface["stream"])
    # The interface has no code for bfloat16, and calls it two bytes of no type.
    is_bfloat16 = dtype.name == "void16" and str(getattr(source, "dtype", "")).endswith("bfloat16")
    strides = interface.get("strides") and [step / dtype.itemsize for step in interface["strides"]]
    name = "bfloat16" if is_bfloat16 else dtype.name
    return Loan(source, address, name, interface["shape"], strides, is_read_only)
