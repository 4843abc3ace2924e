"""Random crops, flips and warps. They draw what torchvision's draw, in its order."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import inbook
from inbook.vision.transforms import functional as F
from inbook.vision.transforms._base import Sometimes, Transform, below, uniform
from inbook.vision.transforms._geometry import margins
from inbook.vision.transforms._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Sizes,
    fill_values,
    height_and_width,
    interpolation_mode,
)

_Box = tuple[int, int, int, int]  # top, left, height, width
_TRIES = 10


def _interval(name: str, ends: float | Sequence[float], least: float = -math.inf) -> list[float]:
    """One number stands for as much on either side of zero."""
    pair = [float(end) for end in ends] if isinstance(ends, Sequence) else [-float(ends), float(ends)]
    if len(pair) != 2 or not least <= pair[0] <= pair[1]:
        limit = f", from {least} up" if math.isfinite(least) else ", or one number that is not negative"
        raise ValueError(f"{name} must be (lowest, highest){limit}, but got {ends}")
    return pair


def _rectangles(area: int, scale: Sequence[float], ratio: Sequence[float]) -> Iterator[tuple[int, int]]:
    """A few pairs of sides. Their ratio is uniform in its logarithm, so tall is as likely as wide."""
    low, high = inbook.tensor(ratio, device="cpu").log().tolist()
    for _ in range(_TRIES):
        share = area * uniform(*scale)
        stretch = float(inbook.empty(1, device="cpu").uniform_(low, high).exp())
        yield round(math.sqrt(share * stretch)), round(math.sqrt(share / stretch))


class RandomHorizontalFlip(Sometimes):
    """Swaps left and right with probability `p`."""

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.hflip(img) if drawn else img


class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom with probability `p`."""

    def _change(self, img: Any, drawn: bool) -> Any:
        return F.vflip(img) if drawn else img


class RandomCrop(Transform):
    """Pads as `Pad` does, then cuts out `size` at a random place. `pad_if_needed` pads a small image more."""

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        margins(0 if padding is None else padding, padding_mode)
        self.size = height_and_width(size)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: tuple[int, int]) -> _Box:
        """Draw the (top, left, height, width) of a crop."""
        return *RandomCrop._corner(*_spare(F.get_dimensions(img)[1:], output_size)), *output_size

    @staticmethod
    def _corner(spare_rows: int, spare_columns: int) -> tuple[int, int]:
        return (below(spare_rows + 1), below(spare_columns + 1)) if spare_rows or spare_columns else (0, 0)

    def _draw(self, img: Any) -> Any:
        _, height, width = F.get_dimensions(img)
        left, top, right, bottom = margins(0 if self.padding is None else self.padding, self.padding_mode)
        height, width = top + height + bottom, left + width + right
        rows, columns = 0, 0
        if self.pad_if_needed:
            rows, columns = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
        corner = self._corner(*_spare((height + 2 * rows, width + 2 * columns), self.size))
        return self._paddings([left, top, right, bottom], [columns, rows] * 2), corner

    @staticmethod
    def _paddings(asked: list[int], needed: list[int]) -> list[list[int]]:
        return [asked, needed]

    def _change(self, img: Any, drawn: Any) -> Any:
        paddings, (top, left) = drawn
        for padding in filter(any, paddings):
            img = F.pad(img, padding, self.fill, self.padding_mode)
        return F.crop(img, top, left, *self.size)


