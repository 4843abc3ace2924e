"""What the image data sets have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from inbook.utils.data import Dataset

__all__ = ["VisionDataset"]


class VisionDataset(Dataset[tuple[Any, Any]]):
    """A data set in the folder `root`. A subclass defines `__getitem__` and `__len__`.

    `transform` is for each image and `target_transform` for each target; or `transforms` takes both.
    """

    def __init__(
        self,
        root: Any = None,
        transforms: Callable[[Any, Any], Any] | None = None,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
    ) -> None:
        is_separate = transform is not None or target_transform is not None
        if is_separate and transforms is not None:
            raise ValueError("Pass either transforms, or transform and target_transform")
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self._joint_transform = transforms

    @property
    def transforms(self) -> Callable[[Any, Any], Any] | None:
        """A function of an image and its target that applies all the transforms, if there are any."""
        is_separate = self.transform is not None or self.target_transform is not None
        return self._transformed if self._joint_transform is None and is_separate else self._joint_transform

    @transforms.setter
    def transforms(self, function: Callable[[Any, Any], Any] | None) -> None:
        self._joint_transform = function

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__(self)")

    def extra_repr(self) -> str:
        """More lines for the data set's description."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Dataset {type(self).__name__}", f"Number of datapoints: {len(self)}"]
        text = "\n    ".join([*lines, f"Root location: {self.root}", *self.extra_repr().splitlines()])
        steps = ""
        for title, step in (("Transform: ", self.transform), ("Target transform: ", self.target_transform)):
            if step is not None:
                steps += f"\n{title}" + repr(step).replace("\n", "\n" + " " * len(title))
        return f"{text}\n    StandardTransform{steps}" if steps else text
