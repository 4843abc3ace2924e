"""Resize and Upsample, one axis at a time."""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

import inbook
from inbook import Tensor
from inbook.nn import functional as F
from inbook.onnx.operators.signatures import Floats, Ints, Node, axis_of
from inbook.ops.resizing import cubic

Transformation: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy: TypeAlias = Literal["stretch", "not_larger", "not_smaller"]


class _Axis(NamedTuple):
    dim: int
    old: int
    new: int
    # The scale, as a fraction. Dividing by a rounded one could put a whole position just short of itself.
    over: float
    under: float
    crop: Floats = (0, 1)

    def places(self, transformation: str, like: Tensor) -> Tensor:
        """Where each new position lies among the old ones."""
        numbers, last = inbook.arange(self.new, dtype=inbook.float64, device=like.device), self.old - 1
        if transformation in ("align_corners", "tf_crop_and_resize"):
            start, end = self.crop
            if self.new == 1:
                return numbers + (start + end) / 2 * last * (transformation != "align_corners")
            return numbers * ((end - start) * last) / (self.new - 1) + start * last
        if transformation == "asymmetric" or (transformation == "pytorch_half_pixel" and self.new == 1):
            return numbers * self.under / self.over
        shift = 0 if transformation == "tf_half_pixel_for_nn" else -0.5
        if transformation == "half_pixel_symmetric":
            shift += (self.old - self.new * self.under / self.over) / 2
        return (numbers + 0.5) * self.under / self.over + shift


def _axes(input: Tensor, dims: Ints, scales: Floats | None, sizes: Ints | None, policy: str) -> list[_Axis]:
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != len(dims):
        raise ValueError(f"expected either {len(dims)} scales or {len(dims)} sizes, got {scales} and {sizes}")
    if scales and not all(0 < scale < math.inf for scale in scales):
        raise ValueError(f"scales must be positive, got {scales}")
    olds = [input.shape[dim] for dim in dims]
    if scales:  # in float32, as the file has them: 10 × 0.7 is then 7
        news = [int(np.float32(scale) * np.float32(old)) for scale, old in zip(scales, olds, strict=True)]
        return [_Axis(*each, 1) for each in zip(dims, olds, news, scales, strict=True)]
    assert sizes
    if policy == "stretch":
        return [_Axis(dim, old, new, new, old) for dim, old, new in zip(dims, olds, sizes, strict=True)]
    over, under = (min if policy == "not_larger" else max)(
        zip(sizes, olds, strict=True), key=lambda x: x[0] / x[1]
    )
    return [
        _Axis(d, old, int(old * over / under + 0.5), over, under) for d, old in zip(dims, olds, strict=True)
    ]


def _nearest(input: Tensor, axis: _Axis, places: Tensor, rounding: str) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    picked = (
        (places + shift).ceil() if rounding in ("round_prefer_floor", "ceil") else (places + shift).floor()
    )
    return input.index_select(axis.dim, picked.long().clamp(0, axis.old - 1))


def _blended(
    input: Tensor, axis: _Axis, places: Tensor, sharpness: float | None, antialias: int, exclude: int
) -> Tensor:
    narrowing = min(axis.over / axis.under, 1) if antialias else 1
    reach = math.ceil((1 if sharpness is None else 2) / narrowing)
    read = places.floor() + inbook.arange(1 - reach, reach + 1, device=input.device)[:, None]
    distances = (read - places) * narrowing
    weights = (1 - distances.abs()).relu() if sharpness is None else cubic(distances, sharpness)
    if exclude:
        weights = weights * ((read >= 0) & (read < axis.old))
    if exclude or antialias:
        weights = weights / weights.sum(0)
    weights = weights.to(input.dtype).reshape(*read.shape, *[1] * (input.ndim - 1))
    rows = input.movedim(axis.dim, 0).contiguous()
    return (rows[read.long().clamp(0, axis.old - 1)] * weights).sum(0).movedim(0, axis.dim)


def _repeats_pixels(input: Tensor, axes: list[_Axis], transformation: str, rounding: str) -> bool:
    is_plain = (transformation, rounding) == ("asymmetric", "floor") or (
        transformation.endswith("half_pixel") and rounding.startswith("round")
    )
    is_whole = all(axis.dim > 1 and axis.new > 0 and axis.over % axis.under == 0 for axis in axes)
    return is_plain and is_whole and input.ndim == 4 and bool(input.numel())


def resize(
    input: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Transformation = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
    node: Node,
) -> Tensor:
    transformation: str = coordinate_transformation_mode
    if node.opset < 11:  # the second input is then the scales
        scales, transformation = scales or roi, "asymmetric"
        nearest_mode = "floor" if min(scales or [1]) >= 1 else "ceil"
    dims = [axis_of(axis, input.ndim) for axis in axes or range(input.ndim)]
    changed = _axes(input, dims, scales, sizes, keep_aspect_ratio_policy)
    if is_cropped := transformation == "tf_crop_and_resize":
        if len(roi or ()) != 2 * len(dims):
            raise ValueError(f"expected a roi of {2 * len(dims)} numbers, got {roi}")
        changed = [axis._replace(crop=tuple((roi or ())[at :: len(dims)])) for at, axis in enumerate(changed)]
    changed = [axis for axis in changed if axis.over != axis.under or axis.crop != (0, 1)]
    if mode == "nearest" and _repeats_pixels(input, changed, transformation, nearest_mode):
        news = {axis.dim: axis.new for axis in changed}
        return F.interpolate(input, [news.get(dim, input.shape[dim]) for dim in (2, 3)])
    is_exact = mode == "nearest" or input.dtype in (inbook.float32, inbook.float64)
    out = input if is_exact else input.float() if input.dtype.itemsize < 4 else input.double()
    outside = []
    for axis in changed:
        places = axis.places(transformation, input)
        if mode == "nearest":
            out = _nearest(out, axis, places, nearest_mode)
        else:
            out = _blended(
                out, axis, places, cubic_coeff_a if mode == "cubic" else None, antialias, exclude_outside
            )
        if is_cropped:
            outside.append(
                ((places < 0) | (places > axis.old - 1)).reshape(-1, *[1] * (out.ndim - 1 - axis.dim))
            )
    for mask in outside:
        out = out.masked_fill(mask, extrapolation_value)
    if not is_exact and not input.is_floating_point():
        out = out.round().clamp(inbook.iinfo(input.dtype).min, inbook.iinfo(input.dtype).max)
    return out.to(input.dtype).contiguous()


def upsample(
    input: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest", node: Node
) -> Tensor:
    return resize(input, None, scales, mode=mode, node=node._replace(opset=10))
