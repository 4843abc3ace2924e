"""The functions of `transforms.functional`, with those that v2 adds or renames."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.Image

import inbook
from inbook.core.missing import refusing_others
from inbook.vision._pixels import channels_first
from inbook.vision.transforms import functional as _first
from inbook.vision.transforms._images import white
from inbook.vision.transforms.functional import *  # noqa: F403
from inbook.vision.tv_tensors import Image

__all__ = ["get_size", "horizontal_flip", "to_dtype", "to_image", "vertical_flip"]
__all__ += _first.__all__

horizontal_flip = _first.hflip
vertical_flip = _first.vflip


def get_size(inpt: inbook.Tensor | PIL.Image.Image) -> list[int]:
    """Return an image's [height, width]."""
    return _first.get_dimensions(inpt)[1:]


def to_image(inpt: inbook.Tensor | PIL.Image.Image | np.ndarray[Any, Any]) -> Image:
    """Make an `Image` from a tensor, a PIL image or an (H, W, C) NumPy array, with no scaling."""
    if not isinstance(inpt, inbook.Tensor | PIL.Image.Image | np.ndarray):
        raise TypeError(f"to_image takes a tensor, a PIL image or an array, but got {type(inpt).__name__}")
    return Image(inpt if isinstance(inpt, inbook.Tensor) else channels_first(inpt))


def to_dtype(inpt: inbook.Tensor, dtype: inbook.dtype = inbook.float32, scale: bool = False) -> inbook.Tensor:
    """Change a tensor's dtype. `scale` also scales the values, so that white stays white."""
    if not isinstance(inpt, inbook.Tensor):
        raise TypeError(f"to_dtype takes a tensor, but got {type(inpt).__name__}. Use to_image first.")
    if scale and dtype.is_floating_point and not inpt.is_floating_point():
        return inpt.to(dtype) * (1 / white(inpt.dtype))  # v2 multiplies, which rounds unlike dividing
    return _first.convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)


__getattr__ = refusing_others(__name__, __all__)
