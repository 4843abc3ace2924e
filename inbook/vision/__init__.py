"""Image data sets and transforms, with torchvision's names and arguments."""

from inbook.core.missing import refusing_others
from inbook.vision import datasets, io, models, transforms, tv_tensors, utils

__all__ = ["datasets", "io", "models", "transforms", "tv_tensors", "utils"]

__getattr__ = refusing_others(__name__, __all__)
