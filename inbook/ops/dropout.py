"""Dropout, of single elements or of whole channels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.core.apply import apply
from inbook.core.dtypes import working_dtype
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, real_number
from inbook.ops.generator import default_generator
from inbook.ops.in_place import apply_in_place
from inbook.ops.precision import require_floating

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _infer_dropout(input: Layout, key: Layout, p: Layout) -> Call:
    check_floating("input", input)
    # The mask follows the elements' logical order, so that it is the same for any memory order.
    flat = contiguous(input.dtype if input.on_gpu else working_dtype(input.dtype), input.shape)
    return Call(f"dropout_{flat.dtype.name}", [flat], [flat], [flat], results=[flat.like(input.dtype)])


DROPOUT: Op = Op(
    "dropout",
    Kind.FUSED,
    "input key# p#",
    infer=_infer_dropout,
    printed="MulBackward0",
    gradients=[lambda grad, key, p: apply(DROPOUT, (grad, key, p))],
)


def _probability(function: str, input: Tensor, p: float) -> float:
    require_tensor(function, input=input)
    p = real_number("p", p)
    if not 0 <= p <= 1:
        raise explained(ValueError(f"{function}: the probability must be between 0 and 1, got {p}"))
    return p


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest so that the mean stays the same."""
    p = _probability("dropout", input, p)
    if not training or p == 0:
        return input
    operands = (input, default_generator.draw_key() if p < 1 else 0, p)  # a certainty draws nothing
    return apply_in_place(DROPOUT, input, operands) if inplace else apply(DROPOUT, operands)


def _drop_channels(
    function: str, input: Tensor, leading: int, p: float, training: bool, inplace: bool
) -> Tensor:
    """One draw for each position in the `leading` dimensions."""
    if not training or p == 0:
        return input
    require_floating(function, input)
    scales = input.new_zeros(input.shape[:leading] + (1,) * (input.ndim - leading))
    if p < 1:
        scales.bernoulli_(1 - p).div_(1 - p)
    return input.mul_(scales) if inplace else input * scales


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an (N, C, L) or (C, L) input."""
    p = _probability("dropout1d", input, p)
    if input.ndim not in (2, 3):
        raise explained(RuntimeError("dropout1d: expected a 2-D or 3-D input"), input=input)
    return _drop_channels("dropout1d", input, input.ndim - 1, p, training, inplace)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an (N, C, H, W) input. Dimension 1 is the channels at any rank."""
    p = _probability("dropout2d", input, p)
    if input.ndim != 4:
        warn(f"dropout2d is for 4-D inputs, and got a {input.ndim}-D one; use dropout or dropout1d")
    if input.ndim < 2 and training and 0 < p < 1:
        raise explained(
            RuntimeError("dropout2d: expected an input with channels in dimension 1"), input=input
        )
    return _drop_channels("dropout2d", input, 2, p, training, inplace)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an (N, C, D, H, W) or (C, D, H, W) input."""
    p = _probability("dropout3d", input, p)
    return _drop_channels("dropout3d", input, 2 if input.ndim == 5 else 1, p, training, inplace)
