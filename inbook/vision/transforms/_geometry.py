"""Resizing, cropping, padding and flipping."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import inbook
from inbook import Tensor
from inbook.nn.functional import interpolate
from inbook.vision.transforms._conversion import pil_to_tensor, to_pil_image
from inbook.vision.transforms._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    Sizes,
    as_float_batch,
    fill_values,
    get_dimensions,
    height_and_width,
    interpolation_mode,
    pillow_color,
    pillow_filter,
    restored,
    whole_numbers,
)

_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def resize(
    img: Picture,
    size: Sizes | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resize to (height, width), or so that the shorter side is `size` and the longer at most `max_size`.

    `antialias` blurs a tensor as it shrinks, as Pillow always does.
    """
    mode = interpolation_mode(interpolation)
    _, height, width = get_dimensions(img)
    new_height, new_width = _resized(height, width, size, max_size)
    if (new_height, new_width) == (height, width):
        return img
    if isinstance(img, Image.Image):
        if antialias is False:
            warnings.warn("PIL images are always antialiased, whatever antialias says", stacklevel=2)
        return img.resize((new_width, new_height), pillow_filter(mode))
    if mode.value.startswith("nearest"):
        planes = interpolate(img.reshape(-1, 1, height, width), (new_height, new_width), mode=mode.value)
        return planes.reshape(*img.shape[:-2], new_height, new_width)
    if mode not in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        raise NotImplementedError(f"{mode} resizes PIL images only. For a tensor, use BILINEAR or BICUBIC.")
    batch = as_float_batch(img)
    batch = interpolate(batch, (new_height, new_width), mode=mode.value, antialias=bool(antialias))
    return restored(batch, img)


def _resized(height: int, width: int, size: Sizes | None, max_size: int | None) -> tuple[int, int]:
    short, long = sorted((height, width))
    if size is None:
        if max_size is None:
            raise ValueError("Resizing needs a size or a max_size")
        short, long = int(max_size * short / long), max_size
    elif len(whole_numbers("size", size, (1, 2))) == 2:
        if max_size is not None:
            raise ValueError(f"max_size needs size to be one number, but got size={size}")
        return height_and_width(size)
    else:
        wanted = height_and_width(size)[0]
        short, long = wanted, int(wanted * long / short)
        if max_size is not None and max_size <= wanted:
            raise ValueError(f"max_size={max_size} must be greater than size={size}")
        if max_size is not None and long > max_size:
            short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cut out a rectangle. Whatever of it lies outside the image is zero."""
    _, old_height, old_width = get_dimensions(img)
    bottom, right = top + height, left + width
    if isinstance(img, Image.Image):
        return img.crop((left, top, right, bottom))
    inside = img[..., max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if min(top, left, old_height - bottom, old_width - right) >= 0:
        return inside
    return _pasted(inside, img.new_zeros(*img.shape[:-2], height, width), max(-top, 0), max(-left, 0))


def _pasted(img: Tensor, canvas: Tensor, top: int, left: int) -> Tensor:
    canvas[..., top : top + img.shape[-2], left : left + img.shape[-1]] = img
    return canvas


def center_crop(img: Picture, output_size: Sizes) -> Picture:
    """Cut out the middle. An image that is too small is padded with zeros."""
    height, width = height_and_width(output_size)
    _, old_height, old_width = get_dimensions(img)
    top, left = (
        round(spare / 2) if spare >= 0 else -(-spare // 2)
        for spare in (old_height - height, old_width - width)
    )
    return crop(img, top, left, height, width)


def resized_crop(
    img: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Sizes,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Picture:
    """Cut out a rectangle, and resize it."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def margins(padding: Sizes, padding_mode: str) -> tuple[int, ...]:
    """The (left, top, right, bottom) that `padding` stands for."""
    if padding_mode not in _PADDING_MODES:
        raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, but got {padding_mode!r}")
    sides = whole_numbers("padding", padding, (1, 2, 4))
    return sides * (4 // len(sides))


def pad(img: Picture, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Picture:
    """Add a border: one width for all sides, (sideways, vertical), or (left, top, right, bottom).

    The modes are "constant" (`fill`), "edge", "reflect", and "symmetric", which repeats the outermost
    pixel as it reflects. A negative width crops.
    """
    left, top, right, bottom = margins(padding, padding_mode)
    _, height, width = get_dimensions(img)
    if min(left, top, right, bottom) < 0:
        kept = height + min(top, 0) + min(bottom, 0), width + min(left, 0) + min(right, 0)
        if min(kept) <= 0:
            raise ValueError(f"padding={padding} leaves nothing of an image of {height}×{width}")
        img = crop(img, max(-top, 0), max(-left, 0), *kept)
        return pad(img, [max(side, 0) for side in (left, top, right, bottom)], fill, padding_mode)
    if padding_mode == "constant":
        if isinstance(img, Image.Image):
            return ImageOps.expand(img, (left, top, right, bottom), pillow_color(fill, img))
        color = img.new_tensor(fill_values(fill, img)).reshape(*img.shape[-3:-2], 1, 1)
        canvas = color.expand(*img.shape[:-2], top + height + bottom, left + width + right)
        return _pasted(img, canvas.clone(memory_format=inbook.contiguous_format), top, left)
    mode: Any = padding_mode
    rows = np.pad(np.arange(height), (top, bottom), mode)
    columns = np.pad(np.arange(width), (left, right), mode)
    if isinstance(img, Tensor):
        down, across = (inbook.as_tensor(places, device=img.device) for places in (rows, columns))
        return img.index_select(-2, down).index_select(-1, across)
    padded = ImageOps.expand(img, (left, top, right, bottom))  # it has the mode and the palette
    padded.frombytes(Image.fromarray(np.asarray(img)[rows][:, columns]).tobytes())
    return padded


def hflip(img: Picture) -> Picture:
    """Swap left and right."""
    get_dimensions(img)
    return img.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if isinstance(img, Image.Image) else img.flip(-1)


def vflip(img: Picture) -> Picture:
    """Swap top and bottom."""
    get_dimensions(img)
    return img.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if isinstance(img, Image.Image) else img.flip(-2)


def erase(img: Picture, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Picture:
    """Set the `h`×`w` rectangle at row `i` and column `j` to `v`. Only a tensor is changed `inplace`."""
    if isinstance(img, Image.Image):
        return to_pil_image(erase(pil_to_tensor(img), i, j, h, w, v), img.mode)
    get_dimensions(img)
    erased = img if inplace else img.clone()
    erased[..., i : i + h, j : j + w] = v
    return erased
