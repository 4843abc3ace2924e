"""Image data sets and transforms, with torchvision's names and arguments."""

from inbook.vision import datasets, models, transforms

__all__ = ["datasets", "models", "transforms"]
