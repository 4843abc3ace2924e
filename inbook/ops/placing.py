"""More ways to read and write at chosen places, put together from those of indexing.py."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.devices import contiguous_format
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import broadcast_shapes, integers
from inbook.ops.autocasting import Precision, autocasts, promoted_on_gpu
from inbook.ops.comparison import WHERE, fill_value, where
from inbook.ops.copying import cast, clone, named
from inbook.ops.creation import ones_like, zeros_like
from inbook.ops.elementwise import Operand
from inbook.ops.indexing import INDEX_PUT, gather, nonzero, one_dimension, scatter, scatter_add, slices_of
from inbook.ops.scans import positions_along
from inbook.ops.subscripts import index_put_
from inbook.ops.views import dim_of, expand, reshape

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def where_or_positions(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """Return `input` where the condition holds, and `other` elsewhere.

    Given only a condition, return where it holds: a tensor of positions for each dimension.
    """
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    return apply(WHERE, (condition, input, other))


def argwhere(input: Tensor) -> Tensor:
    """Return the position of each nonzero element, as a row."""
    positions: Tensor = nonzero(input)
    return positions


def _check_integers(function: str, index: Tensor) -> None:
    if index.dtype is not dtypes.int64:
        raise explained(
            RuntimeError(f"{function}: expected int64 indices; convert them with .long()"), index=index
        )


def take(input: Tensor, index: Tensor) -> Tensor:
    """Return the elements at some positions of the flattened tensor, in the index's shape."""
    require_tensor("take", input=input, index=index)
    _check_integers("take", index)
    return named(reshape(reshape(input, -1)[reshape(index, -1)], index.shape), "TakeBackward0")


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast: for the positions that `argsort` or `argmax` gave."""
    require_tensor("take_along_dim", input=input, indices=indices)
    _check_integers("take_along_dim", indices)
    if dim is None:
        input, indices = reshape(input, -1), reshape(indices, -1)
    if input.ndim != indices.ndim or not input.ndim:
        error = RuntimeError("take_along_dim: expected as many dimensions in the indices as in the input")
        raise explained(error, input=input, indices=indices)
    dim = dim_of("take_along_dim", input, dim or 0)
    shape = list(broadcast_shapes(*((*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices))))
    shape[dim] = -1
    return gather(
        expand(input, shape), dim, expand(where(indices < 0, indices + input.shape[dim], indices), shape)
    )


def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """Return a copy with one value in the slices at the given positions."""
    index, dims = one_dimension("index_fill", input, dim, index)
    value = fill_value("index_fill", input, value)
    # Through a mask, so that the value's gradient counts a repeated position once.
    chosen = index_put_(input.new_zeros(input.shape[dims[0]], dtype=dtypes.bool), [index], index.new_ones(()))
    filled = where(reshape(chosen, (-1,) + (1,) * (input.ndim - 1 - dims[0])), value, input)
    return named(filled, "IndexFillBackward0")


@autocasts(cpu=Precision.WIDEST)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Return a copy with the slices at the given positions replaced by those of `source`."""
    index, dims = slices_of("index_copy", input, dim, index, source)
    return named(
        apply(INDEX_PUT, (input.contiguous(), source, index), (dims, False, False)), "IndexCopyBackward0"
    )


