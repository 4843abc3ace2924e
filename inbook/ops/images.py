"""What convolution, pooling and batch norm share: their kernels all see channels-last images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.core.apply import apply_all
from inbook.core.dtypes import working_dtype
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape, channels_last
from inbook.core.op import Op
from inbook.ops.copying import named

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# One number for every spatial dimension, or a number for each.
Sizes: TypeAlias = int | Sequence[int]

LARGEST_WINDOW_SETTING = 2**24


def kernel_image(like: Layout, shape: Shape | None = None, *others: Layout) -> Layout:
    """The layout in which a kernel reads or writes an image.

    It is openly channels-last only where PyTorch's would be: when a 4-D operand already is.
    """
    is_open = any(each.order == [0, 2, 3, 1] and not each.hidden for each in (like, *others))
    return channels_last(
        working_dtype(like.dtype), like.shape if shape is None else shape, hidden=not is_open
    )


def stored_image(like: Layout, shape: Shape | None = None) -> Layout:
    """The same for pooling and batch norm, whose kernels on the GPU read and write halves as they are."""
    image = kernel_image(like, shape)
    return image.like(like.dtype) if like.on_gpu and like.dtype.is_floating_point else image


def check_settings(least: int, **settings: Shape) -> None:
    for name, values in settings.items():
        if not all(least <= value <= LARGEST_WINDOW_SETTING for value in values):
            raise RuntimeError(f"{name} must be from {least} to {LARGEST_WINDOW_SETTING:,}, got {values}")


def apply_to_images(function: str, axes: int, op: Op, inputs: tuple[Any, ...], geometry: Any) -> list[Tensor]:
    """Apply a 2-D op to a first input with one or two spatial axes, and with or without a batch."""
    input = inputs[0]
    require_tensor(function, input=input)
    shape = input._array.layout.shape
    if len(shape) == 4 and axes == 2:
        return apply_all(op, inputs, (geometry,))
    if len(shape) not in (axes + 1, axes + 2):
        sizes = "channels, height, width" if axes == 2 else "channels, length"
        wanted = f"a {axes + 2}-D input (batch, {sizes}) or a {axes + 1}-D one"
        raise explained(RuntimeError(f"{function}: expected {wanted}, got shape {shape}"), input=input)
    leading = shape[:-axes]
    images = input.view((1,) * (2 - len(leading)) + leading + (1,) * (2 - axes) + shape[-axes:])
    return [
        named(result.view(result.shape[2 - len(leading) : 2] + result.shape[-axes:]), "SqueezeBackward1")
        for result in apply_all(op, (images, *inputs[1:]), (geometry,))
    ]
