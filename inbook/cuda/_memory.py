"""How much of the GPU's memory is in use. Each block is rounded up to 512 bytes, as in PyTorch."""

from inbook.backend import gpu
from inbook.core.tracer import announce_escape
from inbook.cuda._devices import Device, index_of


def _started(device: Device) -> gpu.Runtime | None:
    if gpu.machine.started is None or index_of(device) != gpu.machine.index:
        return None
    announce_escape("looks at the GPU's memory")
    return gpu.machine.runtime()


def memory_allocated(device: Device = None) -> int:
    """Return how many bytes of GPU memory tensors and kernels' scratch hold."""
    return runtime.pool.used_bytes() if (runtime := _started(device)) else 0


def max_memory_allocated(device: Device = None) -> int:
    """Return the most that `memory_allocated` has been."""
    return runtime.peak_bytes if (runtime := _started(device)) else 0


def memory_reserved(device: Device = None) -> int:
    """Return how many bytes of GPU memory inbook holds, in use or not."""
    return runtime.pool.total_bytes() if (runtime := _started(device)) else 0


def max_memory_reserved(device: Device = None) -> int:
    """Return the most that `memory_reserved` has been."""
    return runtime.note_reserved() if (runtime := _started(device)) else 0


def reset_peak_memory_stats(device: Device = None) -> None:
    """Start both peaks again from the present figures."""
    if runtime := _started(device):
        runtime.peak_bytes, runtime.peak_reserved = runtime.pool.used_bytes(), 0


def empty_cache() -> None:
    """Give back unused GPU memory. It is safe to call with no GPU."""
    if runtime := _started(None):
        runtime.note_reserved()
        runtime.pool.free_all_blocks()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """Return a GPU's free bytes, after all processes' use, and its total."""
    index, cuda = index_of(device), gpu.machine.cupy.cuda
    announce_escape("looks at the GPU's memory")
    with cuda.Device(index):
        free, total = cuda.runtime.memGetInfo()
    return free, total
