"""Arithmetic, and the elementary functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.core.op import Op
from inbook.core.tensor_base import TensorBase
from inbook.ops.arguments import integer, promote
from inbook.ops.autocasting import in_float32_on_gpu, promoted_on_gpu
from inbook.ops.comparison import eq, ge, logical_and, where
from inbook.ops.copying import cast, named
from inbook.ops.creation import zeros_like
from inbook.ops.elementwise import (
    OP_OF,
    Binary,
    Operand,
    Types,
    Unary,
    binary,
    elementwise,
    unary,
    widening_unary,
)
from inbook.ops.in_place import apply_in_place

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _flat(grad: Tensor) -> Tensor:
    """The gradient of a step function."""
    return zeros_like(grad)


ADD = elementwise("add", "input# other#", Types.ANY, lambda grad: grad, lambda grad: grad)
SUB = elementwise("sub", "input# other#", Types.NUMERIC, lambda grad: grad, lambda grad: -grad)
DIV = elementwise(
    "div",
    "input# other#",
    Types.FLOATING,
    lambda grad, other: grad / other,
    lambda grad, input, other: -grad * (div(input, other) / other),
)
TRUNC_DIVIDE = elementwise("trunc_divide", "input# other#", Types.NUMERIC, _flat, _flat)
mul: Binary = binary(
    "mul",
    "Return the products of the elements.",
    Types.ANY,
    lambda grad, other: grad * other,
    lambda grad, input: grad * input,
)
floor_divide = binary("floor_divide", "Return the quotients, rounded down.", Types.NUMERIC, _flat, _flat)
remainder = binary(
    "remainder",
    "Return the remainders, with the divisor's sign, as Python's % does.",
    Types.NUMERIC,
    lambda grad: grad,
    lambda grad, input, other: -grad * floor_divide(input, other),
)
fmod = binary(
    "fmod",
    "Return the remainders, with the dividend's sign, as C's fmod does.",
    Types.NUMERIC,
    lambda grad: grad,
    lambda grad, input, other: -grad * div(input, other, rounding_mode="trunc"),
)


def _scaled(input: Operand, other: Operand, alpha: float) -> Operand:
    """`alpha * other` in the sum's dtype, since it may not fit in its own."""
    if alpha == 1:
        return other
    if isinstance(input, TensorBase) and isinstance(other, TensorBase):
        other = cast(other, promote((input._array.layout, other._array.layout)))
        if isinstance(alpha, float) and not other.dtype.is_floating_point:
            raise explained(RuntimeError(f"alpha must be an integer for integer tensors, got {alpha}"))
        return other * (bool(alpha) if other.dtype is dtypes.bool else alpha)
    return other * alpha


def _in_older_order(function: str, factor: Operand, other: Tensor, alpha: float) -> tuple[Operand, float]:
    if alpha != 1 or not isinstance(factor, int | float):
        raise TypeError(f"{function}() takes a tensor or number, and then alpha=")
    return other, factor


def add(input: Operand, other: Operand, older: Tensor | None = None, *, alpha: float = 1) -> Tensor:
    """Return `input + alpha * other`. `add(input, alpha, other)` is the older way to write it."""
    if older is not None:
        other, alpha = _in_older_order("add", other, older, alpha)
    return apply(ADD, (input, _scaled(input, other, alpha)))


def add_(self: Tensor, other: Operand, older: Tensor | None = None, *, alpha: float = 1) -> Tensor:
    """`add`, in place. `add_(alpha, other)` is the older way to write it."""
    if older is not None:
        other, alpha = _in_older_order("add_", other, older, alpha)
    return apply_in_place(ADD, self, (self, _scaled(self, other, alpha)))


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """Return `input - alpha * other`."""
    return apply(SUB, (input, _scaled(input, other, alpha)))


