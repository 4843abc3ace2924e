"""Reading and writing at positions given by tensors of indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.devices import contiguous_format
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape, contiguous, copy_walks, merged_walks
from inbook.core.op import Call, Kind, Op, Patch
from inbook.core.tensor_base import TensorBase
from inbook.ops.arguments import broadcast_shapes, check_expands, check_same_dtype, integer, wrap_dim
from inbook.ops.autocasting import promoted_on_gpu
from inbook.ops.comparison import fill_value
from inbook.ops.copying import cast, filled, named
from inbook.ops.in_place import apply_in_place
from inbook.ops.views import dim_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_INDEX_DTYPES = (dtypes.int64, dtypes.int32)


class Loop(NamedTuple):
    """An indexing op as one loop nest; see kernels/cpu/index.c."""

    shape: Shape
    indexed_strides: Shape
    indices: list[tuple[dtypes.dtype, Shape]]  # the dtype and strides of each
    dims: Shape  # that the indices point into


def _advanced_loop(input: Layout, indices: Sequence[Layout], dims: Shape) -> Loop:
    """The indices broadcast together. Their shape replaces adjacent dimensions, or else goes first."""
    for index in indices:
        if index.dtype not in _INDEX_DTYPES:
            raise IndexError(
                f"indices must be int64 or int32, got {index.dtype.name}; convert them with .long()"
            )
    try:
        block = broadcast_shapes(*(index.shape for index in indices))
    except RuntimeError as error:
        raise IndexError(f"the indices' {error}") from None
    rest = [d for d in range(input.ndim) if d not in dims]
    place = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0

    def around(middle: Shape, outer: Sequence[int]) -> Shape:
        return (*(outer[d] for d in rest[:place]), *middle, *(outer[d] for d in rest[place:]))

    steering = [(index.dtype, around(index.broadcast_strides(block), [0] * input.ndim)) for index in indices]
    return Loop(around(block, input.shape), around((0,) * len(block), input.strides), steering, dims)


def _along_loop(input: Layout, index: Layout, dim: int) -> Loop:
    """The index has an entry for each element that moves, and gives its place along one dimension."""
    if index.dtype not in _INDEX_DTYPES and index.numel:
        raise RuntimeError(f"expected an int64 index, got {index.dtype.name}; convert it with .long()")
    dim = wrap_dim(dim, input.ndim)
    if max(index.ndim, 1) != max(input.ndim, 1) or any(
        index.shape[d] > input.shape[d] for d in range(input.ndim) if d != dim
    ):
        raise RuntimeError(
            f"expected an index with {input.ndim} dimensions, no larger than {input.shape} outside "
            f"dimension {dim}, got shape {index.shape}"
        )
    strides = tuple(0 if d == dim else stride for d, stride in enumerate(input.strides or (0,)))
    return Loop(index.shape, strides, [(index.dtype, index.strides)], (dim,))


def _attributes(input: Layout, loop: Loop, wraps: bool, accumulate: bool) -> list[int]:
    shape, strides = input.shape or (1,), input.strides or (0,)
    return [wraps, accumulate, *(n for d in loop.dims for n in (shape[d], strides[d]))]


def _take_call(input: Layout, loop: Loop, wraps: bool) -> Call:
    out = contiguous(input.dtype, loop.shape)
    walks = merged_walks(
        loop.shape, (input.dtype, loop.indexed_strides), *loop.indices, (out.dtype, out.strides)
    )
    return Call("take", [out], layouts=walks, attributes=_attributes(input, loop, wraps, False))


def _put_call(
    input: Layout, values: Layout, loop_over: Callable[[Layout], Loop], wraps: bool, accumulate: bool
) -> Call:
    check_same_dtype(values=values, input=input)
    out = result = input.like()
    if accumulate and input.dtype.is_floating_point and input.dtype.itemsize == 2:
        out, values = result.like(dtypes.float32), values.like(dtypes.float32)
    loop = loop_over(out)
    check_expands(values.shape, loop.shape, "values")
    indexed, flat = (out.dtype, loop.indexed_strides), (values.dtype, values.broadcast_strides(loop.shape))
    layouts = [*merged_walks(loop.shape, indexed, flat, *loop.indices, indexed), *copy_walks(input, out)]
    return Call("put", [out], [None, values], layouts, _attributes(out, loop, wraps, accumulate), [result])


def _infer_index(input: Layout, *arguments: Any) -> Call:
    *indices, dims, wraps = arguments
    return _take_call(input, _advanced_loop(input, indices, dims), wraps)


def _infer_index_put(input: Layout, values: Layout, *arguments: Any) -> Call:
    *indices, dims, wraps, accumulate = arguments
    return _put_call(input, values, lambda out: _advanced_loop(out, indices, dims), wraps, accumulate)


def _infer_scatter(input: Layout, src: Layout, index: Layout, dim: int, accumulate: bool) -> Call:
    return _put_call(input, src, lambda out: _along_loop(out, index, dim), False, accumulate)


def _zeros(like: Layout) -> Tensor:
    return filled(contiguous(like.dtype, like.shape).on(like.on_gpu), 0)


def _index_gradient(
    grad: Tensor, input_layout: Layout, indices: list[Tensor], dims: Shape, wraps: bool
) -> Tensor:
    total = _zeros(input_layout)
    return apply_in_place(INDEX_PUT, total, (total, grad, *indices), (dims, wraps, True))


def _unwritten_gradient(
    grad: Tensor, indices: list[Tensor], dims: Shape, wraps: bool, accumulate: bool
) -> Tensor:
    return (
        grad if accumulate else apply(INDEX_PUT, (grad, grad.new_zeros(()), *indices), (dims, wraps, False))
    )


INDEX = Op(
    "index", Kind.MOVEMENT, "input *indices", "dims wraps", infer=_infer_index, gradients=[_index_gradient]
)
INDEX_PUT = Op(
    "index_put",
    Kind.MOVEMENT,
    "input values *indices",
    "dims wraps accumulate",
    infer=_infer_index_put,
    gradients=[
        _unwritten_gradient,
        lambda grad, indices, dims, wraps: apply(INDEX, (grad, *indices), (dims, wraps)),
    ],
)
GATHER = Op(
    "gather",
    Kind.MOVEMENT,
    "input index",
    "dim",
    infer=lambda input, index, dim: _take_call(input, _along_loop(input, index, dim), False),
    gradients=[lambda grad, input_layout, index, dim: scatter_add_(_zeros(input_layout), dim, index, grad)],
)
SCATTER = Op(
    "scatter",
    Kind.MOVEMENT,
    "input src index",
    "dim accumulate",
    infer=_infer_scatter,
    gradients=[
        lambda grad, index, dim, accumulate: grad if accumulate else scatter(grad, dim, index, 0),
        lambda grad, index, dim: gather(grad, dim, index),
    ],
)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Return `out[i, j] = input[i, index[i, j]]` for `dim=1`, and likewise along other dimensions."""
    return apply(GATHER, (input, index), (integer("dim", dim),))


