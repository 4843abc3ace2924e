"""A file that is being read. Every size that it claims is checked here before memory is taken for it."""

from __future__ import annotations

import io
import mmap
import pickle
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from inbook.backend.library import ffi
from inbook.core import dtypes
from inbook.core.array import Array, Storage, new_array
from inbook.core.layout import MAX_RANK, contiguous, strided

MAX_DEPTH = 100  # of containers within containers
_CHUNK = 1 << 20  # compressed streams copy what they read, so they are asked for little at a time


class BadFileError(RuntimeError, pickle.UnpicklingError):
    """A file can't be loaded. PyTorch raises either class for that, depending on the fault."""


class PlacingError(Exception):
    """Carries an error of `map_location` or of the GPU past the parsers, since it is not the file's fault."""


def damaged(detail: str) -> BadFileError:
    return BadFileError(f"it is damaged: {detail}")


def too_deep() -> BadFileError:
    return BadFileError(f"it is oversized: its containers are nested more than {MAX_DEPTH} deep")


def missing_dtype(name: str) -> BadFileError:
    return BadFileError(
        f"it holds a tensor of type {name}, which inbook lacks; convert that in PyTorch, and save it again"
    )


def counts(values: Any, what: str) -> tuple[int, ...]:
    """Check a shape, strides or offsets that a file gave."""
    if not isinstance(values, list | tuple) or any(type(n) is not int or not 0 <= n < 2**62 for n in values):
        raise damaged(f"{what} must be whole numbers from 0 to 2**62")
    if len(values) > MAX_RANK:
        raise BadFileError(f"it is oversized: {what} has {len(values)} dimensions, over {MAX_RANK}")
    return tuple(values)


def bytes_of(array: Array) -> memoryview:
    """The memory of a dense array, which the caller keeps alive."""
    return memoryview(ffi.buffer(array.pointer, array.layout.nbytes))


def new_bytes(size: int) -> Array:
    return new_array(contiguous(dtypes.uint8, (size,)))


def fill(array: Array, stream: Any) -> Array:
    rest = bytes_of(array)
    while len(rest):
        if not (count := stream.readinto(rest[:_CHUNK])):
            raise BadFileError(f"it is truncated: {len(rest):,} bytes of a tensor are missing")
        rest = rest[count:]
    return array


def check_booleans(row: Array) -> None:
    """Kernels count on every boolean being 0 or 1."""
    if row.layout.dtype is dtypes.bool and np.frombuffer(bytes_of(row), np.uint8).max(initial=0) > 1:
        raise damaged("a boolean tensor holds values other than 0 and 1")


def checked_view(
    memory: Array, dtype: dtypes.dtype, offset: int, shape: Sequence[int], strides: Sequence[int]
) -> Array:
    """A view that a file asks for, if it stays within the memory."""
    (offset,), shape, strides = (
        counts([offset], "an offset"),
        counts(shape, "a shape"),
        counts(strides, "strides"),
    )
    layout = strided(dtype, shape, strides, on_gpu=memory.layout.on_gpu)
    if layout.numel and offset * dtype.itemsize + layout.nbytes > memory.layout.nbytes:
        raise damaged(f"a tensor of shape {shape} reaches outside its {memory.layout.nbytes:,} bytes")
    return memory.view(layout, offset if layout.numel else 0)


class Source:
    """The bytes from a file's present position to its end. Positions count from there."""

    def __init__(
        self, file: IO[bytes], mapped: bool = False, place: Callable[[Array, str], Array] = lambda row, _: row
    ) -> None:
        self.file, self._place = file, place
        self._origin = file.tell()
        self.size = file.seek(0, io.SEEK_END) - self._origin
        self.seek(0)
        self._mapping = None
        if mapped and self.size:  # a private mapping: writes to the tensors don't reach the file
            self._mapping = ffi.from_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))

    @property
    def is_mapped(self) -> bool:
        return self._mapping is not None

    def tell(self) -> int:
        return self.file.tell() - self._origin

    def seek(self, position: int) -> None:
        self.file.seek(self._origin + position)

    def require(self, end: int) -> None:
        if end > self.size:
            raise BadFileError(f"it is truncated: it has {self.size:,} bytes, but needs at least {end:,}")

    def read(self, size: int) -> bytes:
        self.require(self.tell() + size)
        return self.file.read(size)

    def readline(self) -> bytes:
        return self.file.readline(1024)

    def memory(self, start: int, size: int, alignment: int) -> Array:
        """These bytes in a tensor's memory: read straight into it, or mapped."""
        self.require(start + size)
        if self._mapping is not None and size and start % alignment == 0:
            return Array(contiguous(dtypes.uint8, (size,)), self._mapping + start, Storage(self._mapping))
        self.seek(start)
        return fill(new_bytes(size), self.file)

    def storage(self, memory: Array, dtype: dtypes.dtype, saved_on: str, is_filled: bool = True) -> Array:
        """Memory that tensors will use, as a row of elements on the device that they are to be on."""
        row = memory.view(contiguous(dtype, (memory.layout.nbytes // dtype.itemsize,)), 0)
        if is_filled:
            check_booleans(row)
        try:
            return self._place(row, saved_on)
        except Exception as error:
            raise PlacingError(error) from None
