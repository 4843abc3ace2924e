"""Summaries of data that are put together from reductions and sorting."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.dtypes import dtype
from inbook.core.errors import explained, require_tensor
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import integer, real_number
from inbook.ops.arithmetic import lerp
from inbook.ops.autocasting import in_float32_on_cpu, never_autocast
from inbook.ops.comparison import isnan, masked_fill, ne, where
from inbook.ops.copying import cast, named
from inbook.ops.joining import cat
from inbook.ops.norms import widened
from inbook.ops.reductions import Dims, amax, amin, mean, std, sum, var
from inbook.ops.results import named_result
from inbook.ops.sorting import sort
from inbook.ops.views import dim_of, movedim, narrow, reshape, shape_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor


@never_autocast
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """`sum`, leaving out the NaNs."""
    return named(sum(masked_fill(input, isnan(input), 0), dim, keepdim, dtype=dtype), "NansumBackward0")


@never_autocast
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtype | None = None) -> Tensor:
    """`mean`, leaving out the NaNs."""
    require_tensor("nanmean", input=input)
    input = cast(input, dtypes.as_dtype(dtype, input.dtype))
    return cast(
        nansum(widened("nanmean", input), dim, keepdim) / sum(~isnan(input), dim, keepdim), input.dtype
    )


def _with_mean(spread: Tensor, input: Tensor, dim: Dims, keepdim: bool) -> tuple[Tensor, Tensor]:
    return spread, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `var` and `mean`."""
    return _with_mean(var(input, dim, unbiased, keepdim, correction=correction), input, dim, keepdim)


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Return `std` and `mean`."""
    return _with_mean(std(input, dim, unbiased, keepdim, correction=correction), input, dim, keepdim)


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """Return (min, max): the smallest and largest values, overall or along a dimension."""
    return named_result("aminmax", min=amin(input, dim, keepdim), max=amax(input, dim, keepdim))


def _covariances(function: str, input: Tensor, correction: float) -> Tensor:
    if len(shape_of(function, input)) > 2 or input.dtype is dtypes.bool:
        raise explained(RuntimeError(f"{function}: expected a vector or a matrix of numbers"), input=input)
    rows = widened(function, input / 1 if input.ndim == 2 else reshape(input / 1, 1, -1))
    centred = rows - mean(rows, 1, keepdim=True)
    return centred @ centred.T / max(rows.shape[1] - correction, 0)


def _as_real(matrix: Tensor, input: Tensor) -> Tensor:
    return cast(
        matrix.squeeze(), input.dtype if input.dtype.is_floating_point else dtypes.get_default_dtype()
    )


@never_autocast
def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """Return the covariance of each pair of rows. A row is a variable, and a column an observation."""
    return _as_real(_covariances("cov", input, integer("correction", correction)), input)


@never_autocast
def corrcoef(input: Tensor) -> Tensor:
    """Return Pearson's correlation of each pair of rows."""
    covariances = _covariances("corrcoef", input, 1)
    spreads = covariances.diagonal().sqrt()
    return _as_real((covariances / spreads[:, None] / spreads).clamp(-1, 1), input)


_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


@in_float32_on_cpu
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """Return the value below which a share `q` of the elements lie. Several shares add a first dimension."""
    require_tensor("quantile", input=input)
    values = widened("quantile", input)
    shares = cast(q, values.dtype) if is_a_tensor(q) else values.new_full((), real_number("q", q))
    if shares.ndim > 1 or not (((q >= 0) & (q <= 1)).all() if is_a_tensor(q) else 0 <= q <= 1):
        raise explained(RuntimeError("quantile: q must be a number or a 1-D tensor, from 0 to 1"), q=q)
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(f"quantile: interpolation must be one of {_INTERPOLATIONS}, got {interpolation!r}")
    if not input.numel():
        raise explained(RuntimeError("quantile: there is nothing to choose from"), input=input)
    has_nan = isnan(input).any(dim, keepdim)
    ordered = sort(
        reshape(values, -1) if dim is None or not input.ndim else movedim(values, dim, 0), 0
    ).values
    ranks = reshape(shares, -1) * (len(ordered) - 1)
    if interpolation in ("linear", "midpoint"):
        weights = reshape(ranks - ranks.detach().floor(), (-1,) + (1,) * (ordered.ndim - 1))
        below, above = ordered[ranks.long()], ordered[ranks.ceil().long()]
        found = lerp(below, above, weights if interpolation == "linear" else 0.5)
    else:
        rounded = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}[interpolation]()
        found = ordered[rounded.long()]
    return cast(where(has_nan, math.nan, reshape(found, (*shares.shape, *has_nan.shape))), input.dtype)


def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Return the differences between neighbours along a dimension, taken `n` times over."""
    dim = dim_of("diff", input, dim)
    if not input.ndim or integer("n", n) < 0:
        raise explained(
            RuntimeError(f"diff: expected a tensor with dimensions and n >= 0, got n={n}"), input=input
        )
    if not n:
        return input.clone()
    if prepend is not None or append is not None:
        input = cat([part for part in (prepend, input, append) if part is not None], dim)
    for length in reversed(range(input.shape[dim])[-n:]):
        later, earlier = narrow(input, dim, 1, length), narrow(input, dim, 0, length)
        input = ne(later, earlier) if input.dtype is dtypes.bool else later - earlier
    return input


def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """Return the area under the points (x, y), joined by straight lines. Without `x` they are `dx` apart."""
    dim = dim_of("trapezoid", y, dim)
    if not y.ndim or y.dtype is dtypes.bool or (x is not None and dx is not None):
        raise explained(RuntimeError("trapezoid: expected a row of numbers, and x or dx but not both"), y=y)
    heights = movedim(y, dim, -1)
    pairs = heights[..., :-1] + heights[..., 1:]
    if x is None:
        return sum(pairs, -1) * (0.5 if dx is None else real_number("dx", dx) / 2)
    require_tensor("trapezoid", x=x)
    places = x if x.ndim == 1 else movedim(x, dim - y.ndim, -1)
    if places.shape[-1] != heights.shape[-1]:
        raise explained(RuntimeError("trapezoid: expected an x for each y"), y=y, x=x)
    return sum(pairs * diff(places), -1) / 2
