"""Moving an image's pixels between its spatial dimensions and its channels."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from inbook.core.devices import contiguous_format
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Shape
from inbook.ops.arguments import integer, per_axis
from inbook.ops.copying import named
from inbook.ops.creation import arange
from inbook.ops.images import Sizes, check_settings
from inbook.ops.padding import pad

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _regrouped(input: Tensor, split: Shape, order: Shape, joined: Shape) -> Tensor:
    """Split the last three dimensions, reorder the parts, and join them, in new memory."""
    parts = input.reshape(math.prod(input.shape[:-3]), *split).permute(0, *order)
    return parts.clone(memory_format=contiguous_format).view(*input.shape[:-3], *joined)


def _checked_factor(function: str, input: Tensor, factor: int) -> int:
    require_tensor(function, input=input)
    if input.ndim < 3 or integer("the factor", factor) < 1:
        message = f"{function}: expected an input (..., channels, height, width) and a positive factor"
        raise explained(RuntimeError(f"{message}, got {factor}"), input=input)
    return int(factor)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread channels over blocks of r × r pixels: (..., C r², H, W) to (..., C, H r, W r)."""
    r = _checked_factor("pixel_shuffle", input, upscale_factor)
    channels, height, width = input.shape[-3:]
    if channels % (r * r):
        raise explained(
            RuntimeError(f"pixel_shuffle: the channels must be a multiple of {r * r}"), input=input
        )
    kept = channels // (r * r)
    out = _regrouped(input, (kept, r, r, height, width), (1, 4, 2, 5, 3), (kept, height * r, width * r))
    return named(out, "PixelShuffleBackward0")


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Gather blocks of r × r pixels into channels: the reverse of `pixel_shuffle`."""
    r = _checked_factor("pixel_unshuffle", input, downscale_factor)
    channels, height, width = input.shape[-3:]
    if height % r or width % r:
        error = RuntimeError(f"pixel_unshuffle: the height and width must be multiples of {r}")
        raise explained(error, input=input)
    rows, columns = height // r, width // r
    out = _regrouped(
        input, (channels, rows, r, columns, r), (1, 3, 5, 2, 4), (channels * r * r, rows, columns)
    )
    return named(out, "PixelUnshuffleBackward0")


class _Patches(NamedTuple):
    places: Tensor  # (pixels in a patch, patches): where each is in the flattened, padded image
    padded: Shape
    sides: Shape  # as `pad` takes them


def _patches(function: str, input: Tensor, size: Shape, **settings: Sizes) -> _Patches:
    kernel, dilation, padding, stride = (per_axis(name, value, 2) for name, value in settings.items())
    padded = (size[0] + 2 * padding[0], size[1] + 2 * padding[1])
    try:
        check_settings(1, kernel_size=kernel, dilation=dilation, stride=stride)
        check_settings(0, padding=padding)
        slack = [padded[d] - (kernel[d] - 1) * dilation[d] for d in (0, 1)]
        if min(*slack, *size) < 1:
            raise RuntimeError(f"an image of size {size} is too small for a kernel of size {kernel}")
    except RuntimeError as error:
        raise explained(RuntimeError(f"{function}: {error}"), input=input) from None
    rows, columns = (
        arange(kernel[d], device=input.device)[:, None] * dilation[d]
        + arange(0, slack[d], stride[d], device=input.device)
        for d in (0, 1)
    )
    places = rows[:, None, :, None] * padded[1] + columns[None, :, None, :]
    sides = (padding[1], padding[1], padding[0], padding[0])
    return _Patches(places.reshape(math.prod(kernel), -1), padded, sides)


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Return each window of an image as a column: (N, C, H, W) to (N, C × window, windows)."""
    require_tensor("unfold", input=input)
    if input.ndim not in (3, 4):
        raise explained(RuntimeError("unfold: expected an input (N, C, H, W) or (C, H, W)"), input=input)
    window = {"kernel_size": kernel_size, "dilation": dilation, "padding": padding, "stride": stride}
    patches = _patches("unfold", input, tuple(input.shape[-2:]), **window)
    pixels = (pad(input, patches.sides) if any(patches.sides) else input).flatten(-2)
    return named(pixels[..., patches.places].flatten(-3, -2), "Im2ColBackward0")


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Put the columns that `unfold` makes back into an image, adding them up where they overlap."""
    require_tensor("fold", input=input)
    window = {"kernel_size": kernel_size, "dilation": dilation, "padding": padding, "stride": stride}
    patches = _patches("fold", input, per_axis("output_size", output_size, 2), **window)
    pixels, count = patches.places.shape
    if input.ndim not in (2, 3) or input.shape[-2] % pixels or input.shape[-1] != count:
        raise explained(RuntimeError(f"fold: expected an input (N, C × {pixels}, {count})"), input=input)
    leading = (*input.shape[:-2], input.shape[-2] // pixels)
    image = input.new_zeros(*leading, math.prod(patches.padded))
    image.index_add_(-1, patches.places.flatten(), input.reshape(*leading, pixels * count))
    return named(
        pad(image.unflatten(-1, patches.padded), [-side for side in patches.sides]), "Col2ImBackward0"
    )
