"""Image data sets, in torchvision's folder layout."""

from inbook.core.missing import refusing_others
from inbook.vision.datasets.cifar import CIFAR10, CIFAR100
from inbook.vision.datasets.folder import DatasetFolder, ImageFolder
from inbook.vision.datasets.mnist import MNIST, FashionMNIST
from inbook.vision.datasets.vision import VisionDataset

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "DatasetFolder", "FashionMNIST", "ImageFolder", "VisionDataset"]

__getattr__ = refusing_others(__name__, __all__)
