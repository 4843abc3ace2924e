"""Augmentations that pick from one fixed list of operations, each with a ladder of strengths."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import inbook
from inbook.vision.transforms import functional as F
from inbook.vision.transforms._base import Transform, below
from inbook.vision.transforms._images import Fill, Interpolation, InterpolationMode, interpolation_mode, white

_WARPS = ("shear_x", "shear_y", "move_x", "move_y", "rotate")
_ADJUSTMENTS = ("adjust_brightness", "adjust_saturation", "adjust_contrast", "adjust_sharpness")
_WITH_STRENGTH = (*_WARPS, *_ADJUSTMENTS, "posterize", "solarize")
_OPERATIONS = ("identity", *_WITH_STRENGTH, "autocontrast", "equalize")  # a draw is a position here


def on_ladder(first: float, last: float, rungs: int, rung: int) -> float:
    """One of `rungs` even steps, rounded like PyTorch's `linspace`: the last bit can change a pixel."""
    ends = np.array([first, last], np.float32)
    step = float((ends[1] - ends[0]) / (rungs - 1))
    start, count = (ends[0], rung) if rung < rungs // 2 else (ends[1], rung - rungs + 1)
    return float(np.float32(float(start) + step * count))


class _Augment(Transform):
    def __init__(self, num_magnitude_bins: int, interpolation: Interpolation, fill: Fill) -> None:
        super().__init__()
        if num_magnitude_bins < 2:
            raise ValueError(f"num_magnitude_bins must be at least 2, but got {num_magnitude_bins}")
        self.num_magnitude_bins, self.fill = num_magnitude_bins, fill
        self.interpolation = interpolation_mode(interpolation)

    @staticmethod
    def _draw_negative() -> bool:
        return bool(below(2))

    def _threshold(self, rung: int) -> float:
        return on_ladder(255, 0, self.num_magnitude_bins, rung)

    def _strength(self, operation: str, rung: int, strongest: tuple[float, ...]) -> float:
        """`strongest` has the top rung of each warp, of the adjustments, and of the bits to drop."""
        bins = self.num_magnitude_bins
        if operation not in _WITH_STRENGTH:
            return 0
        if operation == "posterize":
            return 8 - round(rung / ((bins - 1) / strongest[-1]))
        if operation == "solarize":
            return self._threshold(rung)
        top = strongest[_WARPS.index(operation) if operation in _WARPS else -2]
        strength = on_ladder(0, top, bins, rung)
        return -strength if self._draw_negative() else strength

    def _change(self, img: Any, drawn: list[tuple[str, float]]) -> Any:
        for operation, strength in drawn:
            img = self._operate(img, operation, strength)
        return img

    def _operate(self, img: Any, operation: str, strength: float) -> Any:
        along = (1, 0) if operation.endswith("_x") else (0, 1)
        match operation:
            case "shear_x" | "shear_y":
                shear = [math.degrees(math.atan(strength)) * each for each in along]
                return F.affine(img, 0, (0, 0), 1, shear, self.interpolation, self.fill, center=(0, 0))
            case "move_x" | "move_y":
                shift = [int(strength) * each for each in along]
                return F.affine(img, 0, shift, 1, 0, self.interpolation, self.fill)
            case "rotate":
                return F.rotate(img, strength, self.interpolation, fill=self.fill)
            case "posterize":
                return F.posterize(img, int(strength))
            case "solarize":
                top = white(img.dtype) if isinstance(img, inbook.Tensor) else 255
                return F.solarize(img, strength * top / 255)
            case "autocontrast" | "equalize":
                return getattr(F, operation)(img)
        return getattr(F, operation)(img, 1 + strength) if operation in _ADJUSTMENTS else img


class TrivialAugmentWide(_Augment):
    """Applies one random operation of fourteen, at a random strength (Müller and Hutter, 2021)."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _draw(self, img: Any) -> list[tuple[str, float]]:
        operation = _OPERATIONS[below(len(_OPERATIONS))]
        rung = below(self.num_magnitude_bins) if operation in _WITH_STRENGTH else 0
        return [(operation, self._strength(operation, rung, (0.99, 0.99, 32, 32, 135, 0.99, 6)))]


class RandAugment(_Augment):
    """Applies `num_ops` random operations of fourteen, at the strength `magnitude` (Cubuk et al., 2019)."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(f"magnitude must be from 0 to {num_magnitude_bins - 1}, but got {magnitude}")
        self.num_ops, self.magnitude = num_ops, magnitude

    def _draw(self, img: Any) -> list[tuple[str, float]]:
        strongest = (0.3, 0.3, *(150 / 331 * side for side in F.get_image_size(img)), 30, 0.9, 4)
        operations = (_OPERATIONS[below(len(_OPERATIONS))] for _ in range(self.num_ops))
        return [(each, self._strength(each, self.magnitude, strongest)) for each in operations]
