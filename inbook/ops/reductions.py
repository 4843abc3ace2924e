"""Sums, means, extremes and what is built from them."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.dtypes import as_dtype, dtype
from inbook.core.errors import explained, is_pytorchs, not_a_tensor, require_tensor
from inbook.core.layout import Layout, Shape, contiguous, walk
from inbook.core.op import Call, Kind, Op, Rule
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import check_floating, integer, integers, wrap_dims
from inbook.ops.autocasting import in_float32, in_float32_on_gpu
from inbook.ops.comparison import eq, isnan, maximum, minimum, where
from inbook.ops.copying import cast, named
from inbook.ops.indexing import gather
from inbook.ops.results import named_result
from inbook.ops.views import expand, reshape, unsqueeze

if TYPE_CHECKING:
    from inbook._tensor import Tensor

Dims: TypeAlias = int | Sequence[int] | None


def _reduced(input: Layout, dims: Shape) -> Shape:
    """The dimensions to reduce; an empty tuple means all of them."""
    wrapped = wrap_dims(dims, input.ndim)
    return wrapped if wrapped and input.ndim else tuple(range(input.ndim))


def _result_shape(input: Layout, dims: Shape, keepdim: bool) -> Shape:
    dims = _reduced(input, dims)
    return tuple(1 if d in dims else size for d, size in enumerate(input.shape) if keepdim or d not in dims)


def _count(input: Layout, dims: Shape) -> int:
    return math.prod(input.shape[d] for d in _reduced(input, dims)) if dims else input.numel


def _check_not_empty(input: Layout, dims: Shape) -> None:
    if _count(input, dims) == 0:
        raise (IndexError if dims else RuntimeError)(
            f"there is nothing to choose from in shape {input.shape}"
        )


def _infer(kernel: str, input: Layout, dims: Shape, keepdim: bool) -> Call:
    if kernel == "mean":
        check_floating("input", input)
    if kernel in ("amax", "amin"):
        _check_not_empty(input, dims)
    widens = kernel in ("sum", "prod") and not input.dtype.is_floating_point
    out = contiguous(dtypes.int64 if widens else input.dtype, _result_shape(input, dims, keepdim))
    # The kept dimensions that are fastest in memory go innermost, to be reduced side by side.
    reduced, order = _reduced(input, dims), input.order
    last = builtins.max(
        (i for i, d in enumerate(order) if d in reduced and input.shape[d] != 1), default=len(order)
    )
    outer, inner = ([d for d in part if d not in reduced] for part in (order[:last], order[last:]))
    middle = [d for d in order if d in reduced]
    kept = contiguous(out.dtype, _result_shape(input, dims, True))
    walks = [walk(input, order=outer + middle + inner), walk(kept, order=outer + inner)]
    sizes = [math.prod(input.shape[d] for d in part) for part in (outer, middle, inner)]
    return Call(kernel, [out], layouts=walks, attributes=sizes)


def _reduction(name: str, gradient: Rule) -> Op:
    return Op(
        name,
        Kind.REDUCTION,
        "input",
        "dims keepdim",
        infer=functools.partial(_infer, name),
        gradients=[gradient],
    )


def _kept(reduced: Tensor, input: Layout, dims: Shape) -> Tensor:
    """A reduction's result or gradient, shaped to broadcast against its input."""
    return reshape(reduced, _result_shape(input, dims, True)) if dims else reduced


def _sum_gradient(grad: Tensor, input_layout: Layout, dims: Shape) -> Tensor:
    return expand(_kept(grad, input_layout, dims), input_layout.shape)


def _mean_gradient(grad: Tensor, input_layout: Layout, dims: Shape) -> Tensor:
    return _sum_gradient(grad, input_layout, dims) / _count(input_layout, dims)


def _prod_gradient(grad: Tensor, input: Tensor, input_layout: Layout, dims: Shape) -> Tensor:
    # The product of the others. Zeros are set aside, since they can't be divided out.
    is_zero = eq(input, 0)
    nonzero, zeros = where(is_zero, 1, input), where(is_zero, input, 0)
    other_zeros = sum(is_zero, dims, keepdim=True) - cast(is_zero, dtypes.int64)
    lone_zero = sum(zeros, dims, keepdim=True) - zeros  # worth 0, but it carries the second derivative
    factor = where(eq(other_zeros, 0), 1, where(eq(other_zeros, 1), lone_zero, 0))
    return _kept(grad, input_layout, dims) * factor * apply(PROD, (nonzero,), (dims, True)) / nonzero


def _extreme_gradient(grad: Tensor, input: Tensor, input_layout: Layout, out: Tensor, dims: Shape) -> Tensor:
    winners = eq(input, _kept(out, input_layout, dims)) | isnan(input)
    return _kept(grad, input_layout, dims) / sum(winners, dims, keepdim=True) * winners


SUM = _reduction("sum", _sum_gradient)
MEAN = _reduction("mean", _mean_gradient)
PROD = _reduction("prod", _prod_gradient)
AMAX = _reduction("amax", _extreme_gradient)
AMIN = _reduction("amin", _extreme_gradient)


def _reduce(op: Op, input: Tensor, dim: Dims, keepdim: bool, dtype: dtype | None = None) -> Tensor:
    if type(keepdim) is not bool:
        mend = "several dimensions go in one tuple, as in sum((0, 1))"
        raise explained(TypeError(f"keepdim must be True or False, got {keepdim!r}; {mend}"), input=input)
    if dtype is not None:
        require_tensor(op.name, input=input)
        return cast(_reduce(op, cast(input, as_dtype(dtype)), dim, keepdim), as_dtype(dtype))
    if dim is None:
        return apply(op, (input,), ((), keepdim))
    result = apply(op, (input,), (integers("dim", dim), keepdim))
    return result if result._edge is None or op in (AMAX, AMIN) else named(result, op.printed[:-1] + "1")


