"""Which GPUs there are, and which one the process uses."""

from __future__ import annotations

import functools
from typing import NamedTuple, TypeAlias

from inbook.backend import gpu
from inbook.core import devices
from inbook.core.tracer import announce_escape

Device: TypeAlias = devices.device | str | int | None


def device_count() -> int:
    """Return how many GPUs there are to choose from."""
    return gpu.machine.count()


def is_available() -> bool:
    """Return whether inbook can use a GPU. If it can't, `init` tells why."""
    return device_count() > 0


def init() -> None:
    """Start the GPU, which its first use does anyway."""
    gpu.machine.runtime()


def is_initialized() -> bool:
    """Return whether the GPU has been started."""
    return gpu.machine.started is not None


def index_of(device: Device) -> int:
    """Read an argument that must name one of the GPUs. None means the current one."""
    gpu.machine.choose(None)
    named = devices.device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"expected a cuda device, got {named}")
    gpu.machine.require(named.index)
    return gpu.machine.index if named.index is None else named.index


def _is_negative(device: Device) -> bool:
    return isinstance(device, int) and device < 0


def current_device() -> int:
    """Return the number of the GPU that "cuda" means."""
    return index_of(None)


def set_device(device: Device) -> None:
    """Choose the GPU that "cuda" means, before any is used. A negative number chooses nothing."""
    if not _is_negative(device):
        gpu.machine.choose(index_of(device))


class device:
    """A `with` block that does `set_device`. If the block starts that GPU, it stays the current one."""

    def __init__(self, device: Device) -> None:
        self._chosen = device

    def __enter__(self) -> None:
        self._outer = gpu.machine.index
        if self._chosen is not None:
            set_device(self._chosen)

    def __exit__(self, *_: object) -> None:
        if not is_initialized():
            gpu.machine.index = self._outer


def synchronize(device: Device = None) -> None:
    """Wait for the GPU to finish its work, and raise any error that it has found in that."""
    if index_of(device) == gpu.machine.index:
        announce_escape("waits for the GPU")
        runtime = gpu.machine.runtime()
        runtime.wait()
        runtime.cupy.cuda.runtime.deviceSynchronize()  # other libraries may have streams of their own


class DeviceProperties(NamedTuple):
    """Sizes are in bytes."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    warp_size: int
    L2_cache_size: int


_CUDA_FIELDS = (
    "major minor totalGlobalMem multiProcessorCount maxThreadsPerMultiProcessor warpSize l2CacheSize"
)


@functools.cache
def _properties(machine: gpu.Machine, index: int) -> DeviceProperties:
    found = machine.cupy.cuda.runtime.getDeviceProperties(index)
    return DeviceProperties(found["name"].decode(), *(found[field] for field in _CUDA_FIELDS.split()))


def get_device_properties(device: Device = None) -> DeviceProperties:
    """Return a GPU's name, compute capability and sizes."""
    return _properties(gpu.machine, index_of(device))


def get_device_name(device: Device = None) -> str:
    """Return the name of a GPU's model."""
    return get_device_properties(device).name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """Return a GPU's compute capability, such as (9, 0)."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Return whether there is a GPU that computes in bfloat16. Before capability 8, that is by emulation."""
    return is_available() and (including_emulation or get_device_properties().major >= 8)
