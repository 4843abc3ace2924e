"""What every transform needs to know of an image, which is a PIL image or a (..., C, H, W) tensor."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from PIL import Image

import inbook
from inbook import Tensor

Picture = TypeVar("Picture", Image.Image, Tensor)
Fill: TypeAlias = float | Sequence[float] | None
Sizes: TypeAlias = int | Sequence[int]


class InterpolationMode(enum.Enum):
    """How a value between pixels is found. The last three are for resizing PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


Interpolation: TypeAlias = InterpolationMode | int | str


def interpolation_mode(mode: Interpolation) -> InterpolationMode:
    """The mode that a name, or one of Pillow's constants, stands for."""
    if isinstance(mode, int):
        if mode not in list(Image.Resampling):
            raise ValueError(
                f"interpolation={mode} is no mode. Two sides go in one argument: (height, width)"
            )
        return InterpolationMode[Image.Resampling(mode).name]
    if not isinstance(mode, InterpolationMode | str):
        raise TypeError(f"interpolation must be an InterpolationMode, but got {mode!r}")
    return InterpolationMode(mode)


def pillow_filter(mode: InterpolationMode) -> Image.Resampling:
    return Image.Resampling[mode.name.removesuffix("_EXACT")]


def get_dimensions(img: Image.Image | Tensor) -> list[int]:
    """Return an image's [channels, height, width]."""
    if isinstance(img, Image.Image):
        return [len(img.getbands()), img.height, img.width]
    if not isinstance(img, Tensor):
        raise TypeError(
            f"The image must be a PIL image or a tensor, but got {type(img).__name__}. "
            "For a NumPy array, put ToTensor() or ToPILImage() first."
        )
    if img.ndim < 2:
        raise TypeError(f"An image tensor has the shape (..., H, W), but got {tuple(img.shape)}")
    return [img.shape[-3] if img.ndim > 2 else 1, *img.shape[-2:]]


def get_image_size(img: Image.Image | Tensor) -> list[int]:
    """Return an image's [width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Image.Image | Tensor) -> int:
    """Return the number of an image's channels."""
    return get_dimensions(img)[0]


def whole_numbers(name: str, values: Any, counts: tuple[int, ...]) -> tuple[int, ...]:
    """A number, or a sequence of one of these lengths, as a tuple."""
    listed = tuple(values) if isinstance(values, Sequence) else (values,)
    if not all(isinstance(value, numbers.Real) and float(value).is_integer() for value in listed):
        raise TypeError(f"{name} must be a whole number or a sequence of them, but got {values!r}")
    if len(listed) not in counts:
        raise ValueError(f"{name} must have {' or '.join(map(str, counts))} values, but got {values!r}")
    return tuple(map(int, listed))


def height_and_width(size: Sizes, name: str = "size") -> tuple[int, int]:
    """One number stands for a square."""
    sides = whole_numbers(name, size, (1, 2))
    if min(sides) <= 0:
        raise ValueError(f"{name} must be positive, but got {size!r}")
    return sides[0], sides[-1]


def white(dtype: inbook.dtype) -> int:
    """The brightest value of a pixel."""
    return 1 if dtype.is_floating_point or dtype is inbook.bool else inbook.iinfo(dtype).max


def as_float_batch(img: Tensor) -> Tensor:
    """The (N, C, H, W) floats that resampling and convolution take."""
    batch = img.reshape(img.shape[:-3].numel(), *get_dimensions(img))
    return batch if img.dtype is inbook.float64 else batch.float()


def restored(batch: Tensor, like: Tensor) -> Tensor:
    """Undo `as_float_batch`."""
    if not like.is_floating_point():
        lowest = 0 if like.dtype is inbook.bool else inbook.iinfo(like.dtype).min
        batch = batch.round().clamp(lowest, white(like.dtype))
    return batch.to(like.dtype).reshape(*like.shape[:-2], *batch.shape[-2:])


def fill_values(fill: Fill, img: Image.Image | Tensor) -> list[float]:
    """One value for each channel."""
    channels = get_image_num_channels(img)
    values = list(fill) if isinstance(fill, Sequence) else [0 if fill is None else fill]
    if not all(isinstance(value, numbers.Real) for value in values):
        raise TypeError(f"fill must be a number, or one for each channel, but got {fill!r}")
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the image has {channels} channel(s)")
    return values * (channels // len(values))


def pillow_color(fill: Fill, img: Image.Image) -> Any:
    values = [value if img.mode == "F" else int(value) for value in fill_values(fill, img)]
    return values[0] if len(values) == 1 else tuple(values)
