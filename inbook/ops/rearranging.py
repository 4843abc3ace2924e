"""Reversing, rolling, repeating and windowing."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.devices import contiguous_format
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import MAX_RANK, Layout, Size, strided
from inbook.core.op import Kind, Op, View
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import broadcast_shapes, integer, integers, spread, wrap_dim, wrap_dims
from inbook.ops.copying import clone, named
from inbook.ops.creation import arange
from inbook.ops.indexing import index_add_, index_select
from inbook.ops.joining import cat, stack
from inbook.ops.views import dim_of, expand, flatten, movedim, narrow, repeat, reshape, shape_of, unsqueeze

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_PIECES = 1 << 24


def flip(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """Return a copy with some dimensions reversed."""
    shape, flipped = shape_of("flip", input), input
    for dim in wrap_dims(spread("dims", order if dims is None else (dims, *order)), len(shape)):
        if shape:
            flipped = index_select(flipped, dim, arange(shape[dim] - 1, -1, -1, device=input.device))
    return named(
        clone(input, memory_format=contiguous_format) if flipped is input else flipped, "FlipBackward0"
    )


def fliplr(input: Tensor) -> Tensor:
    """Return a copy with the columns in reverse order."""
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """Return a copy with the rows in reverse order."""
    return flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Return a copy turned by `k` right angles, from the first of two dimensions towards the second."""
    plane = wrap_dims(integers("dims", dims), len(shape_of("rot90", input)))
    if len(plane) != 2:
        raise RuntimeError(f"rot90: expected two dimensions, got {dims}")
    turns = integer("k", k) % 4
    flipped = flip(input, ((), plane[1], plane, plane[0])[turns])
    return named(flipped.transpose(*plane) if turns % 2 else flipped, "Rot90Backward0")


