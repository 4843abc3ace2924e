"""The tangent, the hyperbolic functions, and the inverses."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.ops.arithmetic import mul, rsqrt, square
from inbook.ops.comparison import eq, where
from inbook.ops.copying import named
from inbook.ops.elementwise import Binary, Types, Unary, binary, unary, widening_unary

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_REAL = Types.FLOATING


def _one_less_square(x: Tensor) -> Tensor:
    return (1 - x) * (1 + x)  # exact near 1, where 1 - x * x cancels


def _over_squared_radius(numerator: Tensor, y: Tensor, x: Tensor) -> Tensor:
    squared = y * y + x * x
    return numerator / where(eq(squared, 0), 1, squared)


tan = widening_unary("tan", "Return the tangents.", _REAL, lambda grad, out: grad * (square(out) + 1))
asin = widening_unary(
    "asin", "Return the inverse sines.", _REAL, lambda grad, input: grad * rsqrt(_one_less_square(input))
)
acos = widening_unary(
    "acos", "Return the inverse cosines.", _REAL, lambda grad, input: grad * -rsqrt(_one_less_square(input))
)
atan = unary("atan", "Return the inverse tangents.", _REAL, lambda grad, input: grad / (square(input) + 1))
sinh: Unary = widening_unary(
    "sinh", "Return the hyperbolic sines.", _REAL, lambda grad, input: grad * cosh(input)
)
cosh: Unary = widening_unary(
    "cosh", "Return the hyperbolic cosines.", _REAL, lambda grad, input: grad * sinh(input)
)
asinh = unary(
    "asinh",
    "Return the inverse hyperbolic sines.",
    _REAL,
    lambda grad, input: grad * rsqrt(square(input) + 1),
)
acosh = unary(
    "acosh",
    "Return the inverse hyperbolic cosines.",
    _REAL,
    lambda grad, input: grad * rsqrt((input - 1) * (input + 1)),
)
atanh = unary(
    "atanh",
    "Return the inverse hyperbolic tangents.",
    _REAL,
    lambda grad, input: grad / _one_less_square(input),
)
atan2 = binary(
    "atan2",
    "Return the angle of each point whose y is `input` and whose x is `other`.",
    _REAL,
    lambda grad, input, other: _over_squared_radius(grad * other, input, other),
    lambda grad, input, other: _over_squared_radius(-grad * input, input, other),
)
hypot: Binary = binary(
    "hypot",
    "Return `sqrt(input**2 + other**2)`, without overflow.",
    _REAL,
    lambda grad, input, out: grad * (input / out),
    lambda grad, other, out: grad * (other / out),
)


def deg2rad(input: Tensor) -> Tensor:
    """Return angles given in degrees, in radians."""
    return named(mul(input, math.pi / 180), "Deg2RadBackward0")


def rad2deg(input: Tensor) -> Tensor:
    """Return angles given in radians, in degrees."""
    return named(mul(input, 180 / math.pi), "Rad2DegBackward0")
