"""Sorting, and what is built on it. NaN counts as the largest value, and equal values keep their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, contiguous, walk
from inbook.core.op import Call, Kind, Op
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import integer, promote
from inbook.ops.comparison import eq, isnan, ne, where
from inbook.ops.copying import cast, named
from inbook.ops.creation import arange
from inbook.ops.indexing import gather, index_select, nonzero, scatter
from inbook.ops.joining import cat
from inbook.ops.reductions import argmax
from inbook.ops.results import named_result
from inbook.ops.scans import cummax, cumsum, positions_along, rows_along
from inbook.ops.views import dim_of, movedim, narrow, reshape, squeeze

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _infer_argsort(input: Layout, dim: int, kept: int, descending: bool) -> Call:
    length = input.shape[dim] if input.ndim else 1
    if not 0 <= kept <= length:
        raise RuntimeError(f"k is out of range: dimension {dim} has {length} elements, and k is {kept}")
    out = contiguous(dtypes.int64, [kept if d == dim else size for d, size in enumerate(input.shape)])
    attributes = [length, kept if input.ndim else 1, descending]
    return Call("argsort", [out], layouts=rows_along(dim, input, out), attributes=attributes)


ARGSORT = Op("sort", Kind.REDUCTION, "input", "dim kept descending", infer=_infer_argsort)


def _first_positions(
    function: str, input: Tensor, dim: int, descending: bool, kept: int | None = None
) -> Tensor:
    dim = dim_of(function, input, dim)
    if kept is None:
        kept = input.shape[dim] if input.ndim else 1
    return apply(ARGSORT, (input,), (dim, kept, bool(descending)))


def _with_values(function: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> Any:
    values = gather(input, dim, indices)
    if not keepdim:
        values, indices = squeeze(values, dim), squeeze(indices, dim)
    return named_result(function, values=named(values, f"{function.title()}Backward0"), indices=indices)


def argsort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """Return the positions that would sort a dimension. The sort is stable, asked for or not."""
    return _first_positions("argsort", input, dim, descending)


def sort(input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Any:
    """Return (values, indices), sorted along a dimension. The sort is stable, asked for or not."""
    return _with_values("sort", input, dim, _first_positions("sort", input, dim, descending))


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Return (values, indices) of the `k` largest or smallest along a dimension, always best first."""
    return _with_values("topk", input, dim, _first_positions("topk", input, dim, largest, integer("k", k)))


def _length(function: str, input: Tensor, dim: int) -> int:
    dim = dim_of(function, input, dim)
    if 0 in input.shape[dim : dim + 1]:
        raise explained(
            IndexError(f"{function}: there is nothing to choose from in dimension {dim}"), input=input
        )
    return input.shape[dim] if input.ndim else 1


