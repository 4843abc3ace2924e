"""From Pillow's and NumPy's order of dimensions to that of tensors."""

from typing import Any

import numpy as np
from PIL import Image

import inbook
from inbook import Tensor


def channels_first(pic: Image.Image | np.ndarray[Any, Any]) -> Tensor:
    """A (C, H, W) copy of the pixels."""
    pixels = np.asarray(pic)
    if pixels.ndim not in (2, 3):
        raise ValueError(f"An image array has the shape (H, W) or (H, W, C), but got {pixels.shape}")
    planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    if pixels.dtype == np.bool_:  # Pillow's true is the byte 255
        planes = planes.view(np.uint8) != 0
    is_uint16 = pixels.dtype.kind == "u" and pixels.itemsize == 2  # which no tensor dtype is
    return inbook.from_numpy(planes.astype(np.int32 if is_uint16 else planes.dtype.type, order="C"))
