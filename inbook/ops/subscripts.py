"""`tensor[...]`: turns a subscript into a view, and then an indexing op if it holds tensors or lists."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.clash import clash_of
from inbook.core.errors import explain_again, explained, is_pytorchs, not_a_tensor, require_tensor, type_name
from inbook.core.layout import Layout
from inbook.core.mends import stretch_clash
from inbook.core.tensor_base import TensorBase
from inbook.ops.comparison import masked_fill_
from inbook.ops.copying import cast, moved, named
from inbook.ops.from_data import as_tensor, tensor
from inbook.ops.in_place import apply_in_place, copy_
from inbook.ops.indexing import INDEX, INDEX_PUT, nonzero
from inbook.ops.views import DROP, NEW_AXIS, SLICE, Cut

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_MASK_DTYPES = (dtypes.bool, dtypes.uint8)
_LONGEST_LIST_OF_ENTRIES = 32


def _entries(key: Any) -> Sequence[Any]:
    """As in PyTorch, a short list that holds more than numbers has an entry for each dimension."""
    if isinstance(key, list) and len(key) < _LONGEST_LIST_OF_ENTRIES:
        return [key] if all(isinstance(each, int | float | np.generic) for each in key) else key
    return key if isinstance(key, tuple) else [key]


def _normalised(entry: Any) -> Any:
    """One of: an int, a slice, None, Ellipsis, or a tensor."""
    if type(entry) in (int, slice) or entry is None or entry is Ellipsis:
        return entry
    is_column = hasattr(entry, "to_numpy")  # of pandas'
    if isinstance(entry, list | tuple | range | np.ndarray | bool | np.bool_) or is_column:
        entry = tensor(entry, device="cpu")
        entry = entry if entry.numel() or entry.dtype is dtypes.bool else cast(entry, dtypes.int64)
    if isinstance(entry, TensorBase):
        layout = entry._array.layout
        if layout.ndim or layout.dtype.is_floating_point or layout.dtype in _MASK_DTYPES:
            return entry
    if is_pytorchs(entry):
        raise not_a_tensor("tensor[...]", "an index", entry)
    if hasattr(entry, "__index__"):
        return operator.index(entry)
    raise IndexError(
        f"only integers, slices, ..., None and integer or bool tensors can index, got {type_name(entry)}"
    )


def _dims_used(entry: Any) -> int:
    if isinstance(entry, TensorBase) and entry._array.layout.dtype in _MASK_DTYPES:
        return entry._array.layout.ndim
    return entry is not None and entry is not Ellipsis


class _Subscript:
    """A subscript taken apart: the cuts of a view, and the index tensors with their dimensions in it."""

    def __init__(self, layout: Layout, key: Any) -> None:
        shape = layout.shape
        entries = [_normalised(entry) for entry in _entries(key)]
        unnamed: int | None = len(shape) - sum(map(_dims_used, entries))
        if unnamed and unnamed < 0:
            raise IndexError(f"too many indices for a tensor of dimension {len(shape)}")
        self.shape = shape
        self.starts: list[int] = []
        self.cuts: list[Cut] = []
        self.indices: list[Tensor] = []
        self.dims: list[int] = []
        for entry in entries:
            if isinstance(entry, int):
                self._pick(entry)
            elif isinstance(entry, slice):
                self._slice(entry)
            elif entry is None:
                self.cuts.append(NEW_AXIS)
            elif entry is Ellipsis:
                if unnamed is None:
                    raise IndexError("a subscript can have only one ellipsis (...)")
                for _ in range(unnamed):
                    self._slice(slice(None))
                unnamed = None
            elif entry.dtype in _MASK_DTYPES:
                self._mask(entry)
            else:
                self._index(entry)
        if layout.on_gpu:  # a mask on the CPU has been searched there, with no wait
            self.indices = [moved(index, True) for index in self.indices]

    def _pick(self, place: int) -> None:
        dim = len(self.starts)
        if not -self.shape[dim] <= place < self.shape[dim]:
            raise IndexError(
                f"index {place} is out of bounds for dimension {dim} with size {self.shape[dim]}"
            )
        self.starts.append(place % self.shape[dim])
        self.cuts.append(DROP)

    def _slice(self, entry: slice) -> None:
        try:
            kept = range(self.shape[len(self.starts)])[entry]
        except TypeError:
            raise explained(
                TypeError(f"a slice's bounds must be integers, got {entry}; divide with //")
            ) from None
        if kept.step < 0:
            raise ValueError("a slice's step must be greater than zero; use flip to reverse a tensor")
        self.starts.append(kept.start)
        self.cuts.append((len(kept), kept.step if len(kept) > 1 else 1))

    def _index(self, index: Tensor, on_new_axis: bool = False) -> None:
        self.dims.append(len(self.cuts) - self.cuts.count(DROP))
        self.indices.append(index)
        if on_new_axis:
            self.cuts.append(NEW_AXIS)
        else:
            self._slice(slice(None))

    def _mask(self, mask: Tensor) -> None:
        covered = self.shape[len(self.starts) : len(self.starts) + mask.ndim]
        if mask.shape != covered:
            raise IndexError(
                f"the mask's shape {tuple(mask.shape)} does not match the indexed shape {covered}"
            )
        for index in nonzero(mask, as_tuple=True):
            self._index(index, on_new_axis=mask.ndim == 0)

    def view_of(self, input: Tensor) -> Tensor:
        if self.indices and self.cuts == [(size, 1) for size in self.shape[: len(self.cuts)]]:
            return input
        view = apply(SLICE, (input, *self.starts), (tuple(self.cuts),))
        if view._edge is not None and self.cuts and self.cuts[-1] in (DROP, NEW_AXIS):
            named(view, "SelectBackward0" if self.cuts[-1] == DROP else "UnsqueezeBackward0")
        return view


def _parsed(input: Tensor, key: Any) -> _Subscript:
    try:
        return _Subscript(input._array.layout, key)
    except IndexError as error:
        raise explained(error, input=input) from None


def getitem(self: Tensor, key: Any) -> Tensor:
    subscript = _parsed(self, key)
    view = subscript.view_of(self)
    return (
        apply(INDEX, (view, *subscript.indices), (tuple(subscript.dims), True)) if subscript.indices else view
    )


def _put(target: Tensor, key: Any, value: Tensor | float, accumulate: bool) -> None:
    subscript = _parsed(target, key)
    view = subscript.view_of(target)
    fewest = 0 if subscript.indices else view.ndim
    while isinstance(value, TensorBase) and value.ndim > fewest and value.shape[0] == 1:
        value = value[0]  # so that it may have more dimensions than its place
    if not subscript.indices:
        view.add_(value) if accumulate else copy_(view, value)
        return
    if isinstance(value, TensorBase):
        values = moved(cast(value, target.dtype), target.is_cuda)
    else:
        values = target.new_full((), value)
    apply_in_place(
        INDEX_PUT, view, (view, values, *subscript.indices), (tuple(subscript.dims), True, accumulate)
    )


def setitem(self: Tensor, key: Any, value: Any) -> None:
    if isinstance(value, (list, tuple, np.ndarray)):
        value = as_tensor(value, dtype=self.dtype, device=self.device)
    elif not isinstance(value, (TensorBase, int, float, np.number, np.bool_)):
        raise not_a_tensor("tensor[...] = value", "the value", value, "a Tensor or a number")
    is_mask = isinstance(key, TensorBase) and key._array.layout.dtype is dtypes.bool
    if is_mask and isinstance(value, int | float) and key.is_cuda is self.is_cuda:
        # No need to list the positions. That is quicker for a few rows, but a GPU must be waited for.
        spare = self.ndim - key.ndim if self.is_cuda else 0
        if key.shape == self.shape[: self.ndim - spare]:
            masked_fill_(self, key[(..., *[None] * spare)] if spare else key, value)
            return
    try:
        _put(self, key, value, accumulate=False)
    except RuntimeError as error:
        if (inner := clash_of(error)) and isinstance(value, TensorBase):
            place = next(row.sizes for row in inner.lineup.rows if row.name in ("self", "wanted"))
            shapes = {
                "selected": tuple(n for n in place if isinstance(n, int)),
                "value": value._array.layout.shape,
            }
            explain_again(
                error, "tensor[...] = value", stretch_clash(shapes, "selected"), tensor=self, value=value
            )
        raise


def index_put_(self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """`self[indices] = values`; with `accumulate`, adding, so that repeated indices all count."""
    require_tensor("index_put", values=values)
    _put(self, tuple(indices), values, bool(accumulate))
    return self
