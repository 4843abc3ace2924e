"""Steps that a data set applies to each image as it is read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

import inbook

__all__ = ["Compose", "Lambda", "Normalize", "ToTensor"]


class Compose:
    """Applies `transforms` one after the other."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            if isinstance(transform, type) and transform.__module__ == __name__:
                name = transform.__name__
                raise TypeError(f"Compose was given the class {name}. Call it to make a transform: {name}()")
            img = transform(img)
        return img

    def __repr__(self) -> str:
        steps = "".join(f"    {transform}\n" for transform in self.transforms)
        return f"{type(self).__name__}(\n{steps})"


class Lambda:
    """Applies the function `lambd`."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda takes a function, but got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class ToTensor:
    """Makes a (C, H, W) tensor from a PIL image, or from an (H, W, C) or (H, W) NumPy array.

    Pixels of 8 bits or of 1 are scaled to floats in [0, 1]. Others keep their values.
    """

    def __call__(self, pic: Image.Image | np.ndarray[Any, Any]) -> inbook.Tensor:
        if isinstance(pic, Image.Image):
            if pic.mode == "1":
                pic = pic.convert("L")
            elif pic.mode.startswith("I;16"):  # no tensor dtype is unsigned and 16 bits wide
                pic = np.asarray(pic).astype(np.int32)
        elif not isinstance(pic, np.ndarray):
            raise TypeError(f"ToTensor takes a PIL image or a NumPy array, but got {type(pic).__name__}")
        pixels = np.asarray(pic)
        if pixels.ndim not in (2, 3):
            raise ValueError(f"ToTensor takes an image of shape (H, W) or (H, W, C), but got {pixels.shape}")
        planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
        tensor = inbook.from_numpy(planes.copy())
        return tensor / 255 if pixels.dtype == np.uint8 else tensor

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Normalize:
    """Computes `(image - mean) / std` for a float tensor of shape (..., C, H, W).

    `mean` and `std` each hold one number per channel, or one for all. `inplace` overwrites the image.
    """

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        self.mean = mean
        self.std = std
        self.inplace = inplace

    def __call__(self, tensor: inbook.Tensor) -> inbook.Tensor:
        if not isinstance(tensor, inbook.Tensor):
            raise TypeError(
                f"Normalize takes a tensor, but got {type(tensor).__name__}. Put ToTensor() first."
            )
        if not tensor.is_floating_point():
            raise TypeError(f"Normalize takes a float tensor, but got {tensor.dtype}")
        if tensor.ndim < 3:
            raise ValueError(f"Normalize takes a shape of (..., C, H, W), but got {tuple(tensor.shape)}")
        if _is_plain(self.mean) and _is_plain(self.std):
            mean, std = _remembered_statistics(tuple(self.mean), tuple(self.std), tensor.dtype, tensor.shape)
        else:
            mean, std = _statistics(self.mean, self.std, tensor.dtype, tensor.shape)
        return tensor.sub_(mean).div_(std) if self.inplace else (tensor - mean) / std

    def __repr__(self) -> str:
        return f"{type(self).__name__}(mean={self.mean}, std={self.std})"


def _is_plain(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(value, int | float) for value in values)


def _per_channel(name: str, values: Any, dtype: inbook.dtype, shape: inbook.Size) -> inbook.Tensor:
    statistic = inbook.as_tensor(values, dtype=dtype)
    if statistic.ndim != 1:
        return statistic
    if len(statistic) not in (1, shape[-3]):
        raise RuntimeError(
            f"Normalize has {len(statistic)} values of {name}, but the image, of shape "
            f"{tuple(shape)}, has {shape[-3]} channel(s)"
        )
    return statistic.reshape(-1, 1, 1)


def _statistics(
    mean: Any, std: Any, dtype: inbook.dtype, shape: inbook.Size
) -> tuple[inbook.Tensor, inbook.Tensor]:
    offset, scale = _per_channel("mean", mean, dtype, shape), _per_channel("std", std, dtype, shape)
    if not scale.all():
        raise ValueError(f"Normalize would divide by zero: std={std} has a zero as {dtype}")
    return offset, scale


# Making these two tensors costs more than normalising a small image with them.
_remembered_statistics = functools.lru_cache(maxsize=16)(_statistics)
