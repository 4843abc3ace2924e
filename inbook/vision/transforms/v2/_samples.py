"""How a v2 transform finds the images in a sample, and changes them all alike."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import PIL.Image

from inbook import Tensor
from inbook.vision.transforms import _base
from inbook.vision.tv_tensors import Image


def _mapped(sample: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(sample, dict):
        changed = sample.copy()
        for key, value in sample.items():
            changed[key] = _mapped(value, function)
        return changed
    if isinstance(sample, list | tuple):
        parts = [_mapped(part, function) for part in sample]
        return getattr(sample, "_make", type(sample))(parts)
    return function(sample)


class OnSamples(_base.Transform):
    """Takes any nest of dicts, lists and tuples, and leaves alone what is not an image.

    Plain tensors may be labels. So only the first is an image, and only if no image is marked as one.
    """

    _takes: ClassVar[tuple[type, ...]] = (Tensor, PIL.Image.Image)
    _keeps_marks: ClassVar[bool] = True

    def forward(self, *inputs: Any) -> Any:
        """Return the sample with its images transformed. Several arguments give a tuple."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        leaves: list[Any] = []
        _mapped(sample, leaves.append)
        plain = [
            at for at, leaf in enumerate(leaves) if isinstance(leaf, Tensor) and not isinstance(leaf, Image)
        ]
        has_marked = any(isinstance(leaf, Image | PIL.Image.Image) for leaf in leaves)
        labels = set(plain if has_marked else plain[1:])
        images = [at for at, leaf in enumerate(leaves) if isinstance(leaf, self._takes) and at not in labels]
        if not images and isinstance(sample, np.ndarray) and PIL.Image.Image in self._takes:
            warnings.warn(
                f"{type(self).__name__} leaves a NumPy array as it is. Put ToImage() first.", stacklevel=2
            )
        if images:
            drawn = self._draw(leaves[images[0]])
            for at in images:
                changed = self._change(leaves[at], drawn)
                lost_mark = isinstance(leaves[at], Image) and type(changed) is Tensor
                leaves[at] = Image(changed) if lost_mark and self._keeps_marks else changed
        remaining = iter(leaves)
        return _mapped(sample, lambda _: next(remaining))


class OfSteps(_base.Compose):
    """Hands several arguments from step to step."""

    def forward(self, *inputs: Any) -> Any:
        """Return the sample with its images transformed. Several arguments give a tuple."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        for step in map(_base.checked_step, self._steps()):
            sample = step(sample) if len(inputs) == 1 else step(*sample)
        return sample