def _scatter_operands(
    input: Tensor, index: Tensor, src: Tensor | float | None, value: float | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    require_tensor("scatter", input=input, index=index)
    if (src is None) == (value is None):
        raise TypeError("scatter() takes either src or value")
    if not isinstance(src, TensorBase):
        return input, input.new_full((), fill_value("scatter", input, value if src is None else src)), index  # type: ignore[arg-type]
    if src.ndim != index.ndim or any(map(int.__lt__, src.shape, index.shape)):
        raise explained(
            RuntimeError("scatter: src must be at least as large as the index"), src=src, index=index
        )
    return input, src if src.shape == index.shape else src[tuple(map(slice, index.shape))], index


def _scattered(input: Tensor, src: Tensor, index: Tensor, dim: int, accumulate: bool) -> Tensor:
    return apply(SCATTER, (input.contiguous(), src, index), (integer("dim", dim), accumulate))


def scatter(
    input: Tensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: float | None = None
) -> Tensor:
    """Return a copy with `out[i, index[i, j]] = src[i, j]` for `dim=1`: the reverse of `gather`."""
    return _scattered(*_scatter_operands(input, index, src, value), dim, accumulate=False)


def scatter_(
    self: Tensor, dim: int, index: Tensor, src: Tensor | float | None = None, *, value: float | None = None
) -> Tensor:
    """`scatter`, in place."""
    return apply_in_place(
        SCATTER, self, _scatter_operands(self, index, src, value), (integer("dim", dim), False)
    )


@promoted_on_gpu
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Like `scatter`, but adding, so that repeated indices all count."""
    total = _scattered(*_scatter_operands(input, index, src), dim, accumulate=True)
    return named(total, "ScatterAddBackward0")


def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter_add`, in place."""
    return apply_in_place(SCATTER, self, _scatter_operands(self, index, src), (integer("dim", dim), True))


def one_dimension(function: str, input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Shape]:
    require_tensor(function, index=index)
    dims = (dim_of(function, input, dim),)
    if index.ndim > 1 or input.ndim == 0:
        error = IndexError(f"{function}: expected a 1-D index, into a tensor with dimensions")
        raise explained(error, input=input, index=index)
    return index.reshape(1) if index.ndim == 0 else index, dims


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Return the slices at the given positions along a dimension."""
    index, dims = one_dimension("index_select", input, dim, index)
    return named(apply(INDEX, (input, index), (dims, False)), "IndexSelectBackward0")


def slices_of(function: str, input: Tensor, dim: int, index: Tensor, source: Tensor) -> tuple[Tensor, Shape]:
    """`one_dimension`, for a source that must have a slice for each index."""
    require_tensor(function, source=source)
    index, dims = one_dimension(function, input, dim, index)
    wanted = tuple(len(index) if d in dims else size for d, size in enumerate(input.shape))
    if source.shape != wanted:
        raise explained(RuntimeError(f"{function}: expected a source of shape {wanted}"), source=source)
    return index, dims


def index_add_(self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`index_add`, in place."""
    index, dims = slices_of("index_add", self, dim, index, source)
    return apply_in_place(
        INDEX_PUT,
        self,
        (self, source if alpha == 1 else cast(source * alpha, source.dtype), index),
        (dims, False, True),
    )


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Return a copy with `alpha * source` added to the slices at the given positions."""
    require_tensor("index_add", input=input)
    return index_add_(input.clone(memory_format=contiguous_format), dim, index, source, alpha=alpha)


def _infer_embedding(weight: Layout, input: Layout, padding: int | None) -> Call:
    if weight.ndim != 2:
        raise RuntimeError(f"expected a weight of shape (embeddings, features), got {weight.shape}")
    if input.dtype not in _INDEX_DTYPES:
        raise RuntimeError(
            f"expected int64 or int32 indices, got {input.dtype.name}; convert them with .long()"
        )
    if padding is not None and not -weight.shape[0] <= padding < weight.shape[0]:
        raise RuntimeError(f"padding_idx {padding} is not one of the {weight.shape[0]} embeddings")
    return _infer_index(weight, input, (0,), False)


def _embedding_gradient(grad: Tensor, weight_layout: Layout, input: Tensor, padding: int | None) -> Patch:
    if padding is not None:
        grad = grad.masked_fill((input == padding % weight_layout.shape[0]).unsqueeze(-1), 0)
    return Patch(
        lambda whole: apply_in_place(INDEX_PUT, whole, (whole, grad, input), ((0,), False, True)), grad
    )


EMBEDDING = Op(
    "embedding",
    Kind.MOVEMENT,
    "weight input",
    "padding",
    infer=_infer_embedding,
    gradients=[_embedding_gradient],
)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """Return the weight's row for each index. The row at `padding_idx` gets no gradient.

    With `max_norm`, the rows that are used are first shrunk in place to at most that norm.
    """
    if scale_grad_by_freq or sparse:
        raise explained(NotImplementedError("embedding: scale_grad_by_freq and sparse are not supported"))
    padding = None if padding_idx is None else integer("padding_idx", padding_idx)
    if max_norm is not None:
        require_tensor("embedding", weight=weight)
        rows = apply(EMBEDDING, (weight.detach(), input), (padding,))
        norms = (rows.abs() ** norm_type).sum(-1, keepdim=True) ** (1 / norm_type)
        weight.detach()[input] = rows.where(norms <= max_norm, rows * (max_norm / (norms + 1e-7)))
    return apply(EMBEDDING, (weight, input), (padding,))


def _infer_nonzero(mask: Layout, count: int) -> Call:
    flags, out = contiguous(dtypes.bool, mask.shape), contiguous(dtypes.int64, (count, mask.ndim))
    return Call("nonzero", [out], [flags], [flags, out])


NONZERO = Op("nonzero", Kind.MOVEMENT, "mask", "count", infer=_infer_nonzero)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return the position of each nonzero element as a row, or with `as_tuple` a tensor per dimension."""
    require_tensor("nonzero", input=input)
    mask = cast(input.reshape(1) if as_tuple and input.ndim == 0 else input, dtypes.bool)
    positions = apply(NONZERO, (mask,), (mask.sum().item(),))
    return positions.unbind(1) if as_tuple else positions
