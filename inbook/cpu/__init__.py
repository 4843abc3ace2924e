"""PyTorch's namespace for the CPU."""

from inbook.core.missing import refusing_others
from inbook.cpu import amp

__all__ = ["amp"]
__getattr__ = refusing_others(__name__, __all__)
