"""The settings of GPU libraries. Programs may set and read them; they change nothing on the CPU."""

from inbook.backends import cuda, cudnn, mps
from inbook.core.missing import refusing_others

__all__ = ["cuda", "cudnn", "mps"]
__getattr__ = refusing_others(__name__, __all__)