def sub_(self: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """`sub`, in place."""
    return apply_in_place(SUB, self, (self, _scaled(self, other, alpha)))


_DIVISIONS = {None: DIV, "trunc": TRUNC_DIVIDE, "floor": OP_OF[floor_divide]}


def _division(rounding_mode: str | None) -> Op:
    if rounding_mode not in _DIVISIONS:
        raise RuntimeError(f"div: rounding_mode must be None, 'trunc' or 'floor', got {rounding_mode!r}")
    return _DIVISIONS[rounding_mode]


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """Return the quotients: exact, or rounded towards zero ("trunc") or down ("floor")."""
    return apply(_division(rounding_mode), (input, other))


def div_(self: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`div`, in place."""
    return apply_in_place(_division(rounding_mode), self, (self, other))


@promoted_on_gpu
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Return `input + value * tensor1 * tensor2`."""
    return named(add(input, mul(tensor1, tensor2), alpha=value), "AddcmulBackward0")


@promoted_on_gpu
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Return `input + value * tensor1 / tensor2`."""
    return named(add(input, div(tensor1, tensor2), alpha=value), "AddcdivBackward0")


def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Add `value * tensor1 * tensor2`, in place."""
    return add_(self, mul(tensor1, tensor2), alpha=value)


def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """Add `value * tensor1 / tensor2`, in place."""
    return add_(self, div(tensor1, tensor2), alpha=value)


LERP = elementwise(
    "lerp",
    "input end weight#",
    Types.FLOATING,
    lambda grad, weight: grad * (1 - weight),
    lambda grad, weight: grad * weight,
    lambda grad, input, end: grad * (end - input),
)


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """Return `input + weight * (end - input)`."""
    return apply(LERP, (input, end, weight))


def lerp_(self: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
    return apply_in_place(LERP, self, (self, end, weight))


def _base_gradient(grad: Tensor, input: Tensor, exponent: Operand) -> Tensor:
    if isinstance(exponent, TensorBase):
        return where(eq(exponent, 0), 0, grad * (exponent * pow(input, exponent - 1)))
    return grad * (exponent * pow(input, exponent - 1)) if exponent else zeros_like(grad)


def _exponent_gradient(grad: Tensor, input: Operand, exponent: Tensor, out: Tensor) -> Tensor:
    base = input if isinstance(input, TensorBase) else out.new_full((), input)
    return grad * where(logical_and(eq(base, 0), ge(exponent, 0)), 0, out * log(base))


POW = elementwise("pow", "input# exponent#", Types.NUMERIC, _base_gradient, _exponent_gradient)


@in_float32_on_gpu
def pow(input: Operand, exponent: Operand) -> Tensor:
    """Return each element raised to a power."""
    if isinstance(input, TensorBase) and isinstance(exponent, int | float):
        is_float = input._array.layout.dtype.is_floating_point
        if is_float and exponent in _QUICK_POWERS:  # the general power is a library call per element
            return named(_QUICK_POWERS[exponent](input), "PowBackward0")
        if not is_float and isinstance(exponent, int) and exponent < 0:
            raise RuntimeError("pow: an integer to a negative power is no integer; convert with .float()")
    if isinstance(exponent, TensorBase) and not isinstance(input, TensorBase):
        exponent = exponent.contiguous()  # as PyTorch's result is
    result = apply(POW, (input, exponent))
    if not isinstance(exponent, TensorBase):
        return result
    return named(result, "PowBackward1" if isinstance(input, TensorBase) else "PowBackward2")


def pow_(self: Tensor, exponent: Operand) -> Tensor:
    """`pow`, in place."""
    if isinstance(exponent, int | float) and exponent == 2 and self.is_floating_point():
        return named(apply_in_place(OP_OF[square], self, (self,)), "PowBackward0")
    return apply_in_place(POW, self, (self, exponent))


neg: Unary = unary("neg", "Return the elements with their signs changed.", Types.NUMERIC, lambda grad: -grad)
abs = unary("abs", "Return the absolute values.", Types.NUMERIC, lambda grad, input: grad * sign(input))
sign: Unary = unary("sign", "Return -1, 0 or 1 for each element.", Types.ANY, _flat)
floor = unary("floor", "Return the elements rounded down.", Types.NUMERIC, _flat)
ceil = unary("ceil", "Return the elements rounded up.", Types.NUMERIC, _flat)
trunc = unary("trunc", "Return the elements rounded towards zero.", Types.NUMERIC, _flat)
ROUND = elementwise("round", "input", Types.NUMERIC, _flat)
square: Unary = widening_unary(
    "square", "Return the squares.", Types.COUNTING, lambda grad, input: grad * (input * 2)
)
OP_OF[square].printed = "PowBackward0"
sqrt = unary("sqrt", "Return the square roots.", Types.FLOATING, lambda grad, out: grad / (out * 2))
rsqrt = widening_unary(
    "rsqrt", "Return 1 / sqrt(input).", Types.FLOATING, lambda grad, out: grad * -0.5 * out**3
)
reciprocal = widening_unary(
    "reciprocal", "Return 1 / input.", Types.FLOATING, lambda grad, out: -grad * square(out)
)
exp = widening_unary(
    "exp", "Return e to the power of each element.", Types.FLOATING, lambda grad, out: grad * out
)
expm1 = widening_unary(
    "expm1", "Return exp(input) - 1, accurate near 0.", Types.FLOATING, lambda grad, out: grad * (out + 1)
)
log = widening_unary(
    "log", "Return the natural logarithms.", Types.FLOATING, lambda grad, input: grad / input
)
log2 = widening_unary(
    "log2",
    "Return the logarithms to base 2.",
    Types.FLOATING,
    lambda grad, input: grad / (input * math.log(2)),
)
log10 = widening_unary(
    "log10",
    "Return the logarithms to base 10.",
    Types.FLOATING,
    lambda grad, input: grad / (input * math.log(10)),
)
log1p = widening_unary(
    "log1p", "Return log(1 + input), accurate near 0.", Types.FLOATING, lambda grad, input: grad / (input + 1)
)
sin: Unary = unary("sin", "Return the sines.", Types.FLOATING, lambda grad, input: grad * cos(input))
cos: Unary = unary("cos", "Return the cosines.", Types.FLOATING, lambda grad, input: grad * -sin(input))
erf = unary(
    "erf",
    "Return the error function of each element.",
    Types.FLOATING,
    lambda grad, input: grad * exp(-square(input)) * (2 / math.sqrt(math.pi)),
)


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Return the nearest numbers with so many decimal places; a half goes to the even one."""
    if not integer("decimals", decimals):
        return apply(ROUND, (input,))
    require_tensor("round", input=input)
    if not input.dtype.is_floating_point or not -308 <= decimals <= 308:
        message = f"round: expected a floating-point input, and decimals from -308 to 308, got {decimals}"
        raise explained(RuntimeError(message), input=input)
    x, scale = cast(input, dtypes.working_dtype(input.dtype)), 10.0 ** max(decimals, -decimals)
    rounded = round(x * scale) / scale if decimals > 0 else round(x / scale) * scale
    return named(cast(rounded, input.dtype), "RoundBackward1")


def frac(input: Tensor) -> Tensor:
    """Return the part of each element after the point, with its sign."""
    return named(sub(input, trunc(input)), "FracBackward0")


_QUICK_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    2: square,
    3: lambda x: square(x) * x,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
}
