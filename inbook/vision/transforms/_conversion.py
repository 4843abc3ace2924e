"""Between PIL images, NumPy arrays and tensors, and between ranges of pixel values."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from PIL import Image

import inbook
from inbook import Tensor
from inbook.vision._pixels import channels_first
from inbook.vision.transforms._images import white

_MODES_OF_BYTES = {1: ("L",), 2: ("LA",), 3: ("RGB", "YCbCr", "HSV"), 4: ("RGBA", "CMYK", "RGBX")}
_WIDE_MODES = {"int16": "I;16", "int32": "I", "float32": "F"}


def to_tensor(pic: Image.Image | np.ndarray[Any, Any]) -> Tensor:
    """Make a (C, H, W) tensor from a PIL image, or from an (H, W, C) or (H, W) NumPy array.

    Pixels of 8 bits or of 1 are scaled to floats in [0, 1]. Others keep their values.
    """
    if not isinstance(pic, Image.Image | np.ndarray):
        raise TypeError(f"ToTensor takes a PIL image or a NumPy array, but got {type(pic).__name__}")
    tensor = channels_first(pic.convert("L") if isinstance(pic, Image.Image) and pic.mode == "1" else pic)
    return tensor / 255 if tensor.dtype is inbook.uint8 else tensor


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """Make a (C, H, W) tensor from a PIL image, with no scaling."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"PILToTensor takes a PIL image, but got {type(pic).__name__}")
    return channels_first(pic)


def to_pil_image(pic: Tensor | np.ndarray[Any, Any], mode: str | None = None) -> Image.Image:
    """Make a PIL image from a (C, H, W) tensor, an (H, W, C) NumPy array, or either of shape (H, W).

    Floats in [0, 1] become bytes, unless `mode` is "F". By default the channels decide the mode.
    """
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"ToPILImage takes a tensor or a NumPy array, but got {type(pic).__name__}")
    shape = tuple(pic.shape)
    if isinstance(pic, Tensor):
        pic = pic.float() if pic.dtype is inbook.bfloat16 else pic
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy(force=True)
    pixels = pic[..., None] if pic.ndim == 2 else pic
    if pixels.ndim != 3 or pixels.shape[2] not in _MODES_OF_BYTES:
        raise ValueError(
            "ToPILImage takes one image of 1 to 4 channels, as a (C, H, W) tensor or an (H, W, C) array, "
            f"but got the shape {shape}"
        )
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).astype(np.uint8)
    height, width, channels = pixels.shape
    if pixels.dtype == np.uint8:
        modes: tuple[str, ...] = _MODES_OF_BYTES[channels]
    elif channels == 1 and pixels.dtype.name in _WIDE_MODES:
        modes = (_WIDE_MODES[pixels.dtype.name],)
    else:
        raise TypeError(f"No PIL image has {channels} channel(s) of {pixels.dtype}. Convert them to uint8.")
    if mode not in (None, *modes):
        raise ValueError(f"mode must be one of {modes} for {channels} channel(s) of {pixels.dtype}: {mode!r}")
    return Image.frombytes(mode or modes[0], (width, height), pixels.astype(pixels.dtype.type).tobytes())


def convert_image_dtype(image: Tensor, dtype: inbook.dtype = inbook.float32) -> Tensor:
    """Change the dtype and scale the values: white is 1 as a float, and an integer type's largest value."""
    if not isinstance(image, Tensor):
        raise TypeError(
            f"Only a tensor has a dtype, but got {type(image).__name__}. Use PILToTensor() first."
        )
    if image.dtype is dtype or (image.is_floating_point() and dtype.is_floating_point):
        return image.to(dtype)
    old, new = white(image.dtype), white(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / old
    if image.is_floating_point():
        if new * inbook.finfo(image.dtype).eps > 1:
            raise RuntimeError(f"{image.dtype} has too few digits to be scaled to {dtype}")
        # Every integer gets an equal share of [0, 1], and 1 itself must not overflow.
        return (image * (new + 1 - 1e-3)).clamp(max=new).to(dtype)
    if old > new:
        return (image // ((old + 1) // (new + 1))).to(dtype)
    return image.to(dtype) * ((new + 1) // (old + 1))


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """Compute `(tensor - mean) / std` for floats of shape (..., C, H, W).

    `mean` and `std` each hold one number per channel, or one for all. `inplace` overwrites the image.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"Normalize takes a tensor, but got {type(tensor).__name__}. Put ToTensor() first.")
    if not tensor.is_floating_point():
        raise TypeError(f"Normalize takes a float tensor, but got {tensor.dtype}")
    if tensor.ndim < 3:
        raise ValueError(f"Normalize takes a shape of (..., C, H, W), but got {tuple(tensor.shape)}")
    if _is_plain(mean) and _is_plain(std):
        mean, std = _remembered_statistics(tuple(mean), tuple(std), tensor.dtype, tensor.shape, tensor.device)
    else:
        mean, std = _statistics(mean, std, tensor.dtype, tensor.shape, tensor.device)
    return tensor.sub_(mean).div_(std) if inplace else (tensor - mean) / std


def _is_plain(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, int | float) for value in values)


def _per_channel(name: str, values: Any, dtype: inbook.dtype, shape: inbook.Size) -> Tensor:
    statistic = values.to(dtype) if isinstance(values, Tensor) else inbook.as_tensor(values, dtype, "cpu")
    if statistic.ndim != 1:
        return statistic
    if len(statistic) not in (1, shape[-3]):
        raise RuntimeError(
            f"Normalize has {len(statistic)} values of {name}, but the image, of shape "
            f"{tuple(shape)}, has {shape[-3]} channel(s)"
        )
    return statistic.reshape(-1, 1, 1)


def _statistics(
    mean: Any, std: Any, dtype: inbook.dtype, shape: inbook.Size, device: inbook.device
) -> tuple[Tensor, Tensor]:
    offset, scale = _per_channel("mean", mean, dtype, shape), _per_channel("std", std, dtype, shape)
    if not scale.all():
        raise ValueError(f"Normalize would divide by zero: std={std} has a zero as {dtype}")
    return offset.to(device), scale.to(device)


# Making these two tensors costs more than normalising a small image with them.
_remembered_statistics = functools.lru_cache(maxsize=16)(_statistics)
