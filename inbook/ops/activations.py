"""The commonest activation functions, and softmax."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.dtypes import as_dtype, dtype, working_dtype
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.layout import Layout, contiguous, in_order
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, integer, real_number, wrap_dim
from inbook.ops.autocasting import in_float32_on_gpu
from inbook.ops.comparison import where
from inbook.ops.copying import cast
from inbook.ops.elementwise import Types, elementwise, unary
from inbook.ops.in_place import apply_in_place
from inbook.ops.precision import require_floating

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# Each of these gradients is one pass over memory, where plain ops would take two or three.
RELU_GRADIENT: Op = elementwise(
    "relu_gradient",
    "incoming result",
    Types.FLOATING,
    lambda grad, result: apply(RELU_GRADIENT, (grad, result)),
    lambda grad: grad * 0,
)
SIGMOID_GRADIENT: Op = elementwise(
    "sigmoid_gradient",
    "incoming result",
    Types.FLOATING,
    lambda grad, result: apply(SIGMOID_GRADIENT, (grad, result)),
    lambda grad, incoming, result: grad * incoming * (1 - 2 * result),
)
TANH_GRADIENT: Op = elementwise(
    "tanh_gradient",
    "incoming result",
    Types.FLOATING,
    lambda grad, result: apply(TANH_GRADIENT, (grad, result)),
    lambda grad, incoming, result: grad * incoming * (-2 * result),
)

relu = unary(
    "relu",
    "Return the elements with the negative ones set to zero.",
    Types.NUMERIC,
    lambda grad, out: apply(RELU_GRADIENT, (grad, out)),
)
sigmoid = unary(
    "sigmoid",
    "Return 1 / (1 + exp(-input)).",
    Types.FLOATING,
    lambda grad, out: apply(SIGMOID_GRADIENT, (grad, out)),
)
tanh = unary(
    "tanh",
    "Return the hyperbolic tangents.",
    Types.FLOATING,
    lambda grad, out: apply(TANH_GRADIENT, (grad, out)),
)

LEAKY_RELU = elementwise(
    "leaky_relu",
    "input slope#",
    Types.FLOATING,
    lambda grad, input, slope: where(input > 0, grad, grad * slope),
)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return the elements with the negative ones multiplied by a small slope."""
    operands = (input, real_number("negative_slope", negative_slope))
    return apply_in_place(LEAKY_RELU, input, operands) if inplace else apply(LEAKY_RELU, operands)


def _plain_gelu(input: Tensor) -> Tensor:
    return input * (1 + (input * math.sqrt(0.5)).erf()) / 2


def _plain_gelu_tanh(input: Tensor) -> Tensor:
    return input * (1 + tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * input**3))) / 2


def fused_activation(
    name: str, plain: Callable[..., Tensor], printed: str | None = None, types: Types = Types.FLOATING
) -> Op:
    """An op with a kernel for itself and one for its gradient. `plain(input, *settings)` is its formula."""
    gradient = elementwise(f"{name}_gradient", "incoming input *settings#", Types.FLOATING)
    op = elementwise(
        name,
        "input *settings#",
        types,
        lambda grad, input, settings: apply(gradient, (grad, input, *settings)),
        printed=printed,
    )
    op.decomposition = lambda input, settings: plain(input, *settings)
    return op


_GELUS = {
    "none": fused_activation("gelu", _plain_gelu),
    "tanh": fused_activation("gelu_tanh", _plain_gelu_tanh, "GeluBackward0"),
}


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """Return each element times the chance that a standard normal number is below it."""
    if approximate not in _GELUS:
        raise explained(RuntimeError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}"))
    return apply(_GELUS[approximate], (input,))


def _infer_softmax(kernel: str, input: Layout, dim: int) -> Call:
    check_floating("input", input)
    dim, working = wrap_dim(dim, input.ndim), working_dtype(input.dtype)
    rows = in_order(working, input.shape, sorted(range(input.ndim), key=lambda d: d == dim))
    length = input.shape[dim] if input.ndim else 1
    attributes = [input.numel // max(length, 1), length]
    return Call(
        f"{kernel}_{working.name}", [rows], [rows], (), attributes, [contiguous(input.dtype, input.shape)]
    )


SOFTMAX = Op(
    "softmax",
    Kind.FUSED,
    "input",
    "dim",
    infer=functools.partial(_infer_softmax, "softmax"),
    gradients=[lambda grad, out, dim: out * (grad - (grad * out).sum(dim, keepdim=True))],
)
LOG_SOFTMAX = Op(
    "log_softmax",
    Kind.FUSED,
    "input",
    "dim",
    infer=functools.partial(_infer_softmax, "log_softmax"),
    gradients=[lambda grad, out, dim: grad - out.exp() * grad.sum(dim, keepdim=True)],
)


def _along(op: Op, input: Tensor, dim: int, dtype: dtype | None) -> Tensor:
    require_tensor(op.name, input=input)
    return apply(op, (cast(input, as_dtype(dtype, input.dtype)),), (integer("dim", dim),))


@in_float32_on_gpu
def softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor:
    """Return the exponentials, scaled to sum to 1 along a dimension."""
    return _along(SOFTMAX, input, dim, dtype)


@in_float32_on_gpu
def log_softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor:
    """Return the logarithm of `softmax`, without its loss of precision."""
    return _along(LOG_SOFTMAX, input, dim, dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """Draw from the distribution that the logits give, blurred by `tau` so that it has a gradient.

    With `hard` the result is one-hot, and keeps the gradient of the blurred one.
    """
    require_floating("gumbel_softmax", logits)
    if eps != 1e-10:
        warn("gumbel_softmax: eps has no effect")
    soft = softmax((logits - logits.new_zeros(logits.shape).exponential_().log()) / tau, dim)
    if not hard:
        return soft
    return (
        soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0) - soft.detach() + soft
    )
