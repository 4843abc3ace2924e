"""Resizing signals, images and volumes, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.core import dtypes
from inbook.core.devices import device
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import integer, real_number
from inbook.ops.autocasting import lower_precision_for
from inbook.ops.comparison import where
from inbook.ops.copying import cast, named
from inbook.ops.creation import arange, full
from inbook.ops.pooling import adaptive_avg_pool1d, repeat_pixels
from inbook.ops.precision import widened

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# The spatial axes that each mode takes. The others take one to three.
_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_MODES = ("nearest", "nearest-exact", "area", *_AXES)


class _Axis(NamedTuple):
    dim: int
    old: int
    new: int
    step: float  # how far apart the new positions are, in old ones
    device: device

    def numbers(self, start: int, end: int, dtype: dtypes.dtype = dtypes.int64) -> Tensor:
        return arange(start, end, dtype=dtype, device=self.device)


def cubic(distance: Tensor, sharpness: float = -0.75) -> Tensor:
    """Keys' cubic convolution kernel."""
    x = distance.abs()
    near = ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1
    return where(x < 1, near, where(x < 2, (((x - 5) * x + 8) * x - 4) * sharpness, 0))


def _places(axis: _Axis, shift: float, dtype: dtypes.dtype) -> Tensor:
    """`(i + shift) * step` for each new position, exactly, from the step as `dtype` rounds it."""
    step = full((), axis.step, dtype=dtype, device=axis.device)
    return (axis.numbers(0, axis.new, dtypes.float64) + shift) * step


def _nearest(input: Tensor, axis: _Axis, is_exact: bool) -> Tensor:
    places = _places(axis, 0.5 if is_exact else 0, dtypes.float32).float()
    return input.index_select(axis.dim, places.long().clamp(max=axis.old - 1))


def nearest_pixels(x: Tensor, out: Tensor) -> Tensor:
    """The very ops that `interpolate` runs where the factors are not whole."""
    for dim in (3, 2):
        old, new = x.shape[dim], out.shape[dim]
        x = _nearest(x, _Axis(dim, old, new, old / new, x.device), is_exact=False)
    return x


def _taps(axis: _Axis, is_cubic: bool, aligns: bool, dtype: dtypes.dtype) -> tuple[Tensor, Tensor]:
    """The old positions that each new one reads, and their weights: both (taps, new)."""
    places = (_places(axis, 0, dtype) if aligns else _places(axis, 0.5, dtype) - 0.5).to(dtype)
    places = places if is_cubic else places.clamp(min=0)
    read = places.floor() + (axis.numbers(-1, 3) if is_cubic else axis.numbers(0, 2))[:, None]
    weights = cubic(read - places) if is_cubic else 1 - (read - places).abs()
    return read.long().clamp(0, axis.old - 1), weights


def _antialiased_taps(axis: _Axis, is_cubic: bool, dtype: dtypes.dtype) -> tuple[Tensor, Tensor]:
    """As Pillow does: the filter widens with the step, so that every old position counts."""
    width = max(axis.step, 1)
    reach = width * (2 if is_cubic else 1)
    centres = _places(axis, 0.5, dtype).to(dtype)
    first = (centres - reach + 0.5).floor().clamp(min=0)
    read = first + axis.numbers(0, min(2 * math.ceil(reach) + 1, axis.old))[:, None]
    distances = (read + 0.5 - centres) / width
    weights = cubic(distances, -0.5) if is_cubic else (1 - distances.abs()).relu()
    weights = where(read < axis.old, weights, 0)
    return read.long().clamp(max=axis.old - 1), weights / weights.sum(0)


def _blended(input: Tensor, axis: _Axis, mode: str, aligns: bool, antialias: bool) -> Tensor:
    if mode == "area":
        rows = input.movedim(axis.dim, -1)
        means = adaptive_avg_pool1d(rows.flatten(1, -2), axis.new)
        return means.unflatten(1, rows.shape[1:-1]).movedim(-1, axis.dim)
    if antialias:
        positions, weights = _antialiased_taps(axis, mode == "bicubic", input.dtype)
    else:
        positions, weights = _taps(axis, mode == "bicubic", aligns, input.dtype)
    # With the axis first, each tap moves whole rows of memory.
    rows = input.movedim(axis.dim, 0).contiguous()
    weights = weights.view(*weights.shape, *(1,) * (input.ndim - 1))
    return (rows[positions] * weights).sum(0).movedim(0, axis.dim)


