"""The relatives of `relu` and `sigmoid`: smooth, clipped, gated and shrinking activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.core.op import Op
from inbook.ops.activations import fused_activation, sigmoid, tanh
from inbook.ops.arguments import real_number
from inbook.ops.autocasting import in_float32_on_gpu, in_lower_precision, never_autocast
from inbook.ops.comparison import masked_fill, masked_fill_, where
from inbook.ops.copying import named
from inbook.ops.elementwise import Types
from inbook.ops.in_place import apply_in_place
from inbook.ops.precision import narrowed, require_floating, widened
from inbook.ops.views import dim_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# The pair for which a layer's output keeps mean 0 and variance 1.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _run(op: Op, inplace: bool, input: Tensor, *settings: float) -> Tensor:
    return apply_in_place(op, input, (input, *settings)) if inplace else apply(op, (input, *settings))


def _composed(name: str, inplace: bool, input: Tensor, formula: Callable[[Tensor], Tensor]) -> Tensor:
    x = widened(name, input)
    # Backward needs the values that an in-place write is about to replace.
    result = formula(x.clone() if inplace else x)
    return named(input.copy_(result) if inplace else result.to(input.dtype), f"{name.title()}Backward0")


def _plain_elu(x: Tensor, depth: float, slope: float) -> Tensor:
    return where(x > 0, x * slope, x.clamp(max=0).expm1() * depth)


def _plain_softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    is_positive = scaled > 0
    # Not `abs` and `relu`, whose slopes at zero would spoil the derivatives there.
    smooth = where(is_positive, scaled, 0) + where(is_positive, -scaled, scaled).exp().log1p()
    return where(scaled > threshold, x, smooth / beta)


def _plain_hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    return where(x <= low, low, where(x >= high, high, x))


ELU = fused_activation("elu", _plain_elu)
SILU = fused_activation("silu", lambda x: x * sigmoid(x))
SOFTPLUS = fused_activation("softplus", _plain_softplus)
HARDTANH = fused_activation("hardtanh", _plain_hardtanh, types=Types.NUMERIC)
HARDSWISH = fused_activation("hardswish", lambda x: x * _plain_hardtanh(x + 3, 0, 6) / 6)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return the positive elements as they are, and `alpha * (exp(x) - 1)` for the rest."""
    return _run(ELU, inplace, input, real_number("alpha", alpha), 1.0)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `elu`, scaled so that a deep stack of layers keeps mean 0 and variance 1."""
    return _run(ELU, inplace, input, SELU_ALPHA * SELU_SCALE, SELU_SCALE)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return the positive elements as they are, and `alpha * (exp(x / alpha) - 1)` for the rest."""
    if real_number("alpha", alpha) == 0:
        raise explained(RuntimeError("celu: alpha can't be zero"))
    return _composed(
        "celu", inplace, input, lambda x: where(x > 0, x, (x.clamp(max=0) / alpha).expm1() * alpha)
    )


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * sigmoid(x)`, which is also called swish."""
    return _run(SILU, inplace, input)


@in_float32_on_gpu
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above the threshold."""
    return apply(SOFTPLUS, (input, real_number("beta", beta), real_number("threshold", threshold)))


@never_autocast
def logsigmoid(input: Tensor) -> Tensor:
    """Return the logarithm of `sigmoid`, without its underflow."""
    require_floating("logsigmoid", input)
    return named(softplus(input, -1, math.inf).contiguous(), "LogSigmoidBackward0")


@never_autocast
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * tanh(softplus(x))`."""
    return _composed("mish", inplace, input, lambda x: x * tanh(softplus(x)))


def softsign(input: Tensor) -> Tensor:
    """Return `x / (1 + |x|)`."""
    require_tensor("softsign", input=input)
    return input / (input.abs() + 1)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Return the elements limited to a range. Unlike `clamp`, it has no gradient at the limits."""
    require_tensor("hardtanh", input=input)
    low, high = real_number("min_val", min_val), real_number("max_val", max_val)
    if low > high:
        raise explained(ValueError(f"hardtanh: min_val {low} can't be above max_val {high}"))
    if not input.dtype.is_floating_point:
        if not input.dtype.is_signed and low < 0:
            raise explained(RuntimeError(f"hardtanh: min_val {low} is outside {input.dtype.name}"))
        low, high = int(low), int(high)
    return _run(HARDTANH, inplace, input, low, high)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Return the elements limited to the range from 0 to 6."""
    return hardtanh(input, 0, 6, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `relu6(x + 3) / 6`: a sigmoid made of three straight lines."""
    return _composed("hardsigmoid", inplace, input, lambda x: (hardtanh(x, -3, 3) + 3) / 6)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """Return `x * hardsigmoid(x)`."""
    return _run(HARDSWISH, inplace, input)


@in_lower_precision
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a tensor of slopes: one in all, or one for each channel (dimension 1)."""
    require_tensor("prelu", input=input, weight=weight)
    require_floating("prelu", input)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels) or weight.dtype is not input.dtype:
        message = f"prelu: expected one {input.dtype.name} slope, or one for each of {channels} channels"
        raise explained(RuntimeError(message), input=input, weight=weight)
    slopes = weight.reshape(() if weight.numel() == 1 else (channels,) + (1,) * (input.ndim - 2))
    x = widened("prelu", input)
    return narrowed(where(x > 0, x, x * slopes), input, "PreluKernelBackward0")


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """Split a dimension in two, and return the first half times the sigmoid of the second."""
    x, dim = widened("glu", input), dim_of("glu", input, dim)
    if not x.ndim or x.shape[dim] % 2:
        raise explained(RuntimeError(f"glu: dimension {dim} must have an even size"), input=input)
    values, gates = x.split([x.shape[dim] // 2] * 2, dim)
    return narrowed(values * sigmoid(gates), input, "GluBackward0")


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Return the elements above the threshold as they are, and `value` for the rest."""
    require_tensor("threshold", input=input)
    fill = masked_fill_ if inplace else masked_fill
    return named(fill(input, input <= real_number("threshold", threshold), value), "ThresholdBackward0")


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Return the elements with those within `lambd` of zero set to zero."""
    return _composed("hardshrink", False, input, lambda x: where(x.abs() <= lambd, 0, x))


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Return the elements moved towards zero by `lambd`, and no further."""
    if real_number("lambd", lambd) < 0:
        raise explained(RuntimeError(f"softshrink: lambd can't be negative, got {lambd}"))
    return _composed("softshrink", False, input, lambda x: x - x.clamp(-lambd, lambd))


def tanhshrink(input: Tensor) -> Tensor:
    """Return `x - tanh(x)`."""
    require_tensor("tanhshrink", input=input)
    return input - tanh(input)