@in_float32_on_gpu
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """Return the sum of all the elements, or along some dimensions. Integers and booleans give int64."""
    return _reduce(SUM, input, dim, keepdim, dtype)


def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """Return the mean of all the elements, or along some dimensions."""
    return _reduce(MEAN, input, dim, keepdim, dtype)


@in_float32
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: dtype | None = None
) -> Tensor:
    """Return the product of all the elements, or along a dimension."""
    return _reduce(PROD, input, dim, keepdim, dtype)


def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Return the largest values along some dimensions. Ties share the gradient."""
    return _reduce(AMAX, input, dim, keepdim)


def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """Return the smallest values along some dimensions. Ties share the gradient."""
    return _reduce(AMIN, input, dim, keepdim)


def _truth(function: str, op: Op, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    require_tensor(function, input=input)
    flags = cast(input, dtypes.bool)
    # Unlike the other reductions, these read an empty list of dimensions as none, not all.
    reduces = not isinstance(dim, tuple | list) or dim
    holds = (_reduce(op, flags, dim, keepdim) if reduces else flags.contiguous()) > 0
    return cast(holds, dtypes.uint8) if input.dtype is dtypes.uint8 else holds


def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether any element is nonzero, overall or along some dimensions."""
    return _truth("any", SUM, input, dim, keepdim)


def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Return whether every element is nonzero, overall or along some dimensions."""
    return _truth("all", PROD, input, dim, keepdim)


def _infer_search(kernel: str, input: Layout, dims: Shape, keepdim: bool) -> Call:
    _check_not_empty(input, dims)
    reduced, out = _reduced(input, dims), contiguous(dtypes.int64, _result_shape(input, dims, keepdim))
    rows = walk(input, order=sorted(range(input.ndim), key=lambda d: d in reduced))
    return Call(kernel, [out], layouts=[rows, out], attributes=[_count(input, dims)])


ARGMAX = Op(
    "argmax", Kind.REDUCTION, "input", "dims keepdim", infer=functools.partial(_infer_search, "argmax")
)
ARGMIN = Op(
    "argmin", Kind.REDUCTION, "input", "dims keepdim", infer=functools.partial(_infer_search, "argmin")
)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first largest value: along a dimension, or in the flattened tensor."""
    return _reduce(ARGMAX, input, None if dim is None else integer("dim", dim), keepdim)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Return the position of the first smallest value: along a dimension, or in the flattened tensor."""
    return _reduce(ARGMIN, input, None if dim is None else integer("dim", dim), keepdim)


def _picked(function: str, input: Tensor, indices: Tensor, dim: int, keepdim: bool) -> Any:
    values = gather(input, dim, indices if keepdim or not input.ndim else unsqueeze(indices, dim))
    values = values if keepdim else reshape(values, indices.shape)
    return named_result(function, values=named(values, f"{function.title()}Backward0"), indices=indices)


def _rival(function: str, dim: Any, other: Tensor | None) -> Tensor | None:
    """The second tensor of `max(a, b)`, if that is the form of the call."""
    if other is not None and dim is not None:
        raise TypeError(f"{function}() takes a dimension or another tensor, not both")
    if is_pytorchs(dim):
        raise not_a_tensor(function, "other", dim)
    return dim if is_a_tensor(dim) else other


def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """Return the largest element; along a dimension, (values, indices); with a tensor, `maximum`."""
    if (rival := _rival("max", dim, other)) is not None:
        return maximum(input, rival)
    if dim is None:
        return named(amax(input, keepdim=keepdim), "MaxBackward1")
    return _picked("max", input, argmax(input, dim, keepdim), dim, keepdim)


def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """Return the smallest element; along a dimension, (values, indices); with a tensor, `minimum`."""
    if (rival := _rival("min", dim, other)) is not None:
        return minimum(input, rival)
    if dim is None:
        return named(amin(input, keepdim=keepdim), "MinBackward1")
    return _picked("min", input, argmin(input, dim, keepdim), dim, keepdim)


def _variance(
    input: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    require_tensor("var", input=input)
    if isinstance(dim, bool):  # var(x, False) is the old way to say unbiased=False
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("give either unbiased or correction, not both")
    lost = correction if correction is not None else 1 if unbiased is None else int(unbiased)
    wide = cast(input, dtypes.working_dtype(input.dtype))
    squares = sum((wide - mean(wide, dim, keepdim=True)).square(), dim, keepdim)
    return squares / builtins.max(
        _count(input._array.layout, () if dim is None else integers("dim", dim)) - lost, 0
    )


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the variance. The sum of squares is divided by the count less `correction`, by default 1."""
    return named(cast(_variance(input, dim, unbiased, keepdim, correction), input.dtype), "VarBackward0")


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Return the standard deviation: the square root of `var`."""
    return named(
        cast(root(_variance(input, dim, unbiased, keepdim, correction)), input.dtype), "StdBackward0"
    )


def root(squares: Tensor) -> Tensor:
    """A square root whose gradient at zero is zero, not infinite."""
    if squares._edge is None:
        return squares.sqrt()
    is_zero = eq(squares, 0)
    return where(is_zero, 0, where(is_zero, 1, squares).sqrt())
