"""Image data sets and transforms, with torchvision's names and arguments."""

from inbook.vision import datasets, transforms

__all__ = ["datasets", "transforms"]
