"""Asking for a GPU without naming its maker."""

from inbook import cuda
from inbook.core.devices import device
from inbook.core.missing import refusing_others

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]
__getattr__ = refusing_others(__name__, __all__)


def device_count() -> int:
    """Return how many accelerators inbook can use."""
    return cuda.device_count()


def is_available() -> bool:
    """Return whether inbook can use an accelerator."""
    return device_count() > 0


def current_accelerator(check_available: bool = False) -> device | None:
    """Return the kind of accelerator that inbook can use, or None."""
    return device("cuda") if is_available() else None


def synchronize(device: device | str | int | None = None, /) -> None:
    """Wait for the accelerator to finish its work. It is an error if there is none."""
    cuda.synchronize(device)
