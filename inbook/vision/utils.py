"""Shows a batch of images as one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

from PIL import Image

import inbook
from inbook import Tensor
from inbook.core.missing import refusing_others

__all__ = ["make_grid", "save_image"]


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay out a (B, C, H, W) batch, or a list of images, as one image. Grey becomes three channels.

    Args:
        tensor: The images. A single one gets no border.
        nrow: The number of images in each row.
        padding: The width of the lines round each image.
        normalize: Whether to map `value_range` to [0, 1].
        value_range: By default, the lowest and highest values.
        scale_each: Whether that default is found for each image apart.
        pad_value: The brightness of the lines.
    """
    if isinstance(tensor, list | tuple) and all(isinstance(image, Tensor) for image in tensor):
        tensor = inbook.stack(tensor)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"make_grid takes a tensor or a list of tensors, but got {type(tensor).__name__}")
    if not 2 <= tensor.ndim <= 4 or len(tensor) == 0:
        raise ValueError(f"make_grid takes images of shape (B, C, H, W), but got {tuple(tensor.shape)}")
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid needs nrow >= 1 and padding >= 0, but got {nrow} and {padding}")
    images = tensor.detach()[(None,) * (4 - tensor.ndim)]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        images = inbook.cat(
            [_stretched(part, value_range) for part in images.split(1 if scale_each else len(images))]
        )
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    down, across = height + padding, width + padding
    grid = images.new_full(
        (channels, -(-count // columns) * down + padding, columns * across + padding), pad_value
    )
    for position, image in enumerate(images):
        top, left = position // columns * down + padding, position % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = (float(images.min()), float(images.max())) if value_range is None else value_range
    values = images if images.is_floating_point() else images.float()
    return (values.clamp(low, high) - low) / max(high - low, 1e-5)


def save_image(
    tensor: Tensor | Sequence[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Write floats from 0 to 1 to an image file. A batch is laid out by `make_grid`, which takes `kwargs`.

    By default the file's suffix decides the `format`.
    """
    grid = make_grid(tensor, **kwargs)
    if not (grid.is_floating_point() or grid.dtype is inbook.bool):
        raise TypeError(f"save_image takes floats from 0 to 1, but got {grid.dtype}. Divide bytes by 255.")
    if len(grid) > 4:
        raise ValueError(
            f"save_image got an image of {len(grid)} channels. A batch has the shape (B, C, H, W)."
        )
    pixels = (grid.float() * 255 + 0.5).clamp(0, 255).to(inbook.uint8)
    Image.fromarray(pixels.permute(1, 2, 0).numpy(force=True)).save(fp, format=format)


__getattr__ = refusing_others(__name__, __all__)
