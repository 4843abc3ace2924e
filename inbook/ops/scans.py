"""Running sums, products and extremes."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.dtypes import as_dtype, dtype
from inbook.core.errors import require_tensor
from inbook.core.layout import Layout, Walk, contiguous, walk
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import integer, wrap_dim
from inbook.ops.autocasting import in_float32_on_gpu
from inbook.ops.comparison import eq, isnan, where
from inbook.ops.copying import cast, named
from inbook.ops.creation import arange
from inbook.ops.indexing import gather
from inbook.ops.joining import cat
from inbook.ops.rearranging import flip
from inbook.ops.results import named_result
from inbook.ops.views import dim_of, narrow, reshape

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def rows_along(dim: int, *layouts: Layout) -> list[Walk]:
    """Visit each layout one run along `dim` at a time."""
    return [walk(layout, order=sorted(range(layout.ndim), key=lambda d: d == dim)) for layout in layouts]


def _infer(kernel: str, input: Layout, dim: int, accumulator: dtype) -> Call:
    dim, out = wrap_dim(dim, input.ndim), contiguous(input.dtype, input.shape)
    length = input.shape[dim] if input.ndim else 1
    return Call(kernel, [out], layouts=rows_along(dim, input, out), attributes=[length, accumulator.code])


def _sums_to_end(values: Tensor, dim: int) -> Tensor:
    return flip(cumsum(flip(values, dim), dim), dim)


def _cumprod_gradient(grad: Tensor, input: Tensor, out: Tensor, dim: int) -> Tensor:
    if not input.ndim or not eq(input, 0).any():
        return _sums_to_end(grad * out, dim) / input if input.ndim else grad
    # A zero can't be divided out. An element's gradient is the product before it, times
    # tail[i] = grad[i] + input[i + 1] * tail[i + 1], which is unrolled twice as far in each round.
    length = input.shape[dim]

    def advanced(values: Tensor, steps: int) -> Tensor:
        padding = narrow(values, dim, 0, steps)
        return cat([narrow(values, dim, steps, length - steps), padding.new_zeros(padding.shape)], dim)

    tail, factor, steps = grad, advanced(input, 1), 1
    while steps < length:
        tail, factor = tail + factor * advanced(tail, steps), factor * advanced(factor, steps)
        steps *= 2
    first = narrow(out, dim, 0, 1)
    return tail * cat([first.new_ones(first.shape), narrow(out, dim, 0, length - 1)], dim)


CUMSUM = Op(
    "cumsum",
    Kind.REDUCTION,
    "input",
    "dim accumulator",
    infer=functools.partial(_infer, "cumsum"),
    gradients=[lambda grad, dim: _sums_to_end(grad, dim)],
)
CUMPROD = Op(
    "cumprod",
    Kind.REDUCTION,
    "input",
    "dim accumulator",
    infer=functools.partial(_infer, "cumprod"),
    gradients=[_cumprod_gradient],
)
CUMMAX, CUMMIN = (
    Op(name, Kind.REDUCTION, "input", "dim accumulator", infer=functools.partial(_infer, name))
    for name in ("cummax", "cummin")
)


def _scan(op: Op, input: Tensor, dim: int, wanted: dtype | None) -> Tensor:
    require_tensor(op.name, input=input)
    input = cast(input, as_dtype(wanted, input.dtype if input.dtype.is_floating_point else dtypes.int64))
    accumulator = dtypes.float64 if input.dtype.is_floating_point else dtypes.int64
    return apply(op, (input,), (integer("dim", dim), accumulator))


@in_float32_on_gpu
def cumsum(input: Tensor, dim: int, *, dtype: dtype | None = None) -> Tensor:
    """Return the running sums along a dimension. Integers and booleans give int64."""
    return _scan(CUMSUM, input, dim, dtype)


@in_float32_on_gpu
def cumprod(input: Tensor, dim: int, *, dtype: dtype | None = None) -> Tensor:
    """Return the running products along a dimension. Integers and booleans give int64."""
    return _scan(CUMPROD, input, dim, dtype)


def positions_along(input: Tensor, dim: int) -> Tensor:
    """Each element's place along a dimension counted from the front, shaped to broadcast against it."""
    return reshape(
        arange(input.shape[dim] if input.ndim else 1, device=input.device),
        [size if d == dim else 1 for d, size in enumerate(input.shape)],
    )


def _records(op: Op, input: Tensor, dim: int) -> Any:
    dim = dim_of(op.name, input, dim)
    is_record = eq(input, apply(op, (input,), (dim, dtypes.working_dtype(input.dtype)))) | isnan(input)
    indices = apply(CUMMAX, (where(is_record, positions_along(input, dim), 0),), (dim, dtypes.int64))
    values = named(gather(input, dim, indices), op.printed)
    return named_result(op.name, values=values, indices=indices)


def cummax(input: Tensor, dim: int) -> Any:
    """Return (values, indices) of the largest element so far along a dimension; of equals, the latest."""
    return _records(CUMMAX, input, dim)


def cummin(input: Tensor, dim: int) -> Any:
    """Return (values, indices) of the smallest element so far along a dimension; of equals, the latest."""
    return _records(CUMMIN, input, dim)
