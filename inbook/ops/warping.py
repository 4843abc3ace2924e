"""Reading an image at computed positions, as a spatial transformer does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import integers
from inbook.ops.autocasting import Precision, autocasts, never_autocast
from inbook.ops.comparison import where
from inbook.ops.creation import linspace
from inbook.ops.joining import stack
from inbook.ops.precision import narrowed, widened
from inbook.ops.rectifiers import hardtanh
from inbook.ops.resizing import cubic

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_MODES, _PADDING_MODES = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


@never_autocast
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """Return the (N, H, W, 2) grid with which `grid_sample` applies (N, 2, 3) matrices to (N, C, H, W)."""
    matrices, shape = widened("affine_grid", theta), integers("size", size)
    if len(shape) != 4 or min(shape) < 1 or theta.shape != (shape[0], 2, 3):
        error = ValueError(
            f"affine_grid: expected a size (N, C, H, W) and matrices (N, 2, 3), got size {shape}"
        )
        raise explained(error, theta=theta)

    def centres(count: int) -> Tensor:
        edge = 1 if align_corners and count > 1 else (count - 1) / count
        return linspace(-edge, edge, count, dtype=matrices.dtype, device=matrices.device)

    x, y = centres(shape[3]).expand(shape[2:]), centres(shape[2])[:, None].expand(shape[2:])
    points = stack([x, y, x.new_ones(x.shape)], -1).flatten(0, 1)
    return narrowed((points @ matrices.mT).unflatten(1, shape[2:]), theta, "AffineGridGeneratorBackward0")


def _folded(places: Tensor, size: int, padding_mode: str, aligns: bool) -> Tensor:
    """Bring positions outside the image back to the pixel that stands in for them."""
    if padding_mode == "reflection" and size > 1:
        start, span = (0, size - 1) if aligns else (-0.5, size)
        travelled = (places - start) % (2 * span)
        places = where(travelled < span, travelled, 2 * span - travelled) + start
    return places if padding_mode == "zeros" else hardtanh(places, 0, size - 1)


def _taps(
    coordinates: Tensor, size: int, mode: str, padding_mode: str, aligns: bool
) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the pixels that each position reads, and their weights."""
    places = (coordinates + 1) * ((size - 1) / 2) if aligns else (coordinates + 1) * (size / 2) - 0.5
    places = places if mode == "bicubic" else _folded(places, size, padding_mode, aligns)
    below = places.detach().floor()
    past = places - below
    if mode == "bicubic":
        taps = [(_folded(below + i, size, padding_mode, aligns), cubic(past - i)) for i in (-1, 0, 1, 2)]
    elif mode == "bilinear":
        taps = [(below, 1 - past), (below + 1, past)]
    else:
        taps = [(places.round(), past * 0 + 1)]  # so that the grid gets a gradient, of zeros
    inside = [(pixel >= 0) & (pixel < size) for pixel, _ in taps]
    return [
        (where(ok, pixel, 0).long(), weight * ok) for ok, (pixel, weight) in zip(inside, taps, strict=True)
    ]


@autocasts(cpu=Precision.FLOAT32, gpu=Precision.WIDEST)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read (N, C, H, W) images at an (N, H', W', 2) grid of (x, y) positions, which span -1 to 1.

    `padding_mode` says what lies outside: "zeros", the "border" repeated, or a "reflection".
    """
    require_tensor("grid_sample", input=input, grid=grid)
    for name, given, choices in (("mode", mode, _MODES), ("padding_mode", padding_mode, _PADDING_MODES)):
        if given not in choices:
            raise explained(ValueError(f"grid_sample: {name} must be one of {choices}, got {given!r}"))
    has_pixels = input.ndim == 4 and 0 not in input.shape[2:]
    if not has_pixels or grid.ndim != 4 or (len(grid), grid.shape[3]) != (len(input), 2):
        error = RuntimeError("grid_sample: expected images (N, C, H, W) and a grid (N, H', W', 2)")
        raise explained(error, input=input, grid=grid)
    batch, channels, height, width = input.shape
    pixels = widened("grid_sample", input).flatten(2)
    points = widened("grid_sample", grid).flatten(1, 2)[:, None]
    columns, rows = (
        _taps(points[..., d], size, mode, padding_mode, bool(align_corners))
        for d, size in enumerate((width, height))
    )
    first, *others = (
        pixels.gather(2, (row * width + column).expand(batch, channels, -1)) * (row_weight * column_weight)
        for row, row_weight in rows
        for column, column_weight in columns
    )
    return narrowed(sum(others, first).unflatten(2, grid.shape[1:3]), input, "GridSampler2DBackward0")
