"""The v2 transforms. Most are the first version's, made to take whole samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image

import inbook
from inbook import Tensor
from inbook.vision.transforms import _augment, _base, _fixed, _random_color, _random_geometry
from inbook.vision.transforms._base import Step, below
from inbook.vision.transforms.v2 import functional as F
from inbook.vision.transforms.v2._samples import OfSteps, OnSamples
from inbook.vision.tv_tensors import Image


class Compose(OfSteps):
    """Applies `transforms` one after the other."""


class RandomApply(OfSteps, _base.RandomApply):
    """Applies all of `transforms` with probability `p`, and otherwise none."""


class RandomChoice(OfSteps, _base.RandomChoice):
    """Applies one of `transforms`, picked with the weights `p`."""

    def _steps(self) -> Sequence[Step]:
        weights = self.p or [1] * len(self.transforms)
        chances = inbook.tensor([weight / sum(weights) for weight in weights], device="cpu")
        return [self.transforms[int(inbook.multinomial(chances, 1))]]


class Identity(OnSamples):
    """Changes nothing."""

    def _change(self, img: Any, drawn: None) -> Any:
        return img


class Lambda(OnSamples, _base.Lambda):
    """Applies the function `lambd` to each part of a sample, or to each that is of one of `types`."""

    _takes = (object,)
    _keeps_marks = False

    def __init__(self, lambd: Step, *types: type) -> None:
        super().__init__(lambd)
        self.types = types or (object,)

    def _change(self, img: Any, drawn: None) -> Any:
        return self.lambd(img) if isinstance(img, self.types) else img


class ToImage(OnSamples):
    """Makes an `Image` from a tensor, a PIL image or an (H, W, C) NumPy array, with no scaling."""

    _takes = (Tensor, PIL.Image.Image, np.ndarray)

    def _change(self, img: Any, drawn: None) -> Any:
        return F.to_image(img)


class ToPureTensor(OnSamples):
    """Makes a plain tensor of each `Image`."""

    _takes = (Image,)
    _keeps_marks = False

    def _change(self, img: Any, drawn: None) -> Any:
        return img.view(img.shape)


class ToDtype(OnSamples):
    """Changes the dtype of image tensors. `scale` also scales the values, so that white stays white."""

    _takes = (Tensor,)

    def __init__(self, dtype: inbook.dtype, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, inbook.dtype):
            raise ValueError(f"ToDtype takes one dtype, such as float32, but got {dtype!r}")
        self.dtype, self.scale = dtype, scale

    def _change(self, img: Any, drawn: None) -> Any:
        return F.to_dtype(img, self.dtype, self.scale)


class ConvertImageDtype(ToDtype):
    """Changes the dtype of image tensors and scales their values, so that white stays white."""

    def __init__(self, dtype: inbook.dtype = inbook.float32) -> None:
        super().__init__(dtype, scale=True)


class ToTensor(OnSamples, _fixed.ToTensor):
    """Makes (C, H, W) tensors from PIL images and NumPy arrays, and scales bytes to [0, 1]."""

    _takes = (PIL.Image.Image, np.ndarray)


class PILToTensor(OnSamples, _fixed.PILToTensor):
    """Makes (C, H, W) tensors from PIL images, with no scaling."""

    _takes = (PIL.Image.Image,)


class ToPILImage(OnSamples, _fixed.ToPILImage):
    """Makes PIL images from (C, H, W) tensors and (H, W, C) NumPy arrays. Floats are from 0 to 1."""

    _takes = (Tensor, np.ndarray)


class RandomCrop(OnSamples, _random_geometry.RandomCrop):
    """Pads as `Pad` does, then cuts out `size` at a random place. `pad_if_needed` pads a small image more."""

    @staticmethod
    def _corner(spare_rows: int, spare_columns: int) -> tuple[int, int]:
        return spare_rows and below(spare_rows + 1), spare_columns and below(spare_columns + 1)

    @staticmethod
    def _paddings(asked: list[int], needed: list[int]) -> list[list[int]]:
        return [[some + more for some, more in zip(asked, needed, strict=True)]]


class GaussianBlur(OnSamples, _random_color.GaussianBlur):
    """Blurs with a kernel of odd (width, height). `sigma` is a number, or a range to draw it from."""


class _Augment(OnSamples):
    num_magnitude_bins: int

    def _threshold(self, rung: int) -> float:
        return 255 * _augment.on_ladder(1, 0, self.num_magnitude_bins, rung)

    @staticmethod
    def _draw_negative() -> bool:
        return bool(inbook.rand((), device="cpu") <= 0.5)


class TrivialAugmentWide(_Augment, _augment.TrivialAugmentWide):
    """Applies one random operation of fourteen, at a random strength."""


class RandAugment(_Augment, _augment.RandAugment):
    """Applies `num_ops` random operations of fourteen, at the strength `magnitude`."""


class Normalize(OnSamples, _fixed.Normalize):
    """Computes `(image - mean) / std` for a float tensor of shape (..., C, H, W)."""


class Resize(OnSamples, _fixed.Resize):
    """Resizes to (height, width), or so that the shorter side is `size` and the longer at most `max_size`."""


class CenterCrop(OnSamples, _fixed.CenterCrop):
    """Cuts out the middle. An image that is too small is padded with zeros."""


class Pad(OnSamples, _fixed.Pad):
    """Adds a border: one width for all sides, (sideways, vertical), or (left, top, right, bottom)."""


class Grayscale(OnSamples, _fixed.Grayscale):
    """Removes the colour, leaving one channel or three equal ones."""


class ColorJitter(OnSamples, _random_color.ColorJitter):
    """Changes brightness, contrast, saturation and hue by random factors, in a random order."""


class RandomGrayscale(OnSamples, _random_color.RandomGrayscale):
    """Removes the colour with probability `p`, and keeps the number of channels."""


class RandomInvert(OnSamples, _random_color.RandomInvert):
    """Gives the negative with probability `p`."""


class RandomAutocontrast(OnSamples, _random_color.RandomAutocontrast):
    """Stretches each channel from black to white with probability `p`."""


class RandomEqualize(OnSamples, _random_color.RandomEqualize):
    """Flattens each channel's histogram with probability `p`."""


class RandomSolarize(OnSamples, _random_color.RandomSolarize):
    """With probability `p`, inverts the values that are at least `threshold`."""


class RandomPosterize(OnSamples, _random_color.RandomPosterize):
    """With probability `p`, keeps only the highest `bits` bits of each value."""


class RandomAdjustSharpness(OnSamples, _random_color.RandomAdjustSharpness):
    """With probability `p`, sharpens (a factor above 1) or blurs (below 1)."""


class RandomHorizontalFlip(OnSamples, _random_geometry.RandomHorizontalFlip):
    """Swaps left and right with probability `p`."""


class RandomVerticalFlip(OnSamples, _random_geometry.RandomVerticalFlip):
    """Swaps top and bottom with probability `p`."""


class RandomResizedCrop(OnSamples, _random_geometry.RandomResizedCrop):
    """Cuts out a random rectangle, and resizes it to `size`."""


class RandomRotation(OnSamples, _random_geometry.RandomRotation):
    """Turns by an angle within ±`degrees`, or within (lowest, highest). See `functional.rotate`."""


class RandomAffine(OnSamples, _random_geometry.RandomAffine):
    """Turns, moves, scales and shears at random. See `functional.affine`."""


class RandomErasing(OnSamples, _random_geometry.RandomErasing):
    """With probability `p`, overwrites a rectangle of a tensor (Zhong et al., 2017)."""
