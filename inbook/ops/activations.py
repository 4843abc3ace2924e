"""Activation functions, softmax and dropout."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.dtypes import as_dtype, dtype, working_dtype
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, contiguous, in_order
from inbook.core.op import Call, Kind, Op, Rule
from inbook.ops.arguments import check_floating, integer, real_number, wrap_dim
from inbook.ops.comparison import where
from inbook.ops.copying import cast
from inbook.ops.elementwise import Types, elementwise, unary
from inbook.ops.generator import default_generator
from inbook.ops.in_place import apply_in_place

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


def _gelu_op(name: str, decomposition: Rule) -> Op:
    gradient = elementwise(f"{name}_gradient", "incoming input", Types.FLOATING)
    op = elementwise(
        name,
        "input",
        Types.FLOATING,
        lambda grad, input: apply(gradient, (grad, input)),
        printed="GeluBackward0",
    )
    op.decomposition = decomposition
    return op


_GELUS = {"none": _gelu_op("gelu", _plain_gelu), "tanh": _gelu_op("gelu_tanh", _plain_gelu_tanh)}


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


def softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor:
    """Return the exponentials, scaled to sum to 1 along a dimension."""
    return _along(SOFTMAX, input, dim, dtype)


def log_softmax(input: Tensor, dim: int, dtype: dtype | None = None) -> Tensor:
    """Return the logarithm of `softmax`, without its loss of precision."""
    return _along(LOG_SOFTMAX, input, dim, dtype)


def _infer_dropout(input: Layout, key: Layout, p: Layout) -> Call:
    check_floating("input", input)
    # The mask follows the elements' logical order, so that it is the same for any memory order.
    flat = contiguous(working_dtype(input.dtype), input.shape)
    return Call(f"dropout_{flat.dtype.name}", [flat], [flat], [flat], results=[flat.like(input.dtype)])


DROPOUT: Op = Op(
    "dropout",
    Kind.FUSED,
    "input key# p#",
    infer=_infer_dropout,
    printed="MulBackward0",
    gradients=[lambda grad, key, p: apply(DROPOUT, (grad, key, p))],
)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest so that the mean stays the same."""
    require_tensor("dropout", input=input)
    p = real_number("p", p)
    if not 0 <= p <= 1:
        raise explained(ValueError(f"dropout: the probability must be between 0 and 1, got {p}"))
    if not training or p == 0:
        return input
    operands = (input, default_generator.draw_key(), p)
    return apply_in_place(DROPOUT, input, operands) if inplace else apply(DROPOUT, operands)
