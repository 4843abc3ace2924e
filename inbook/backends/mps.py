"""Apple's GPUs, which inbook does not use."""

from inbook.core.missing import refusing_others

__all__ = ["is_available", "is_built"]
__getattr__ = refusing_others(__name__, __all__)


def is_built() -> bool:
    """Return whether this build has kernels for Apple's GPUs."""
    return False


def is_available() -> bool:
    """Return whether inbook can use an Apple GPU."""
    return False
