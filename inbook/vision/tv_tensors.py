"""The mark by which v2 transforms tell images from the other tensors of a sample."""

from __future__ import annotations

from typing import Any

import PIL.Image

import inbook
from inbook.core.missing import refusing_others
from inbook.vision._pixels import channels_first

__all__ = ["Image"]


class Image(inbook.Tensor):
    """A (..., C, H, W) tensor that v2 transforms treat as an image. Ops on it give plain tensors.

    `data` is a PIL image, or anything that `as_tensor` takes, whose memory is then shared.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        *,
        dtype: inbook.dtype | None = None,
        device: Any = None,
        requires_grad: bool | None = None,
    ) -> Image:
        if isinstance(data, PIL.Image.Image):
            data = channels_first(data)
        pixels = inbook.as_tensor(data, dtype=dtype, device=device)
        if pixels.ndim < 2:
            raise ValueError(f"An image has the shape (..., H, W), but got {tuple(pixels.shape)}")
        # A new view changes its class, since `as_subclass` would drop the history.
        image: Any = pixels[None] if pixels.ndim == 2 else pixels.view(pixels.shape)
        if requires_grad not in (None, image.requires_grad):
            image = image.detach().requires_grad_(requires_grad)
        image.__class__ = cls
        return image  # type: ignore[no-any-return]


__getattr__ = refusing_others(__name__, __all__)
