"""The settings of NVIDIA's convolution library."""

from inbook.backend import gpu
from inbook.backend.cudnn.graphs import frontend
from inbook.core.missing import refusing_others

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]
__getattr__ = refusing_others(__name__, __all__)

enabled = True  # use the library where there is one
deterministic = False  # use only algorithms that give the same bits each time
benchmark = False  # time the algorithms, and keep the fastest
allow_tf32 = True  # let convolutions round their float32 inputs to 10 bits of mantissa


def is_available() -> bool:
    """Return whether inbook can use cuDNN."""
    return bool(gpu.machine.count()) and frontend() is not None


def version() -> int | None:
    """Return cuDNN's version, such as 91400 for 9.14, or None if it can't be used."""
    return int(frontend().backend_version()) if is_available() else None