def _one_for_each(name: str, value: Any, count: int) -> list[Any]:
    is_several = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
    values = list(value) if is_several else [value] * count
    if len(values) != count:
        raise ValueError(f"expected a {name} for each of the input's {count} spatial dimensions, got {value}")
    return values


def _axes(input: Tensor, size: Any, scale_factor: Any, aligns: bool, recomputes: bool) -> list[_Axis]:
    old = tuple(input.shape[2:])
    if (size is None) == (scale_factor is None):
        raise ValueError("give either size or scale_factor")
    if size is not None:
        if recomputes:
            raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
        factors, new = None, [integer("size", each) for each in _one_for_each("size", size, len(old))]
    else:
        factors = [
            real_number("scale_factor", f) for f in _one_for_each("scale_factor", scale_factor, len(old))
        ]
        new = [math.floor(length * factor) for length, factor in zip(old, factors, strict=True)]
    if min(*old, *new) < 1:
        raise RuntimeError(f"sizes must be positive, but this would resize {old} to {tuple(new)}")
    axes = []
    for d, (before, after) in enumerate(zip(old, new, strict=True)):
        if aligns:
            step = (before - 1) / (after - 1) if after > 1 else 0
        else:
            step = 1 / factors[d] if factors and not recomputes else before / after
        axes.append(_Axis(d + 2, before, after, step, input.device))
    return axes


def _check_mode(ndim: int, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in _MODES:
        raise NotImplementedError(f"mode must be one of {list(_MODES)}, got {mode!r}")
    if align_corners is not None and mode not in _AXES:
        raise ValueError(f"align_corners is only for the modes {list(_AXES)}, got {mode!r}")
    if antialias and (_AXES.get(mode) != 2 or ndim != 4):
        raise ValueError("antialias is only for the modes 'bilinear' and 'bicubic', on a 4-D input")
    if not 3 <= ndim <= 5 or _AXES.get(mode, ndim - 2) != ndim - 2:
        wanted = f"{_AXES[mode] + 2}-D" if mode in _AXES else "3-D, 4-D or 5-D"
        raise NotImplementedError(
            f"mode {mode!r} needs a {wanted} input (batch, channels, ...), got {ndim}-D"
        )


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after (batch, channels) to `size`, or by `scale_factor`.

    The modes are "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear" and "area".
    `align_corners` lines up the centres of the corner pixels, instead of their outer edges.
    `antialias` blurs an image as much as shrinking it calls for.
    """
    require_tensor("interpolate", input=input)
    try:
        _check_mode(input.ndim, mode, align_corners, antialias)
        aligns = bool(align_corners)
        axes = _axes(input, size, scale_factor, aligns, bool(recompute_scale_factor))
    except (RuntimeError, ValueError) as error:
        raise explained(type(error)(f"interpolate: {error}"), input=input) from None
    if mode != "area" and input.is_cuda and lower_precision_for(input):
        input = input.float()  # autocast lists the other modes
    printed = f"Upsample{mode.title().replace('-', '')}{len(axes)}D{'Aa' * antialias}Backward0"
    if mode.startswith("nearest"):
        factors = tuple(axis.new // axis.old for axis in axes)
        is_whole = all(a.old * n == a.new and a.step == 1 / n for a, n in zip(axes, factors, strict=True))
        if is_whole and len(axes) == 2 and input.dtype.is_floating_point and input.shape[1]:
            return named(repeat_pixels(input, factors), printed)
        for axis in reversed(axes):
            input = _nearest(input, axis, mode == "nearest-exact")
        return named(input, printed)
    is_bytes = input.dtype is dtypes.uint8 and mode in ("bilinear", "bicubic")
    out = input.float() if is_bytes else widened("interpolate", input)
    for axis in reversed(axes):
        # As in PyTorch, a factor too small to change the size still moves the samples of plain bicubic.
        is_left_alone = axis.new == axis.old and (mode != "bicubic" or antialias or axis.step == 1)
        out = out if is_left_alone else _blended(out, axis, mode, aligns, antialias)
    out = out.round().clamp(0, 255) if is_bytes else out
    return named(cast(out.clone() if out is input else out.contiguous(), input.dtype), printed)
