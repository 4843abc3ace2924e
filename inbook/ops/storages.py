"""The block of memory behind a tensor, and views that address it directly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.array import Array
from inbook.core.dtypes import dtype
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import contiguous, strided
from inbook.core.state import current
from inbook.core.tensor_base import made_here
from inbook.core.tracer import announce_escape
from inbook.ops.arguments import integer, integers, spread
from inbook.ops.exchange import array_from_numpy
from inbook.ops.in_place import region
from inbook.ops.views import VIEW

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _whole_block(tensor: Tensor, of: dtype) -> Tensor:
    """All the memory that a tensor is a view of, as one row."""
    announce_escape("looks at a tensor's storage")
    array = tensor._array
    array.reveal()
    owner: Any = array.storage.owner
    if isinstance(owner, np.ndarray):
        shared = array_from_numpy(owner)
        start, nbytes = shared.pointer, shared.layout.nbytes
    else:
        start, nbytes = owner, len(owner)
    row = contiguous(of, (nbytes // of.itemsize,)).on(array.layout.on_gpu)
    return made_here(Array(row, start, array.storage), "storage")


class Elements:
    """The memory that a tensor shares with its views, as a list of numbers that can be read and written."""

    def __init__(self, row: Tensor, description: str) -> None:
        self._row, self._description, self.device = row, description, row.device

    def size(self) -> int:
        """Return how many numbers there are."""
        return len(self._row)

    __len__ = size

    def nbytes(self) -> int:
        """Return how many bytes they take."""
        return self._row.nbytes

    def data_ptr(self) -> int:
        """Return the address of the first, which is the same for all the views."""
        return self._row.data_ptr()

    def tolist(self) -> Any:
        """Return the numbers as a Python list."""
        return self._row.tolist()

    def __iter__(self) -> Iterator[Any]:
        yield from self.tolist()

    def __getitem__(self, position: int) -> Any:
        return self._row[integer("position", position)].item()

    def __setitem__(self, position: int, value: float) -> None:
        self._row[integer("position", position)] = value

    def __repr__(self) -> str:
        return "".join(f" {number}\n" for number in self) + f"[{self._description} of size {len(self)}]"


def storage(self: Tensor) -> Elements:
    """Return the memory that this tensor is a view of, as numbers of its dtype."""
    description = f"torch.storage.TypedStorage(dtype={self.dtype}, device={self.device})"
    return Elements(_whole_block(self, self.dtype), description)


def untyped_storage(self: Tensor) -> Elements:
    """Return the memory that this tensor is a view of, as bytes."""
    return Elements(_whole_block(self, dtypes.uint8), f"torch.storage.UntypedStorage(device={self.device})")


def storage_offset(self: Tensor) -> int:
    """Return how many elements into its storage this tensor starts."""
    return (self.data_ptr() - _whole_block(self, self.dtype).data_ptr()) // self.dtype.itemsize


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """Return a view of the input's storage with any shape and strides. It starts where the input does."""
    require_tensor("as_strided", input=input)
    shape, strides, own_offset = integers("size", size), integers("stride", stride), input.storage_offset()
    offset = own_offset if storage_offset is None else integer("storage_offset", storage_offset)
    if len(shape) != len(strides) or not all(0 <= each < 2**62 for each in (offset, *strides)):
        message = f"expected a stride for each size, and none negative; got {shape}, {strides} from {offset}"
        raise explained(RuntimeError(f"as_strided: {message}"), input=input)
    layout, own, block = strided(input.dtype, shape, strides), input._array.layout, input.storage()
    end = offset * input.itemsize + layout.nbytes
    if end > block.nbytes():
        message = f"the view needs {end:,} bytes, and the storage has {block.nbytes():,}"
        raise explained(RuntimeError(f"as_strided: {message}"), input=input)
    is_inside = offset >= own_offset and end <= own_offset * input.itemsize + own.nbytes
    if input.requires_grad and current.state.grad_enabled and (own.repeats_elements or not is_inside):
        message = "a gradient needs an input that is not expanded, and a view that stays within it"
        raise explained(RuntimeError(f"as_strided: {message}"), input=input)
    return region(input, layout, offset - own_offset)


def _reinterpreted(input: Tensor, target: dtype) -> Tensor:
    input._array.reveal()
    layout, old, new = input._array.layout, input.itemsize, target.itemsize
    shape, strides = layout.shape, layout.strides
    if old != new:
        measures = (*shape[-1:], *strides[:-1], input.storage_offset())
        if strides[-1:] != (1,) or any(each * old % new for each in measures):
            message = f"view: each row must be contiguous, and start and end on a whole {target.name}"
            raise explained(RuntimeError(message), input=input)
        shape = (*shape[:-1], shape[-1] * old // new)
        strides = (*(step * old // new for step in strides[:-1]), 1)
    if input.data_ptr() % new:
        raise explained(RuntimeError(f"view: the memory is not aligned for {target.name}"), input=input)
    return made_here(input._array.view(strided(target, shape, strides, on_gpu=layout.on_gpu), 0), "view")


def view(self: Tensor, *shape: Any, size: Any = None, dtype: dtype | None = None) -> Tensor:
    """Return the same memory under another shape, where one size may be -1; or its bits as another dtype."""
    if dtype is None and not (shape and type(shape[0]) is dtypes.dtype):
        return apply(VIEW, (self,), (spread("shape", shape if size is None else (size, *shape)),))
    if size is not None or len(shape) != (dtype is None):
        raise TypeError("view() takes a shape or a dtype, but not both")
    return _reinterpreted(self, dtypes.as_dtype(dtype or shape[0]))
