"""Ops that move elements without changing them: casts, clones and fills."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import devices, dtypes
from inbook.core.apply import apply
from inbook.core.array import Array, Storage, announced
from inbook.core.devices import device, memory_format, wants_gpu
from inbook.core.dtypes import dtype
from inbook.core.errors import explained, is_pytorchs, not_a_tensor, require_tensor, type_name
from inbook.core.layout import Layout, channels_last, contiguous, copy_walks
from inbook.core.op import Call, Kind, Op
from inbook.core.tensor_base import TensorBase, cut_here, made_here
from inbook.ops.arguments import check_expands

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def named(tensor: Tensor, printed: str) -> Tensor:
    """Give a new result's grad_fn the name that PyTorch prints for it."""
    if tensor._edge is not None:
        tensor._edge[0].printed = printed
    return tensor


def _infer_copy(source: Layout, target: Layout) -> Call:
    return Call("copy", [target], layouts=copy_walks(source, target), attributes=[0])


def zeros_call(out: Layout, input_count: int) -> Call:
    return Call("zero", [out], layouts=[out], attributes=[input_count])


def _infer_assign(old: Layout, new: Layout) -> Call:
    check_expands(new.shape, old.shape, "src")
    return Call("assign", [old], layouts=copy_walks(new, old))


CONVERT = Op(
    "copy",
    Kind.MOVEMENT,
    "input",
    "layout",
    infer=_infer_copy,
    gradients=[lambda grad: grad],
    printed="CloneBackward0",
)
TRANSFER = Op(
    "to",
    Kind.MOVEMENT,
    "input",
    "on_gpu",
    infer=lambda input, on_gpu: Call("transfer", [input.like().on(on_gpu)]),
    gradients=[lambda grad, on_gpu: moved(grad, not on_gpu)],
    printed="ToCopyBackward0",
)
FULL = Op("full", Kind.CREATION, "value#", "layout", infer=_infer_copy)
ASSIGN = Op(
    "copy_",
    Kind.MOVEMENT,
    "self src#",
    infer=_infer_assign,
    printed="CopyBackwards",
    gradients=[lambda grad, self_layout: filled(self_layout.like(), 0), lambda grad: grad],
)


def convert(input: Tensor, layout: Layout) -> Tensor:
    """It stays on its device."""
    return apply(CONVERT, (input,), (layout,))


def moved(input: Tensor, on_gpu: bool) -> Tensor:
    return input if input._array.layout.on_gpu is on_gpu else apply(TRANSFER, (input,), (on_gpu,))


def check_fits(value: Any, target: dtype) -> None:
    """Refuse a number that would silently wrap round in an integer dtype."""
    if target.category == dtypes.INTEGER and isinstance(value, int | float | np.number):
        low, high = dtypes.integer_range(target)
        if not (-high if target is dtypes.uint8 else low) <= value <= high:
            raise explained(
                RuntimeError(f"the value {value} cannot be converted to {target.name} without overflow")
            )


def filled(layout: Layout, value: float) -> Tensor:
    return apply(FULL, (value,), (layout,))


def formatted(layout: Layout, dtype: dtype, wanted: memory_format) -> Layout:
    """The dense layout that a `memory_format=` argument asks for."""
    if wanted is devices.preserve_format:
        return layout.like(dtype)
    if wanted is devices.contiguous_format:
        return layout.like(dtype) if layout.hidden else contiguous(dtype, layout.shape).on(layout.on_gpu)
    if wanted is not devices.channels_last:
        raise TypeError(f"memory_format must be one such as inbook.channels_last, got {type_name(wanted)}")
    if layout.ndim != 4:
        raise RuntimeError(f"channels_last needs a 4-D tensor, got shape {layout.shape}")
    return channels_last(dtype, layout.shape, hidden=False).on(layout.on_gpu)


def clone(input: Tensor, *, memory_format: memory_format = devices.preserve_format) -> Tensor:
    """Return a copy with its own memory. Gradients flow back through it."""
    require_tensor("clone", input=input)
    layout = input._array.layout
    return convert(input, formatted(layout, layout.dtype, memory_format))


def is_contiguous(self: Tensor, memory_format: memory_format = devices.contiguous_format) -> bool:
    """Return whether the elements lie in memory in order, with no gaps."""
    layout = self._array.layout.reported
    if memory_format is devices.contiguous_format:
        return layout.is_contiguous
    return layout.ndim == 4 and layout.serves_as(formatted(layout, layout.dtype, memory_format))


def make_contiguous(self: Tensor, memory_format: memory_format = devices.contiguous_format) -> Tensor:
    """Return this tensor if it is contiguous, or else a contiguous copy."""
    return self if is_contiguous(self, memory_format) else clone(self, memory_format=memory_format)


def cast(input: Tensor, dtype: dtype) -> Tensor:
    layout = input._array.layout
    return input if layout.dtype is dtype else named(convert(input, layout.like(dtype)), "ToCopyBackward0")


def to(
    self: Tensor,
    *targets: Any,
    device: str | device | None = None,
    dtype: dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format = devices.preserve_format,
) -> Tensor:
    """Return this tensor with another dtype, device or memory format; itself if nothing would change.

    The source may be changed as soon as this returns, which satisfies either value of `non_blocking`.
    """
    flags = [target for target in targets if isinstance(target, bool)]  # non_blocking, then copy
    copy = copy or any(flags[1:])
    for target in targets[: len(targets) - len(flags)]:
        if isinstance(target, TensorBase):
            dtype, device = target._array.layout.dtype, devices.device_of(target._array.layout.on_gpu)
        elif isinstance(target, str | int | devices.device):
            device = devices.device(target)
        elif is_pytorchs(target):
            raise not_a_tensor("to", "the target", target, "a Tensor, dtype or device")
        elif target is not None:
            dtype = dtypes.as_dtype(target)
    layout = self._array.layout
    dtype = dtypes.as_dtype(dtype, layout.dtype)
    if wants_gpu(device, layout.on_gpu) is not layout.on_gpu:
        return to(moved(self, not layout.on_gpu), dtype=dtype, memory_format=memory_format)
    in_format = memory_format is devices.preserve_format or is_contiguous(self, memory_format)
    if dtype is layout.dtype and in_format and not copy:
        return self
    return named(convert(self, formatted(layout, dtype, memory_format)), "ToCopyBackward0")


def detach(input: Tensor) -> Tensor:
    """Return a tensor that shares this one's memory, but not its history."""
    require_tensor("detach", input=input)
    detached = made_here(input._array, "detach")
    cut_here(detached, input, "detach")
    return detached


def unwatched(input: Tensor) -> Tensor:
    """Like `detach`, but with its own count of writes, so that backward does not notice them."""
    array = input._array
    array.reveal()
    storage = Storage(array.storage.owner)
    storage.is_shared = array.storage.is_shared = True
    storage.is_read_only = array.storage.is_read_only
    storage.original = array.storage.original or array.storage
    alias = made_here(announced(Array(array.layout, array.pointer, storage), array), "data")
    cut_here(alias, input, "detach")
    return alias
