"""Comparisons, logic, and choosing between values."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explain_again, explained, not_a_tensor, require_tensor
from inbook.core.mends import broadcast_clash
from inbook.core.tensor_base import TensorBase
from inbook.core.traced import as_float
from inbook.ops.arguments import shapes_of
from inbook.ops.copying import cast, check_fits, named
from inbook.ops.elementwise import Operand, Types, binary, elementwise
from inbook.ops.in_place import apply_in_place, explain_write

if TYPE_CHECKING:
    from inbook._tensor import Tensor

eq = binary("eq", "Return where the elements are equal.", Types.PREDICATE)
ne = binary("ne", "Return where the elements differ.", Types.PREDICATE)
lt = binary("lt", "Return where `input < other`.", Types.PREDICATE)
le = binary("le", "Return where `input <= other`.", Types.PREDICATE)
gt = binary("gt", "Return where `input > other`.", Types.PREDICATE)
ge = binary("ge", "Return where `input >= other`.", Types.PREDICATE)
logical_and = binary("logical_and", "Return where both are nonzero.", Types.PREDICATE)
logical_or = binary("logical_or", "Return where either is nonzero.", Types.PREDICATE)
logical_xor = binary("logical_xor", "Return where exactly one is nonzero.", Types.PREDICATE)
bitwise_and = binary("bitwise_and", "Return the bits that are set in both.", Types.INTEGRAL)
bitwise_or = binary("bitwise_or", "Return the bits that are set in either.", Types.INTEGRAL)
bitwise_xor = binary("bitwise_xor", "Return the bits that are set in exactly one.", Types.INTEGRAL)


bitwise_left_shift = binary("bitwise_left_shift", "Return `input << other`.", Types.INTEGRAL)
bitwise_right_shift = binary("bitwise_right_shift", "Return `input >> other`.", Types.INTEGRAL)


def logical_not(input: Tensor) -> Tensor:
    """Return where the elements are zero."""
    return eq(input, False)


def bitwise_not(input: Tensor) -> Tensor:
    """Return the elements with every bit flipped."""
    require_tensor("bitwise_not", input=input)
    return bitwise_xor(input, True if input.dtype is dtypes.bool else -1)


def isnan(input: Tensor) -> Tensor:
    """Return where the elements are NaN."""
    require_tensor("isnan", input=input)
    return ne(input, input)


def isinf(input: Tensor) -> Tensor:
    """Return where the elements are infinite."""
    return logical_or(eq(input, math.inf), eq(input, -math.inf))


def isposinf(input: Tensor) -> Tensor:
    """Return where the elements are positive infinity."""
    return eq(input, math.inf)


def isneginf(input: Tensor) -> Tensor:
    """Return where the elements are negative infinity."""
    return eq(input, -math.inf)


def isfinite(input: Tensor) -> Tensor:
    """Return where the elements are neither NaN nor infinite."""
    return logical_and(lt(input, math.inf), gt(input, -math.inf))


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Return where `|input - other| <= atol + rtol * |other|`."""
    require_tensor("isclose", input=input, other=other)
    if input.dtype is not other.dtype:
        raise explained(RuntimeError("isclose: the dtypes must match"), input=input, other=other)
    wide = input.dtype if input.dtype.is_floating_point else dtypes.float64
    ours, theirs = cast(input.detach(), wide), cast(other.detach(), wide)
    distance = (ours - theirs).abs()
    close = eq(input, other) | (isfinite(distance) & le(distance, atol + (rtol * theirs).abs()))
    return close | (isnan(input) & isnan(other)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Return whether `isclose` holds for every element."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Return whether two tensors have the same shape and the same elements."""
    require_tensor("equal", input=input, other=other)
    return input.shape == other.shape and bool(eq(input, other).all())


WHERE = elementwise(
    "where",
    "condition input# other#",
    Types.SELECT,
    None,
    lambda grad, condition: where(condition, grad, 0),
    lambda grad, condition: where(condition, 0, grad),
)


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    """Return `input` where the condition holds, and `other` elsewhere."""
    return apply(WHERE, (condition, input, other))


def fill_value(function: str, input: Tensor, value: Operand) -> Operand:
    """The value in the input's own category, so that it promotes nothing."""
    require_tensor(function, input=input)
    if isinstance(value, TensorBase):
        if value.ndim:
            raise explained(
                RuntimeError(f"{function}: the value must be a number or a 0-d tensor"), value=value
            )
        return cast(value, input.dtype)
    if not isinstance(value, int | float | np.number | np.bool_):
        raise not_a_tensor(function, "value", value, "a Tensor or a number")
    check_fits(value, input.dtype)
    converted: float = (bool, int, as_float)[input.dtype.category](value)
    return converted


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """Return a copy with `value` wherever the mask is true."""
    value = fill_value("masked_fill", input, value)
    try:
        return named(where(mask, value, input), "MaskedFillBackward0").contiguous()
    except RuntimeError as error:
        operands = {"input": input, "mask": mask}
        explain_again(error, "masked_fill", broadcast_clash(shapes_of(operands)), **operands)
        raise


def masked_fill_(self: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
    value = fill_value("masked_fill", self, value)
    try:
        return apply_in_place(WHERE, self, (mask, value, self))
    except RuntimeError as error:
        explain_write(error, "masked_fill_", self, mask=mask)
        raise


def _share_of_winner(grad: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return where(loses, 0, where(ties, grad / 2, grad))


maximum = binary(
    "maximum",
    "Return the larger of each pair of elements, or NaN if either is.",
    Types.ANY,
    lambda grad, input, other: _share_of_winner(grad, lt(input, other), eq(input, other)),
    lambda grad, input, other: _share_of_winner(grad, gt(input, other), eq(input, other)),
)
minimum = binary(
    "minimum",
    "Return the smaller of each pair of elements, or NaN if either is.",
    Types.ANY,
    lambda grad, input, other: _share_of_winner(grad, gt(input, other), eq(input, other)),
    lambda grad, input, other: _share_of_winner(grad, lt(input, other), eq(input, other)),
)

CLAMP = elementwise(
    "clamp",
    "input min# max#",
    Types.ANY,
    lambda grad, input, min, max: where(logical_and(ge(input, min), le(input, max)), grad, 0),
    lambda grad, input, min, max: where(logical_and(lt(input, min), lt(min, max)), grad, 0),
    lambda grad, input, min, max: where(logical_or(gt(input, max), lt(max, min)), grad, 0),
    printed="ClampBackward1",
)


def _clamp_operands(input: Tensor, low: Operand | None, high: Operand | None) -> tuple[Operand, ...]:
    require_tensor("clamp", input=input)
    if low is None and high is None:
        raise RuntimeError("clamp: at least one of min and max must be given")
    given = high if low is None else low
    is_float = isinstance(given, float) or (isinstance(given, TensorBase) and given.dtype.is_floating_point)
    widest: tuple[float, float] = (-(2**63), 2**63 - 1)
    if is_float or input.dtype.is_floating_point:
        widest = (-math.inf, math.inf)
    elif input.dtype is dtypes.bool and getattr(given, "dtype", None) is dtypes.bool:
        widest = (False, True)
    return input, widest[0] if low is None else low, widest[1] if high is None else high


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Return the elements limited to the range from `min` to `max`."""
    return apply(CLAMP, _clamp_operands(input, min, max))


def clamp_(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
    return apply_in_place(CLAMP, self, _clamp_operands(self, min, max))


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Return the elements, raised to at least `min`."""
    return named(clamp(input, min=min), "ClampMinBackward0")


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Return the elements, lowered to at most `max`."""
    return named(clamp(input, max=max), "ClampMaxBackward0")


def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """Return 0 where the input is negative, 1 where it is positive, and `values` where it is zero."""
    require_tensor("heaviside", input=input, values=values)
    if input.dtype is not values.dtype:
        raise explained(RuntimeError("heaviside: the dtypes must match"), input=input, values=values)
    return where(eq(input, 0), values, gt(input, 0))
