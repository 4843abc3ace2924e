"""The transforms that draw no random numbers. Each holds the arguments of one function."""

from __future__ import annotations

from typing import Any

import inbook
from inbook.vision.transforms import functional as F
from inbook.vision.transforms._base import Transform
from inbook.vision.transforms._geometry import margins
from inbook.vision.transforms._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Sizes,
    height_and_width,
    interpolation_mode,
)


class ToTensor(Transform):
    """Makes a (C, H, W) tensor from a PIL image, or from an (H, W, C) or (H, W) NumPy array.

    Pixels of 8 bits or of 1 are scaled to floats in [0, 1]. Others keep their values.
    """

    def _change(self, img: Any, drawn: None) -> Any:
        return F.to_tensor(img)


class PILToTensor(Transform):
    """Makes a (C, H, W) tensor from a PIL image, with no scaling."""

    def _change(self, img: Any, drawn: None) -> Any:
        return F.pil_to_tensor(img)


class ToPILImage(Transform):
    """Makes a PIL image from a (C, H, W) tensor or an (H, W, C) NumPy array. Floats are from 0 to 1."""

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def _change(self, img: Any, drawn: None) -> Any:
        return F.to_pil_image(img, self.mode)


class ConvertImageDtype(Transform):
    """Changes a tensor's dtype and scales its values, so that white stays white."""

    def __init__(self, dtype: inbook.dtype = inbook.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def _change(self, img: Any, drawn: None) -> Any:
        return F.convert_image_dtype(img, self.dtype)


class Normalize(Transform):
    """Computes `(image - mean) / std` for a float tensor of shape (..., C, H, W).

    `mean` and `std` each hold one number per channel, or one for all. `inplace` overwrites the image.
    """

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def _change(self, img: Any, drawn: None) -> Any:
        return F.normalize(img, self.mean, self.std, self.inplace)


class Resize(Transform):
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""

    def __init__(
        self,
        size: Sizes | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        if size is not None:
            height_and_width(size)
        self.size, self.max_size, self.antialias = size, max_size, antialias
        self.interpolation = interpolation_mode(interpolation)

    def _change(self, img: Any, drawn: None) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """Cuts out the middle. An image that is too small is padded with zeros."""

    def __init__(self, size: Sizes) -> None:
        super().__init__()
        self.size = height_and_width(size)

    def _change(self, img: Any, drawn: None) -> Any:
        return F.center_crop(img, self.size)


class Pad(Transform):
    """Adds a border: one width for all sides, (sideways, vertical), or (left, top, right, bottom)."""

    def __init__(self, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        margins(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _change(self, img: Any, drawn: None) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(Transform):
    """Removes the colour, leaving one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def _change(self, img: Any, drawn: None) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)
