"""Reads image files into tensors, through Pillow."""

from __future__ import annotations

import enum
import io
import os

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

import inbook
from inbook import Tensor
from inbook.core.missing import refusing_others
from inbook.vision._pixels import channels_first

__all__ = ["ImageReadMode", "decode_image", "read_file", "read_image"]

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM")  # some of Pillow's others run programs


class ImageReadMode(enum.Enum):
    """The channels that a decoded image gets."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


_PILLOW_MODES = (None, "L", "LA", "RGB", "RGBA")


class _NoFileError(FileNotFoundError, RuntimeError):
    """A RuntimeError too, since that is what torchvision raises."""


def read_file(path: str | os.PathLike[str]) -> Tensor:
    """Return a file's bytes as a uint8 tensor."""
    try:
        return inbook.from_numpy(np.fromfile(path, np.uint8))
    except FileNotFoundError as error:
        raise _NoFileError(error.errno, error.strerror, os.fspath(path)) from None


def decode_image(
    input: Tensor | str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """Decode a file, given by its path or its bytes, to a uint8 tensor of shape (C, H, W).

    An animated GIF gives (frames, C, H, W), and 16-bit grey gives int32.
    `apply_exif_orientation` turns a photograph the way that the camera was held.
    """
    if isinstance(mode, str) and mode.upper() not in ImageReadMode.__members__:
        raise ValueError(f"mode must be one of {', '.join(ImageReadMode.__members__)}, but got {mode!r}")
    mode = ImageReadMode[mode.upper()] if isinstance(mode, str) else ImageReadMode(mode)
    name, content = (
        ("the bytes", input) if isinstance(input, Tensor) else (os.fspath(input), read_file(input))
    )
    if content.dtype is not inbook.uint8 or content.ndim != 1:
        raise RuntimeError(
            f"decode_image takes a file's bytes in a 1-D uint8 tensor, but got {content.dtype} "
            f"of shape {tuple(content.shape)}"
        )
    try:
        with Image.open(io.BytesIO(content.numpy().tobytes()), formats=_FORMATS) as image:
            if image.format == "GIF":
                frames = [_pixels(frame.convert("RGB"), mode) for frame in ImageSequence.Iterator(image)]
                return frames[0] if len(frames) == 1 else inbook.stack(frames)
            return _pixels(ImageOps.exif_transpose(image) if apply_exif_orientation else image, mode)
    except UnidentifiedImageError:
        raise RuntimeError(f"Can't decode {name}: the format is none of {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise RuntimeError(f"Can't decode {name}: {error}") from error


def _pixels(image: Image.Image, mode: ImageReadMode) -> Tensor:
    if mode is ImageReadMode.UNCHANGED:
        return channels_first(image.convert("L") if image.mode == "1" else image)
    if not image.mode.startswith("I;16"):
        return channels_first(image.convert(_PILLOW_MODES[mode.value]))
    gray = channels_first(image)  # Pillow would clip it to 8 bits
    alpha = [inbook.full_like(gray, 65535)] if mode.name.endswith("ALPHA") else []
    return inbook.cat([gray] * (mode.value - len(alpha)) + alpha)


def read_image(
    path: str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """Read an image file as a uint8 tensor of shape (C, H, W). See `decode_image`."""
    return decode_image(path, mode, apply_exif_orientation)


__getattr__ = refusing_others(__name__, __all__)
