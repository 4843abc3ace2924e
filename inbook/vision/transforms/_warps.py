"""Rotation and other affine maps. Each pixel of the result looks up where it came from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import inbook
from inbook import Tensor
from inbook.nn.functional import grid_sample
from inbook.vision.transforms._images import (
    Fill,
    Interpolation,
    InterpolationMode,
    Picture,
    as_float_batch,
    fill_values,
    get_image_size,
    interpolation_mode,
    pillow_color,
    pillow_filter,
    restored,
)


def rotate(
    img: Picture,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn anticlockwise by `angle` degrees about the (x, y) of `center`, by default the middle.

    `expand` enlarges the result to hold the whole image. The uncovered corners get `fill`.
    """
    mode, size = interpolation_mode(interpolation), get_image_size(img)
    if isinstance(img, Image.Image):
        pivot = None if center is None else _point("center", center)
        return img.rotate(angle, pillow_filter(mode), expand, pivot, fillcolor=pillow_color(fill, img))
    if expand and center is None and angle % 90 == 0:  # sampling could fall half-way between all pixels
        return img.rot90(int(angle // 90), (-2, -1))
    back = _inverse(_from_middle(center, size), -angle, (0, 0), 1, (0, 0))
    if expand:
        corners = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]]) * np.c_[size] / 2
        reach = np.trunc((back[:, :2] @ corners + back[:, 2:] + np.c_[size] / 2).round(8) * 1e4) / 1e4
        size = (np.ceil(reach.max(1)) - np.floor(reach.min(1))).astype(int).tolist()
    return _warped(img, back, size, mode, fill)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, scale and turn clockwise about `center`, then move by the (x, y) pixels of `translate`.

    `shear` is in degrees: along x, or along (x, y). What is uncovered gets `fill`.
    """
    mode, size = interpolation_mode(interpolation), get_image_size(img)
    if not scale > 0:
        raise ValueError(f"scale must be positive, but got {scale}")
    given: list[float] = list(shear) if isinstance(shear, Sequence) else [shear, 0]
    slants = _point("shear", given * 2 if len(given) == 1 else given)
    shift, pivot = _point("translate", translate), _from_middle(center, size)
    if isinstance(img, Tensor):
        return _warped(img, _inverse(pivot, angle, shift, scale, slants), size, mode, fill)
    back = _inverse(pivot + np.divide(size, 2), angle, shift, scale, slants).ravel().tolist()
    color = pillow_color(fill, img)
    return img.transform(img.size, Image.Transform.AFFINE, back, pillow_filter(mode), fillcolor=color)


def _point(name: str, values: Sequence[float]) -> tuple[float, float]:
    if not isinstance(values, Sequence) or len(values) != 2:
        raise ValueError(f"{name} must be two numbers, (x, y), but got {values!r}")
    return float(values[0]), float(values[1])


def _from_middle(center: Sequence[float] | None, size: Sequence[int]) -> np.ndarray[Any, Any]:
    return np.zeros(2) if center is None else np.subtract(_point("center", center), np.divide(size, 2))


def _inverse(
    pivot: np.ndarray[Any, Any], angle: float, shift: Sequence[float], scale: float, shear: Sequence[float]
) -> np.ndarray[Any, Any]:
    """The 2×3 matrix that takes a point (x, y, 1) of the result back to the source."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    slope_x, slope_y = (math.tan(math.radians(degrees)) for degrees in shear)
    unsheared = np.array([[1, slope_x], [0, 1]]) @ np.array([[1, 0], [slope_y, 1]])
    linear = unsheared @ np.array([[cos, sin], [-sin, cos]]) / scale
    return np.column_stack([linear, pivot - (linear * (pivot + shift)).sum(1)])


def _warped(
    img: Tensor, back: np.ndarray[Any, Any], size: Sequence[int], mode: InterpolationMode, fill: Fill
) -> Tensor:
    """Sample a tensor through `back`, whose coordinates count from the middles of the two images."""
    if mode not in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR):
        raise ValueError(f"A tensor is warped with NEAREST or BILINEAR interpolation, but got {mode}")
    batch = as_float_batch(img)
    x, y = (inbook.arange(side, dtype=batch.dtype, device=batch.device) - (side - 1) / 2 for side in size)
    points = inbook.stack(inbook.broadcast_tensors(x, y[:, None], x.new_ones(())), dim=-1)
    to_grid = batch.new_tensor(back).T / (batch.new_tensor(get_image_size(img)) / 2)
    grid = (points @ to_grid).expand(len(batch), -1, -1, -1)
    warped = grid_sample(batch, grid, mode.value, align_corners=False)
    if fill is not None:
        covered = grid_sample(inbook.ones_like(batch[:1, :1]), grid[:1], mode.value, align_corners=False)
        color = batch.new_tensor(fill_values(fill, img)).reshape(-1, 1, 1)
        warped = warped * covered + (1 - covered) * color
    return restored(warped, img)
