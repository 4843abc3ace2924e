"""What programs ask about NVIDIA GPUs. This build of inbook runs on the CPU alone, and answers so."""

from inbook.core.devices import check_device
from inbook.core.devices import device as Device
from inbook.core.missing import refusing_others
from inbook.cuda import amp
from inbook.ops.arguments import integer

__all__ = [
    "amp",
    "device_count",
    "empty_cache",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "set_device",
    "synchronize",
]
__getattr__ = refusing_others(__name__, __all__)


def device_count() -> int:
    """Return how many GPUs inbook can use."""
    return 0


def is_available() -> bool:
    """Return whether inbook can use a GPU."""
    return device_count() > 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return whether there is a GPU that computes in bfloat16."""
    return False


def manual_seed(seed: int) -> None:
    """Seed the current GPU's random numbers. It is safe to call with no GPU."""
    integer("seed", seed)


def manual_seed_all(seed: int) -> None:
    """Seed every GPU's random numbers. It is safe to call with no GPU."""
    manual_seed(seed)


def memory_allocated(device: Device | str | int | None = None) -> int:
    """Return how many bytes of GPU memory tensors hold."""
    return 0


def max_memory_allocated(device: Device | str | int | None = None) -> int:
    """Return the most bytes of GPU memory that tensors have held at once."""
    return 0


def memory_reserved(device: Device | str | int | None = None) -> int:
    """Return how many bytes of GPU memory inbook holds, in use or not."""
    return memory_allocated(device)


def max_memory_reserved(device: Device | str | int | None = None) -> int:
    """Return the most bytes of GPU memory that inbook has held at once."""
    return max_memory_allocated(device)


def empty_cache() -> None:
    """Give back unused GPU memory. It is safe to call with no GPU."""


def set_device(device: Device | str | int) -> None:
    """Choose the GPU that "cuda" means. A negative number chooses nothing; otherwise there must be a GPU."""
    if not (isinstance(device, int) and device < 0):
        check_device("cuda")


def synchronize(device: Device | str | int | None = None) -> None:
    """Wait for a GPU to finish its work. It is an error if there is none."""
    check_device("cuda")