@promoted_on_gpu
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """Return a copy with `copy[indices] = values`; with `accumulate`, adding."""
    return index_put_(clone(input), indices, values, accumulate)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Return a copy in which the places where the mask is true take the elements of `source`, in order."""
    require_tensor("masked_scatter", input=input, mask=mask, source=source)
    if mask.dtype is not dtypes.bool or source.dtype is not input.dtype:
        error = RuntimeError("masked_scatter: expected a boolean mask, and a source of the input's dtype")
        raise explained(error, input=input, mask=mask, source=source)
    shape = broadcast_shapes(tuple(input.shape), tuple(mask.shape))
    mask = expand(mask, shape)
    if (count := int(mask.sum())) > source.numel():
        raise explained(RuntimeError(f"masked_scatter: the mask needs {count} elements"), source=source)
    result = clone(expand(input, shape), memory_format=contiguous_format)
    return named(index_put_(result, [mask], reshape(source, -1)[:count]), "MaskedScatterBackward0")


def _scattered_extremes(input: Tensor, dim: int, index: Tensor, src: Tensor, largest: bool) -> Tensor:
    """The input, with the most extreme of the values that are sent to a place written there."""
    # Of several writes to one place the last stays, so they are made in order of size.
    # Not by a descending sort, which would put NaN first.
    order = (src if largest else -src if src.is_floating_point() else ~src).argsort(dim)
    return scatter(input, dim, gather(index, dim, order), gather(src, dim, order))


def _scattered_products(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """For each place, the product of the values that are sent to it, and 0 where none are."""
    if not index.ndim:
        return scatter(zeros_like(input), dim, index, src)
    index, order = index.sort(dim)
    products, length, gap = gather(src, dim, order), index.shape[dim], 1
    positions = positions_along(index, dim)
    while gap < length:  # each round, a running product reaches twice as far back among equal indices
        continues = (index.roll(gap, dim) == index) & (positions >= gap)
        products, gap = products * where(continues, products.roll(gap, dim), ones_like(products)), gap * 2
    is_last = (index.roll(-1, dim) != index) | (positions == length - 1)
    return scatter_add(zeros_like(input), dim, index, products.masked_fill(~is_last, 0))


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter`, but the values for one place are combined by "sum", "prod", "mean", "amax" or "amin".

    With `include_self`, the input's own element counts as one of them.
    """
    require_tensor("scatter_reduce", input=input, index=index, src=src)
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise RuntimeError(
            f"scatter_reduce: reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', got {reduce!r}"
        )
    if reduce == "mean" and input.dtype is dtypes.bool:
        raise explained(RuntimeError("scatter_reduce: booleans have no mean"), input=input)
    none = zeros_like(input, dtype=dtypes.int64)
    counts = scatter_add(none, dim, index, ones_like(src, dtype=dtypes.int64))
    src = src[tuple(map(slice, index.shape))]
    keeps_own = (counts == 0) | include_self
    if reduce == "prod":
        products = _scattered_products(input, dim, index, src).masked_fill(counts == 0, 1)
        return named(input.masked_fill(~keeps_own, 1) * products, "ScatterReduceBackward0")
    if reduce in ("sum", "mean"):
        result = scatter_add(input.masked_fill(~keeps_own, 0), dim, index, src)
        if reduce == "mean":
            result = result.div(
                counts + keeps_own, rounding_mode=None if input.is_floating_point() else "floor"
            )
        return named(cast(result, input.dtype), "ScatterReduceBackward0")
    own, sent = input.detach(), src.detach()
    result = _scattered_extremes(own, dim, index, sent, largest=reduce == "amax")
    if include_self:
        result = result.maximum(own) if reduce == "amax" else result.minimum(own)
    if not (input.requires_grad or src.requires_grad):
        return result
    # The values that tie for a place share its gradient, as in `amax`. Their mean has just that gradient.
    own_wins, wins = keeps_own & (own == result), sent == gather(result, dim, index)
    ties = scatter_add(own_wins.long(), dim, index, wins.long()).clamp(min=1)
    zeros = scatter_add(_zeros_with_gradient(input, own_wins), dim, index, _zeros_with_gradient(src, wins))
    return named(result + zeros / ties, "ScatterReduceBackward0")


def _zeros_with_gradient(values: Tensor, chosen: Tensor) -> Tensor:
    finite = where(chosen & values.isfinite(), values, 0)
    return finite - finite.detach()


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Turn positions in a flattened tensor, such as `argmax` gives, into an index for each dimension."""
    require_tensor("unravel_index", indices=indices)
    sizes = integers("shape", shape)
    if indices.is_floating_point() or indices.dtype is dtypes.bool or min(sizes, default=1) <= 0:
        raise explained(
            ValueError(f"unravel_index: expected integers, and positive sizes; got {sizes}"), indices=indices
        )
    return tuple(indices.long() // math.prod(sizes[d + 1 :]) % size for d, size in enumerate(sizes))
