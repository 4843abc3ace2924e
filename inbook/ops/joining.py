"""Concatenation and stacking."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.clash import with_clash
from inbook.core.errors import explained, not_a_tensor
from inbook.core.layout import Layout, Walk, channels_last, contiguous, strided, walk
from inbook.core.mends import joining_clash
from inbook.core.op import Call, Kind, Op
from inbook.core.tensor_base import TensorBase
from inbook.ops.arguments import integer, shapes_of, wrap_dim
from inbook.ops.copying import named
from inbook.ops.views import reshape, shape_of, split, unsqueeze

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _is_placeholder(layout: Layout) -> bool:
    return layout.shape == (0,)  # `tensor([])` joins anything, so that a loop can start from it


def _sizes_along(parts: Sequence[Layout], dim: int) -> list[int]:
    return [0 if _is_placeholder(part) else part.shape[dim] for part in parts]


def _part_walks(part: Layout, out: Layout) -> list[Walk]:
    if not part.numel:
        return [walk(part), walk(part)]
    return [walk(each, order=out.order) for each in (part, strided(out.dtype, part.shape, out.strides))]


def _infer_cat(*arguments: Any) -> Call:
    *parts, dim = arguments
    first = next((part for part in parts if not _is_placeholder(part)), parts[0])
    if first.ndim == 0:
        raise RuntimeError("0-d tensors have no dimension to join along; use stack")
    given_dim, dim = dim, wrap_dim(dim, first.ndim)
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    for place, part in enumerate(parts):
        fits = part.ndim == first.ndim and (part.shape[:dim], part.shape[dim + 1 :]) == (before, after)
        if not fits and not _is_placeholder(part):
            message = (
                f"sizes must match except in dimension {dim}: expected a shape like {first.shape}, "
                f"got {part.shape} for tensor {place}"
            )
            shapes = {f"tensors[{at}]": x.shape for at, x in enumerate(parts) if not _is_placeholder(x)}
            raise with_clash(RuntimeError(message), joining_clash(shapes, f"tensors[{place}]", given_dim))
    sizes, distinct = _sizes_along(parts, dim), set(parts)
    dtype = functools.reduce(dtypes.promote_types, {part.dtype for part in distinct})
    out = contiguous(dtype, (*before, sum(sizes), *after))
    if all(part.order == [0, 2, 3, 1] for part in distinct):
        out = channels_last(dtype, out.shape, hidden=any(part.hidden for part in distinct))
    pairs = {part: _part_walks(part, out) for part in distinct}
    walks, starts, start = [], [], 0
    for part, size in zip(parts, sizes, strict=True):
        walks += pairs[part]
        starts.append(start * out.strides[dim] if part.numel else 0)
        start += size
    return Call("copy", [out], layouts=walks, attributes=starts)


def _cat_gradients(grad: Tensor, tensors_layout: Sequence[Layout], dim: int) -> list[Tensor]:
    pieces = zip(split(grad, _sizes_along(tensors_layout, dim), dim), tensors_layout, strict=True)
    return [reshape(piece, 0) if _is_placeholder(part) else piece for piece, part in pieces]


CAT = Op("cat", Kind.MOVEMENT, "*tensors", "dim", infer=_infer_cat, joint_gradient=_cat_gradients)


def _check_list(function: str, tensors: Any) -> None:
    if not isinstance(tensors, tuple | list):
        raise not_a_tensor(function, "tensors", tensors, "a list or tuple of Tensors")
    if not tensors:
        kind = ValueError if function == "cat" else RuntimeError  # as in PyTorch
        raise explained(kind(f"{function}: expected at least one tensor, got an empty list"))


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they already have."""
    _check_list("cat", tensors)
    return apply(CAT, tensors, (integer("dim", dim),))


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    _check_list("stack", tensors)
    for place, tensor in enumerate(tensors):
        if not isinstance(tensor, TensorBase):
            raise not_a_tensor("stack", f"tensors[{place}]", tensor)
        if tensor._array.layout.shape != tensors[0]._array.layout.shape:
            operands = {f"tensors[{at}]": each for at, each in enumerate(tensors)}
            clash = joining_clash(shapes_of(operands), f"tensors[{place}]", None)
            raise explained(
                RuntimeError("stack: expected each tensor to be of equal size"), clash, **operands
            )
    shape = tensors[0]._array.layout.shape
    dim = wrap_dim(integer("dim", dim), len(shape) + 1)
    if dim == len(shape):
        return named(cat([unsqueeze(tensor, dim) for tensor in tensors], dim), "StackBackward0")
    # Joining, then splitting the joined dimension, saves making a view of each tensor.
    return named(reshape(cat(tensors, dim), *shape[:dim], len(tensors), *shape[dim:]), "StackBackward0")


def _at_least(function: str, tensors: Sequence[Tensor], ndim: int) -> list[Tensor]:
    _check_list(function, tensors)
    widened = []
    for tensor in tensors:
        shape = (1,) * (min(ndim, 2) - len(shape_of(function, tensor))) + tuple(tensor.shape)
        shape += (1,) * (ndim - len(shape))
        widened.append(tensor if len(shape) == tensor.ndim else reshape(tensor, shape))
    return widened


def _one_or_several(function: str, tensors: tuple[Any, ...], ndim: int) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], list | tuple):
        return tuple(_at_least(function, tensors[0], ndim))
    widened = _at_least(function, tensors, ndim)
    return widened[0] if len(widened) == 1 else tuple(widened)


def atleast_1d(*tensors: Any) -> Any:
    """Return each tensor with at least one dimension."""
    return _one_or_several("atleast_1d", tensors, 1)


def atleast_2d(*tensors: Any) -> Any:
    """Return each tensor with at least two dimensions. A vector becomes a row."""
    return _one_or_several("atleast_2d", tensors, 2)


def atleast_3d(*tensors: Any) -> Any:
    """Return each tensor with at least three dimensions. A matrix gains a last one."""
    return _one_or_several("atleast_3d", tensors, 3)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices side by side, or vectors end to end."""
    parts = _at_least("hstack", tensors, 1)
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices one above another. A vector is a row."""
    return cat(_at_least("vstack", tensors, 2), 0)


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along the third dimension, as an image's channels are."""
    return cat(_at_least("dstack", tensors, 3), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join matrices side by side. A vector is a column."""
    parts = _at_least("column_stack", tensors, 1)
    return cat([unsqueeze(part, 1) if part.ndim == 1 else part for part in parts], 1)
