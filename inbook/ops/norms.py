"""Norms, distances and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.dtypes import as_dtype, dtype
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import broadcast_shapes, real_number
from inbook.ops.autocasting import in_float32, in_float32_on_gpu
from inbook.ops.comparison import eq, isfinite, ne, where
from inbook.ops.copying import cast, named
from inbook.ops.joining import cat
from inbook.ops.reductions import Dims, amax, amin, root, sum
from inbook.ops.views import dim_of, reshape, split

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# `cdist` holds about this many differences at a time.
_MOST_DIFFERENCES = 1 << 22
# For each of `cdist`'s modes, the number of points above which it uses a matrix product.
_POINTS_WITHOUT_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


def widened(function: str, input: Tensor) -> Tensor:
    """A floating-point input, in the dtype to compute in."""
    require_tensor(function, input=input)
    if not input.dtype.is_floating_point:
        message = (
            f"{function}: expected a floating-point input, got {input.dtype.name}; convert it with .float()"
        )
        raise explained(RuntimeError(message), input=input)
    return cast(input, dtypes.working_dtype(input.dtype))


def _power(base: Tensor, exponent: float) -> Tensor:
    """A power whose gradient at zero is zero, not infinite."""
    if exponent >= 1 or not base.requires_grad:
        return base**exponent
    is_zero = eq(base, 0)
    return where(is_zero, 0 if exponent > 0 else math.inf, where(is_zero, 1, base) ** exponent)


def _norm(x: Tensor, order: float, dim: Dims, keepdim: bool) -> Tensor:
    if order == 2:
        return root(sum(x.square(), dim, keepdim))
    if order == 1:
        return sum(x.abs(), dim, keepdim)
    if order == 0:
        return sum(cast(ne(x, 0), x.dtype) + x.sign() * 0, dim, keepdim)  # the second term keeps the history
    if math.isinf(order):
        return (amax if order > 0 else amin)(x.abs(), dim, keepdim)
    return _power(sum(_power(x.abs(), order), dim, keepdim), 1 / order)


@in_float32_on_gpu
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtype | None = None,
) -> Tensor:
    """Return the p-norm of all the elements, or along some dimensions. The default is the Euclidean one."""
    require_tensor("norm", input=input)
    if isinstance(p, str) and p != "fro":
        raise RuntimeError(f"norm: p must be a number or 'fro', got {p!r}; linalg.norm has the matrix norms")
    order = 2 if p is None or isinstance(p, str) else real_number("p", p)
    input = cast(input, as_dtype(dtype, input.dtype))
    result = cast(_norm(widened("norm", input), order, dim, keepdim), input.dtype)
    return named(result, "LinalgVectorNormBackward0")


@in_float32_on_gpu
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """Return the p-norm of the difference."""
    require_tensor("dist", input=input, other=other)
    return named(norm(input - other, p), "DistBackward0")


@in_float32_on_gpu
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Return a copy in which each slice along a dimension is shrunk to a p-norm of at most `maxnorm`."""
    x, dim = widened("renorm", input).contiguous(), dim_of("renorm", input, dim)
    if x.ndim < 2 or not real_number("p", p) > 0 or not real_number("maxnorm", maxnorm) >= 0:
        message = f"renorm: expected at least 2 dimensions, p > 0 and maxnorm >= 0; got {p} and {maxnorm}"
        raise explained(RuntimeError(message), input=input)
    norms = _norm(x, p, [d for d in range(x.ndim) if d != dim], keepdim=True)
    return named(
        cast(x * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1), input.dtype), "RenormBackward0"
    )


@in_float32_on_gpu
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """Return `log(sum(exp(input)))` along some dimensions, without overflow."""
    require_tensor("logsumexp", input=input)
    result_dtype = input.dtype if input.dtype.is_floating_point else dtypes.get_default_dtype()
    x = cast(input, dtypes.working_dtype(result_dtype))
    largest = (amax if x.numel() else sum)(x.detach(), dim, keepdim=True)
    shift = where(isfinite(largest), largest, 0)
    total = sum((x - shift).exp(), dim, keepdim)
    return named(cast(total.log() + reshape(shift, total.shape), result_dtype), "LogsumexpBackward0")


def _distances_by_product(x1: Tensor, x2: Tensor) -> Tensor:
    # In float64, since |a|² - 2a·b + |b|² cancels for points that are close together.
    a, b = x1.double(), x2.double()
    squares = sum(a.square(), -1, True) - (2 * a) @ b.mT + sum(b.square(), -1, True).mT
    return root(squares.clamp(min=0))


@in_float32
def cdist(
    x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """Return the p-norm distance from each row of `x1` to each row of `x2`."""
    require_tensor("cdist", x1=x1, x2=x2)
    if compute_mode not in _POINTS_WITHOUT_PRODUCT:
        raise ValueError(
            f"cdist: compute_mode must be one of {list(_POINTS_WITHOUT_PRODUCT)}, got {compute_mode!r}"
        )
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1] or x1.dtype is not x2.dtype:
        error = RuntimeError("cdist: expected two matrices of one dtype, with as many columns as each other")
        raise explained(error, x1=x1, x2=x2)
    if not real_number("p", p) >= 0:
        raise RuntimeError(f"cdist: p can't be negative, got {p}")
    a, b = widened("cdist", x1), widened("cdist", x2)
    if p == 2 and max(a.shape[-2], b.shape[-2]) > _POINTS_WITHOUT_PRODUCT[compute_mode]:
        distances = _distances_by_product(a, b)
    else:
        per_row = math.prod(broadcast_shapes((*a.shape[:-2], 1, 1), tuple(b.shape)))
        blocks = split(a, max(_MOST_DIFFERENCES // max(per_row, 1), 1), -2)
        distances = cat([_norm(block.unsqueeze(-2) - b.unsqueeze(-3), p, -1, False) for block in blocks], -2)
    return named(cast(distances, x1.dtype), "CdistBackward0")