def _spare(sides: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    if sides[0] < size[0] or sides[1] < size[1]:
        raise ValueError(
            f"The crop, {tuple(size)}, is larger than the image, {tuple(sides)}. "
            "Resize first, or pass pad_if_needed=True."
        )
    return sides[0] - size[0], sides[1] - size[1]


class RandomResizedCrop(Transform):
    """Cuts out a random rectangle, and resizes it to `size`.

    `scale` bounds its share of the image's area, and `ratio` its width over its height.
    """

    def __init__(
        self,
        size: Sizes,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size = height_and_width(size)
        self.scale, self.ratio = tuple(_interval("scale", scale, 0)), tuple(_interval("ratio", ratio, 0))
        self.interpolation, self.antialias = interpolation_mode(interpolation), antialias

    @staticmethod
    def get_params(img: Any, scale: Sequence[float], ratio: Sequence[float]) -> _Box:
        """Draw the (top, left, height, width) of a crop. If ten draws don't fit, take the middle."""
        _, rows, columns = F.get_dimensions(img)
        for width, height in _rectangles(rows * columns, scale, ratio):
            if 0 < width <= columns and 0 < height <= rows:
                return below(rows - height + 1), below(columns - width + 1), height, width
        height, width = min(rows, round(columns / min(ratio))), min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _draw(self, img: Any) -> _Box:
        return self.get_params(img, self.scale, self.ratio)

    def _change(self, img: Any, drawn: _Box) -> Any:
        return F.resized_crop(img, *drawn, self.size, self.interpolation, self.antialias)


class RandomRotation(Transform):
    """Turns by an angle within ±`degrees`, or within (lowest, highest). See `functional.rotate`."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = _interval("degrees", degrees), interpolation_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """Draw an angle."""
        return uniform(*degrees)

    def _draw(self, img: Any) -> float:
        return self.get_params(self.degrees)

    def _change(self, img: Any, drawn: float) -> Any:
        return F.rotate(img, drawn, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Turns, moves, scales and shears at random. See `functional.affine`.

    `translate` is the furthest move, as shares of (width, height), and `scale` is (lowest, highest).
    `shear` is a range of degrees along x, or four numbers for x and y.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and not (len(translate) == 2 and 0 <= min(translate) <= max(translate) <= 1):
            raise ValueError(f"translate must be two shares from 0 to 1, but got {translate}")
        if isinstance(shear, Sequence) and len(shear) == 4:
            self.shear: list[float] | None = _interval("shear", shear[:2]) + _interval("shear", shear[2:])
        else:
            self.shear = None if shear is None else _interval("shear", shear)
        self.degrees, self.translate = _interval("degrees", degrees), translate
        self.scale = None if scale is None else _interval("scale", scale, 0)
        self.interpolation, self.fill, self.center = interpolation_mode(interpolation), fill or 0, center

    def _draw(self, img: Any) -> Any:
        angle, shift, shear = uniform(*self.degrees), [0, 0], [0.0, 0.0]
        for axis, share in enumerate(self.translate or ()):
            furthest = share * F.get_image_size(img)[axis]
            shift[axis] = round(uniform(-furthest, furthest))
        scale = uniform(*self.scale) if self.scale else 1.0
        ends = self.shear or []
        for axis in range(len(ends) // 2):
            shear[axis] = uniform(ends[2 * axis], ends[2 * axis + 1])
        return angle, shift, scale, shear

    def _change(self, img: Any, drawn: Any) -> Any:
        angle, shift, scale, shear = drawn
        return F.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


class RandomErasing(Sometimes):
    """With probability `p`, overwrites a rectangle of a tensor (Zhong et al., 2017).

    `scale` bounds its share of the area, and `ratio` its height over its width.
    `value` is a number, one for each channel, or "random" for normal noise.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value must be numbers or 'random', but got {value!r}")
        self.scale, self.ratio = tuple(_interval("scale", scale, 0)), tuple(_interval("ratio", ratio, 0))
        self.value, self.inplace = value, inplace

    def _draw(self, img: Any) -> Any:
        channels, rows, columns = F.get_dimensions(img)
        if super()._draw(img):
            for height, width in _rectangles(rows * columns, self.scale, self.ratio):
                if height < rows and width < columns:
                    if isinstance(self.value, str):
                        patch = inbook.randn(channels, height, width, device="cpu")
                    else:
                        patch = inbook.tensor(fill_values(self.value, img), device="cpu").reshape(-1, 1, 1)
                    return below(rows - height + 1), below(columns - width + 1), height, width, patch
        return None

    def _change(self, img: Any, drawn: Any) -> Any:
        if drawn is None:
            return img
        top, left, height, width, patch = drawn
        return F.erase(img, top, left, height, width, patch, self.inplace)
