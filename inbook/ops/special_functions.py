"""The elementwise functions of probability and statistics."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.errors import require_tensor
from inbook.core.op import Op
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arithmetic import exp, log, square
from inbook.ops.comparison import clamp, eq, where
from inbook.ops.elementwise import Binary, Operand, Types, binary, elementwise, unary, widening_unary

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_REAL = Types.FLOATING
_STEEPEST_ERF = 2 / math.sqrt(math.pi)

exp2 = unary(
    "exp2", "Return 2 to the power of each element.", _REAL, lambda grad, out: grad * (out * math.log(2))
)
erfc = unary(
    "erfc",
    "Return 1 - erf(input), accurate far from 0.",
    _REAL,
    lambda grad, input: grad * exp(-square(input)) * -_STEEPEST_ERF,
)
erfinv = widening_unary(
    "erfinv",
    "Return the inverse error function.",
    _REAL,
    lambda grad, out: grad * exp(square(out)) / _STEEPEST_ERF,
)
lgamma = unary(
    "lgamma",
    "Return the logarithm of the gamma function's absolute value.",
    _REAL,
    lambda grad, input: grad * digamma(input),
)
POLYGAMMA: Op = elementwise(
    "polygamma",
    "input order#",
    _REAL,
    lambda grad, input, order: grad * apply(POLYGAMMA, (input, order + 1)),
    printed="DigammaBackward0",
)


def digamma(input: Tensor) -> Tensor:
    """Return the derivative of `lgamma`."""
    return apply(POLYGAMMA, (input, 0))


logaddexp: Binary = binary(
    "logaddexp",
    "Return `log(exp(input) + exp(other))`, without overflow.",
    _REAL,
    lambda grad, input, other: grad * (input - other).sigmoid(),
    lambda grad, input, other: grad * (other - input).sigmoid(),
)


def _xlogy_input_gradient(grad: Tensor, input: Tensor, other: Operand) -> Tensor:
    y = other if is_a_tensor(other) else grad.new_full((), other)
    return grad * log(where(eq(input, 0) & (y <= 0), 1, y))


xlogy = binary(
    "xlogy",
    "Return `input * log(other)`, which is 0 where the input is.",
    _REAL,
    _xlogy_input_gradient,
    lambda grad, input, other: grad * input / other,
)
LOGIT = elementwise("logit", "input", _REAL, lambda grad, input: grad / (input * (1 - input)))


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """Return the inverse of `sigmoid`. With `eps`, the input is first kept that far from 0 and 1."""
    require_tensor("logit", input=input)
    return apply(LOGIT, (input if eps is None else clamp(input, eps, 1 - eps),))