def _position_of_rank(function: str, input: Tensor, dim: int, rank: int) -> Tensor:
    smallest = _first_positions(function, input, dim, False, rank)
    return narrow(smallest, dim, rank - 1, 1).contiguous() if input.ndim else smallest


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """Return (values, indices) of the `k`th smallest along a dimension, counting from 1."""
    if not 1 <= integer("k", k) <= (length := _length("kthvalue", input, dim)):
        raise explained(RuntimeError(f"kthvalue: k must be from 1 to {length}, got {k}"), input=input)
    return _with_values("kthvalue", input, dim, _position_of_rank("kthvalue", input, dim, int(k)), keepdim)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """Return (values, indices) of the commonest along a dimension: of equally common ones, the smallest."""
    _length("mode", input, dim)
    dim = dim_of("mode", input, dim)
    ordered, order = sort(input.detach(), dim)
    places = positions_along(input, dim)
    before = gather(ordered, dim, (places - 1).clamp(min=0).expand(input.shape))
    run_starts = cummax(where(ne(ordered, before), places, 0), dim).values
    return _with_values(
        "mode", input, dim, gather(order, dim, argmax(places - run_starts, dim, True)), keepdim
    )


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return the middle element, or the lower of two; along a dimension, (values, indices)."""
    if dim is not None:
        middle = _position_of_rank("median", input, dim, (_length("median", input, dim) + 1) // 2)
        nans = isnan(input)
        position = where(nans.any(dim, keepdim=True), argmax(nans, dim, keepdim=True), middle)
        result = _with_values("median", input, dim, position, keepdim)
        named(result.values, "MedianBackward1")
        return result
    require_tensor("median", input=input)
    if not input.numel():
        return input.mean()
    flat = reshape(input, -1)
    middle = median(flat.detach(), 0).values
    return named(flat[eq(flat, middle) | isnan(flat)].amax(), "MedianBackward0")  # ties share the gradient


def _distinct(
    function: str, input: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    require_tensor(function, input=input)
    items = reshape(input.detach(), -1) if dim is None else input.detach()
    along = dim_of(function, items, dim or 0)
    count = items.size(along)
    rows = reshape(movedim(items, along, 0), count, items.numel() // max(count, 1))
    order = arange(count, device=input.device)
    for column in reversed(rows.unbind(1) if sorts and count else ()):  # the one that matters most goes last
        order = order[argsort(column[order])]
    rows = rows[order]
    is_new = cat([order.new_ones(min(count, 1), dtype=dtypes.bool), ne(rows[1:], rows[:-1]).any(1).bool()])
    starts = nonzero(is_new)[:, 0]
    results = [index_select(items, along, order[starts])]
    if return_inverse:
        inverse = scatter(order, 0, order, cumsum(is_new, 0) - 1)
        results.append(reshape(inverse, input.shape) if dim is None else inverse)
    if return_counts:
        results.append(cat([starts, starts.new_full((1,), count)])[1:] - starts)
    return tuple(results) if len(results) > 1 else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct elements, or slices along `dim`, always sorted.

    `return_inverse` adds each element's place among them, and `return_counts` how often each occurs.
    """
    return _distinct("unique", input, dim, True, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but merging only neighbours that are equal."""
    return _distinct("unique_consecutive", input, dim, False, return_inverse, return_counts)


def _infer_searchsorted(sequence: Layout, values: Layout, right: bool) -> Call:
    if sequence.ndim != 1 and not (
        sequence.ndim and values.ndim and sequence.shape[:-1] == values.shape[:-1]
    ):
        raise RuntimeError(
            f"expected a 1-D sequence, or one that matches the values in all but the last dimension, "
            f"got shapes {sequence.shape} and {values.shape}"
        )
    working = dtypes.working_dtype(sequence.dtype)
    staged = [contiguous(working, layout.shape) for layout in (sequence, values)]
    per_row = values.numel if sequence.ndim == 1 else values.shape[-1]
    out = contiguous(dtypes.int64, values.shape)
    return Call("searchsorted", [out], staged, [walk(staged[1])], [sequence.shape[-1], per_row, right])


SEARCHSORTED = Op("searchsorted", Kind.REDUCTION, "sorted_sequence input", "right", infer=_infer_searchsorted)


def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Return where each value would go in a sorted last dimension: before its equals, or with `right` after.

    `sorter` holds the positions that sort the sequence, if it is not sorted already.
    """
    require_tensor("searchsorted", sorted_sequence=sorted_sequence)
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side must be 'left' or 'right' and agree with right, got {side!r}")
    if sorter is not None:
        require_tensor("searchsorted", sorter=sorter)
        if sorter.shape != sorted_sequence.shape:
            raise explained(
                RuntimeError("searchsorted: the sorter must have the sequence's shape"), sorter=sorter
            )
        sorted_sequence = gather(sorted_sequence, -1, sorter)
    values = input if is_a_tensor(input) else sorted_sequence.new_zeros(()).add(input)
    common = promote((sorted_sequence._array.layout, values._array.layout))
    operands = cast(sorted_sequence, common), cast(values, common)
    places = apply(SEARCHSORTED, operands, (bool(right) or side == "right",))
    return cast(places, dtypes.int32) if out_int32 else places


def bucketize(
    input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Return the bucket of each element, between sorted 1-D boundaries."""
    require_tensor("bucketize", boundaries=boundaries)
    if boundaries.ndim != 1:
        raise explained(RuntimeError("bucketize: the boundaries must be 1-D"), boundaries=boundaries)
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def isin(
    elements: Tensor | float,
    test_elements: Tensor | float,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Return where the elements are among the test elements. It is as quick with or without repeats."""
    if is_a_tensor(test_elements) and test_elements.numel():
        candidates = sort(reshape(test_elements.detach(), -1)).values
        places = searchsorted(candidates[~isnan(candidates)], elements).clamp(max=len(candidates) - 1)
        found = eq(reshape(candidates[reshape(places, -1)], places.shape), elements)
    elif is_a_tensor(test_elements):
        found = eq(elements, test_elements.new_zeros(())) & False
    else:
        found = eq(elements, test_elements)
    return (~found if invert else found).contiguous()
