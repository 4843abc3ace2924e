"""Operators that work on each element alone."""

import functools
from collections.abc import Callable
from typing import Literal

import inbook
from inbook import Tensor
from inbook.nn import functional as F
from inbook.onnx.arrays import DTYPES
from inbook.onnx.operators.signatures import Operand


def unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(input: Tensor) -> Tensor:
        return function(input)

    return apply


def binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(input: Tensor, other: Operand) -> Tensor:
        return function(input, other)

    return apply


def variadic(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def apply(*inputs: Tensor) -> Tensor:
        return functools.reduce(function, inputs)

    return apply


def identity(input: Tensor) -> Tensor:
    return input


def mean(*inputs: Tensor) -> Tensor:
    return functools.reduce(inbook.add, inputs) / len(inputs)


def div(input: Tensor, other: Operand) -> Tensor:
    is_float = input.is_floating_point()
    return inbook.div(input, other, rounding_mode=None if is_float else "trunc")


def mod(input: Tensor, other: Tensor, *, fmod: int = 0) -> Tensor:
    return inbook.fmod(input, other) if fmod else inbook.remainder(input, other)


def power(base: Tensor, exponent: Operand) -> Tensor:
    """The result has the base's dtype, whatever the exponent's."""
    is_fractional = (
        exponent.is_floating_point() if isinstance(exponent, Tensor) else isinstance(exponent, float)
    )
    working = base.double() if is_fractional and not base.is_floating_point() else base
    return inbook.pow(working, exponent).to(base.dtype)


def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return input if min is None and max is None else inbook.clamp(input, min, max)


# `saturate` and `round_mode` concern only 8-bit floats, which are refused.
def cast(input: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return input.to(DTYPES[to])


def cast_like(input: Tensor, target: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return input.to(target.dtype)


def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    return inbook.where(condition, input, other)  # type: ignore[no-any-return]


def is_inf(input: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return input.isinf()
    if detect_negative or detect_positive:
        return input.isneginf() if detect_negative else input.isposinf()
    return inbook.zeros_like(input, dtype=inbook.bool)


def elu(input: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(input, alpha)


def selu(input: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return F.elu(input, alpha) * gamma


def leaky_relu(input: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(input, alpha)


def prelu(input: Tensor, slope: Tensor) -> Tensor:
    return where(input > 0, input, input * slope)


def hard_sigmoid(input: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (input * alpha + beta).clamp(0, 1)


def gelu(input: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return F.gelu(input, approximate)
