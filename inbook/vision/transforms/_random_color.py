"""Random changes of colour and sharpness. They draw what torchvision's draw, in its order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import inbook
from inbook.vision.transforms import functional as F
from inbook.vision.transforms._base import Sometimes, Transform, uniform
from inbook.vision.transforms._images import Sizes, height_and_width

_Spread = float | Sequence[float] | None


def _factors(name: str, spread: _Spread) -> tuple[float, float] | None:
    """The range to draw from, or None if it holds only the factor that changes nothing."""
    neutral, least, most = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, math.inf)
    if isinstance(spread, Sequence):
        ends = [float(end) for end in spread]
    else:
        ends = [max(neutral - (spread or 0), least), neutral + (spread or 0)]
    if len(ends) != 2 or not least <= ends[0] <= ends[1] <= most:
        raise ValueError(f"{name} must give a range of factors within [{least}, {most}], but got {spread}")
    return None if ends == [neutral, neutral] else (ends[0], ends[1])


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random factors, in a random order.

    Each argument is the (lowest, highest) factor, or the furthest from no change that the factor may be.
    """

    def __init__(
        self, brightness: _Spread = 0, contrast: _Spread = 0, saturation: _Spread = 0, hue: _Spread = 0
    ) -> None:
        super().__init__()
        self.brightness, self.contrast = _factors("brightness", brightness), _factors("contrast", contrast)
        self.saturation, self.hue = _factors("saturation", saturation), _factors("hue", hue)

    def _draw(self, img: Any) -> Any:
        order = inbook.randperm(4, device="cpu").tolist()
        ranges = (self.brightness, self.contrast, self.saturation, self.hue)
        factors = [ends and uniform(*ends) for ends in ranges]
        adjusters = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)
        return [(adjusters[each], factors[each]) for each in order if ranges[each]]

    def _change(self, img: Any, drawn: Any) -> Any:
        for adjust, factor in drawn:
            img = adjust(img, factor)
        return img


class RandomGrayscale(Sometimes):
    """Removes the colour with probability `p`, and keeps the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img)) if drawn else img


class RandomInvert(Sometimes):
    """Gives the negative with probability `p`."""

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.invert(img) if drawn else img


class RandomAutocontrast(Sometimes):
    """Stretches each channel from black to white with probability `p`."""

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.autocontrast(img) if drawn else img


class RandomEqualize(Sometimes):
    """Flattens each channel's histogram with probability `p`."""

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.equalize(img) if drawn else img


class RandomSolarize(Sometimes):
    """With probability `p`, inverts the values that are at least `threshold`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.solarize(img, self.threshold) if drawn else img


class RandomPosterize(Sometimes):
    """With probability `p`, keeps only the highest `bits` bits of each value."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.posterize(img, self.bits) if drawn else img


class RandomAdjustSharpness(Sometimes):
    """With probability `p`, sharpens (a factor above 1) or blurs (below 1)."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.adjust_sharpness(img, self.sharpness_factor) if drawn else img


class GaussianBlur(Transform):
    """Blurs with a kernel of odd (width, height). `sigma` is a number, or a range to draw it from."""

    def __init__(self, kernel_size: Sizes, sigma: float | Sequence[float] = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = height_and_width(kernel_size, "kernel_size")
        self.sigma = tuple(sigma) if isinstance(sigma, Sequence) else (sigma, sigma)
        if len(self.sigma) != 2 or not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(f"sigma must be a positive number or (lowest, highest), but got {sigma}")

    def _draw(self, img: Any) -> Any:
        return uniform(*self.sigma)

    def _change(self, img: Any, drawn: Any) -> Any:
        return F.gaussian_blur(img, self.kernel_size, drawn)
