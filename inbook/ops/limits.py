"""The range and precision of each dtype."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.dtypes import as_dtype, dtype
from inbook.core.errors import require_tensor
from inbook.ops.comparison import eq, isnan, where
from inbook.ops.copying import clone, named

if TYPE_CHECKING:
    from inbook._tensor import Tensor

SIGNIFICANT_BITS = {dtypes.bfloat16: 8, dtypes.float16: 11, dtypes.float32: 24, dtypes.float64: 53}


class _Limits:
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and vars(self) == vars(other)


class finfo(_Limits):
    """The limits of a floating-point dtype, by default of the default one."""

    def __init__(self, type: dtype | None = None) -> None:
        of = as_dtype(type)
        if not of.is_floating_point:
            raise TypeError(f"finfo: expected a floating-point dtype, got {of.name}; use iinfo")
        self.dtype, self.bits = of.name, 8 * of.itemsize
        highest_exponent = 2 ** (self.bits - SIGNIFICANT_BITS[of] - 1) - 1
        self.eps = math.ldexp(1, 1 - SIGNIFICANT_BITS[of])
        self.max = math.ldexp(2 - self.eps, highest_exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - highest_exponent)
        self.resolution = 10.0 ** math.ceil(math.log10(self.eps))

    def __repr__(self) -> str:
        shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in shown)}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        of = as_dtype(type)
        if of.category != dtypes.INTEGER:
            raise TypeError(f"iinfo: expected an integer dtype, got {of.name}")
        self.dtype, self.bits = of.name, 8 * of.itemsize
        self.min, self.max = dtypes.integer_range(of)

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Return a copy with NaN and the infinities replaced: by default with 0 and the dtype's limits."""
    require_tensor("nan_to_num", input=input)
    if not input.dtype.is_floating_point:
        return clone(input)
    limits = finfo(input.dtype)
    result = where(eq(input, math.inf), limits.max if posinf is None else posinf, input)
    result = where(eq(input, -math.inf), limits.min if neginf is None else neginf, result)
    return named(where(isnan(input), nan or 0.0, result), "NanToNumBackward0")
