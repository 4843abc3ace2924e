"""Padding the edges of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import integers
from inbook.ops.autocasting import lower_precision_for
from inbook.ops.copying import named
from inbook.ops.joining import cat
from inbook.ops.rearranging import flip

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# Each mode, and the start of the name that PyTorch prints for it.
_MODES = {"constant": "", "reflect": "ReflectionPad", "replicate": "ReplicationPad", "circular": ""}


def _cropped(input: Tensor, dim: int, before: int, after: int) -> Tensor:
    """Cut off what the negative amounts ask for."""
    start, cut = max(-before, 0), max(-before, 0) + max(-after, 0)
    if cut > input.shape[dim]:
        raise RuntimeError(f"can't crop {cut} from dimension {dim}, of size {input.shape[dim]}")
    return input.narrow(dim, start, input.shape[dim] - cut) if cut else input


def _with_constant(input: Tensor, amounts: dict[int, tuple[int, int]], value: float) -> Tensor:
    shape, inside = list(input.shape), [slice(None)] * input.ndim
    for dim, (before, after) in amounts.items():
        input = _cropped(input, dim, before, after)
        shape[dim] += before + after
        inside[dim] = slice(max(before, 0), max(before, 0) + input.shape[dim])
    out = input.new_full(shape, value)
    out[tuple(inside)] = input
    return named(out, "ConstantPadNdBackward0")


def _borders(input: Tensor, dim: int, before: int, after: int, mode: str) -> list[Tensor]:
    size = input.shape[dim]
    if mode == "replicate":
        ahead, behind = ((*input.shape[:dim], count, *input.shape[dim + 1 :]) for count in (before, after))
        return [input.narrow(dim, 0, 1).expand(ahead), input.narrow(dim, size - 1, 1).expand(behind)]
    most = size - 1 if mode == "reflect" else size
    if max(before, after) > most:
        raise RuntimeError(
            f"{mode} padding can add at most {most} to each side of dimension {dim}, got {(before, after)}"
        )
    if mode == "circular":
        return [input.narrow(dim, size - before, before), input.narrow(dim, 0, after)]
    return [flip(input.narrow(dim, 1, before), dim), flip(input.narrow(dim, most - after, after), dim)]


def _with_own_elements(input: Tensor, amounts: dict[int, tuple[int, int]], mode: str) -> Tensor:
    if not 1 <= len(amounts) <= 3 or input.ndim - len(amounts) not in (1, 2):
        raise NotImplementedError(
            f"{mode} padding takes two amounts for each of 1 to 3 dimensions that follow (channels) or "
            f"(batch, channels), got {2 * len(amounts)} amounts for a {input.ndim}-D input"
        )
    for dim, (before, after) in amounts.items():
        if mode == "circular":  # what is cropped doesn't wrap round, whereas it is still reflected
            input, before, after = _cropped(input, dim, before, after), max(before, 0), max(after, 0)
        if min(input.shape[dim], input.shape[dim] + before + after) < 1:
            raise RuntimeError(f"{mode} padding needs dimension {dim} to have elements, before and after")
        first, last = _borders(input, dim, max(before, 0), max(after, 0), mode)
        input = _cropped(cat([first, input, last], dim), dim, before, after)
    printed = f"{_MODES[mode]}{len(amounts)}DBackward0" if _MODES[mode] else "CopySlices"
    return named(input.contiguous(), printed)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Add elements at the edges. `pad` is (left, right, top, bottom, ...), from the last dimension back.

    A negative amount crops. The new elements are `value` (0 by default), or with the modes "reflect",
    "replicate" and "circular" a mirror image, the edge repeated, or the far side.
    """
    require_tensor("pad", input=input)
    if isinstance(pad, int):
        raise explained(TypeError(f"pad: expected a tuple of amounts, such as ({pad}, {pad}), got {pad}"))
    sides = integers("pad", pad)
    try:
        if len(sides) % 2 or len(sides) > 2 * input.ndim:
            raise RuntimeError(f"expected two amounts for each of up to {input.ndim} dimensions, got {sides}")
        if mode not in _MODES:
            raise NotImplementedError(f"mode must be one of {list(_MODES)}, got {mode!r}")
        amounts = {input.ndim - 1 - i: (sides[2 * i], sides[2 * i + 1]) for i in range(len(sides) // 2)}
        if mode == "constant":
            return _with_constant(input, amounts, 0 if value is None else value)
        if value:
            raise RuntimeError(f"{mode} padding takes no value, got {value}")
        is_listed = mode == "replicate" or (mode == "reflect" and len(amounts) < 3)  # by the CPU's autocast
        if is_listed and not input.is_cuda and lower_precision_for(input):
            input = input.float()
        return _with_own_elements(input, amounts, mode)
    except RuntimeError as error:
        raise explained(type(error)(f"pad: {error}"), input=input) from None