def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Return the elements moved on by `shifts`, wrapping round: along `dims`, or as if flattened."""
    shape, steps = shape_of("roll", input), integers("shifts", shifts)
    chosen = () if dims is None else integers("dims", dims)
    if len(steps) != max(len(chosen), 1):
        raise RuntimeError(f"roll: expected a shift for each dimension, got shifts {shifts} and dims {dims}")
    rolled = input if chosen else reshape(input, -1)
    for step, dim in zip(steps, chosen or (0,), strict=True):
        size = rolled.size(dim)
        step %= max(size, 1)
        rolled = cat([narrow(rolled, dim, size - step, step), narrow(rolled, dim, 0, size - step)], dim)
    return named(rolled if chosen else reshape(rolled, shape), "RollBackward0")


def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    """Like `repeat`, but leading dimensions that have no count stay as they are."""
    repeats = spread("dims", counts if dims is None else (dims, *counts))
    return repeat(input, (1,) * (len(shape_of("tile", input)) - len(repeats)) + repeats)


def _repeated_positions(counts: Tensor) -> Tensor:
    """Each position, as many times as its count says."""
    if counts.ndim != 1 or counts.dtype not in (dtypes.int64, dtypes.int32) or (counts < 0).any():
        message = "repeat_interleave: the repeats must be a 1-D tensor of integers, none of them negative"
        raise explained(RuntimeError(message), repeats=counts)
    total = int(counts.sum())
    run_ends = index_add_(counts.new_zeros(total + 1), 0, counts.cumsum(0), counts.new_ones(counts.shape))
    return run_ends[:total].cumsum(0, dtype=counts.dtype)


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Return each element, or each slice along `dim`, several times in a row.

    `repeats` is one count, or one for each. Given only a tensor of counts, repeat 0, 1, 2 and so on.
    """
    require_tensor("repeat_interleave", input=input)
    if dim is None and repeats is not None:
        input = flatten(input)
    dim = dim_of("repeat_interleave", input, dim or 0)
    if repeats is None:
        result = _repeated_positions(input)
    elif is_a_tensor(repeats) and repeats.numel() != 1:
        if repeats.shape != (input.size(dim),):
            error = RuntimeError(f"repeat_interleave: expected a count for each position in dimension {dim}")
            raise explained(error, input=input, repeats=repeats)
        result = index_select(input, dim, _repeated_positions(repeats))
    elif (count := integer("repeats", repeats)) < 0:
        raise RuntimeError(f"repeat_interleave: the repeats can't be negative, got {count}")
    else:
        stretched = expand(unsqueeze(input, dim + 1), *input.shape[: dim + 1], count, *input.shape[dim + 1 :])
        result = flatten(clone(stretched, memory_format=contiguous_format), dim, dim + 1)
    if output_size is not None and output_size != result.shape[dim]:
        raise RuntimeError(
            f"repeat_interleave: output_size is {output_size}, but the repeats give {result.shape[dim]}"
        )
    return result


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return the elements where the mask is true, as a 1-D tensor."""
    require_tensor("masked_select", input=input, mask=mask)
    if mask.dtype is not dtypes.bool:
        raise explained(RuntimeError("masked_select: expected a boolean mask"), mask=mask)
    shape = broadcast_shapes(tuple(input.shape), tuple(mask.shape), (1,))
    return named(expand(input, shape)[expand(mask, shape)], "MaskedSelectBackward0")


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Return each 1-D tensor stretched along the others' dimensions. "xy" swaps the first two."""
    axes = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    if not axes or any(
        len(shape_of("meshgrid", axis)) > 1 or axis.dtype is not axes[0].dtype for axis in axes
    ):
        error = RuntimeError("meshgrid: expected one or more 1-D tensors, of one dtype")
        raise explained(error, **{f"tensors[{place}]": axis for place, axis in enumerate(axes)})
    dims = list(range(len(axes)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [axes[dim].numel() for dim in dims]
    return tuple(
        expand(reshape(axis, [size if d == dim else 1 for d, size in enumerate(shape)]), shape)
        for axis, dim in zip(axes, dims, strict=True)
    )


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Return views of the tensors, all stretched to one shape."""
    shape = common_shape(*(shape_of("broadcast_tensors", tensor) for tensor in tensors))
    return tuple(expand(tensor, shape) for tensor in tensors)


def common_shape(*shapes: int | Sequence[int]) -> Size:
    """Return the shape that tensors of these shapes would broadcast to."""
    return Size(broadcast_shapes((), *(integers("shape", shape) for shape in shapes)))


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Return a row for each way of choosing one element from each 1-D tensor."""
    columns = [reshape(grid, -1) for grid in meshgrid(*tensors)]
    return columns[0] if len(columns) == 1 else stack(columns, 1)


def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Return views of so many nearly equal pieces, or of the pieces between the positions listed."""
    dim = dim_of("tensor_split", input, dim)
    if isinstance(indices_or_sections, list | tuple) or getattr(indices_or_sections, "ndim", 0) > 0:
        cuts = integers("indices", indices_or_sections)
    elif 0 < (count := integer("sections", indices_or_sections)) <= MOST_PIECES:
        each, longer = divmod(input.size(dim), count)
        cuts = tuple(piece * each + min(piece, longer) for piece in range(1, count))
    else:
        raise RuntimeError(f"tensor_split: expected from 1 to {MOST_PIECES:,} sections, got {count}")
    return tuple(
        input[(slice(None),) * dim + (slice(*ends),)] for ends in itertools.pairwise((0, *cuts, None))
    )


def _infer_unfold(input: Layout, dim: int, size: int, step: int) -> View:
    dim = wrap_dim(dim, input.ndim)
    shape, strides = list(input.shape), list(input.strides)
    length, stride = (shape[dim], strides[dim]) if shape else (1, 1)
    if not (0 <= size <= length and step > 0):
        raise RuntimeError(f"expected a size from 0 to {length} and a positive step, got {size} and {step}")
    if shape:
        shape[dim], strides[dim] = (length - size) // step + 1, stride * min(step, length + 1)
    return View(strided(input.dtype, (*shape, size), (*strides, stride)))


def _unfold_gradient(grad: Tensor, input_layout: Layout, dim: int, size: int, step: int) -> Tensor:
    if not input_layout.ndim:
        return grad.sum()
    dim %= input_layout.ndim
    sources = flatten(unfold(arange(input_layout.shape[dim], device=grad.device), 0, size, step))
    windows = flatten(movedim(grad, -1, dim + 1), dim, dim + 1)
    return index_add_(grad.new_zeros(input_layout.shape), dim, sources, windows)


UNFOLD = Op("unfold", Kind.VIEW, "input", "dim size step", infer=_infer_unfold, gradients=[_unfold_gradient])


def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Return a view of the windows along a dimension, `step` apart. A new last dimension runs along each."""
    return apply(
        UNFOLD, (self,), (integer("dimension", dimension), integer("size", size), integer("step", step))
    )


def _even_split(function: str, input: Tensor, pieces: Any, dim: int) -> tuple[Tensor, ...]:
    if len(shape_of(function, input)) <= dim or (
        isinstance(pieces, int) and input.shape[dim] % max(pieces, 1)
    ):
        raise explained(
            RuntimeError(f"{function}: dimension {dim} can't be cut into {pieces} equal pieces"), input=input
        )
    return tensor_split(input, pieces, dim)


def hsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` between columns, or along a 1-D tensor. A number of pieces must divide evenly."""
    return _even_split("hsplit", input, indices_or_sections, int(len(shape_of("hsplit", input)) > 1))


def vsplit(input: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`tensor_split` between rows. A number of pieces must divide evenly."""
    return _even_split("vsplit", input, indices_or_sections, 0)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Return a row for each way of choosing `r` elements of a 1-D tensor, as `itertools` orders them."""
    if len(shape_of("combinations", input)) != 1 or not 0 < integer("r", r) <= MAX_RANK:
        raise explained(
            RuntimeError(f"combinations: expected a 1-D tensor, and r from 1 to {MAX_RANK}; got {r}"),
            input=input,
        )
    positions = arange(len(input), device=input.device)
    chosen = positions[:, None]
    for _ in range(r - 1):
        rows, following = (positions >= chosen[:, -1:] + (not with_replacement)).nonzero(as_tuple=True)
        chosen = cat([chosen[rows], following[:, None]], 1)
    return named(input[chosen], "StackBackward0")
