"""Where a tensor lives, and in which order its memory is asked to be."""

from __future__ import annotations

import enum

from inbook.backend import gpu
from inbook.core.state import current


class device:
    """A place for tensors, such as `device("cpu")`."""

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        kind, colon, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        if kind not in ("cpu", "cuda", "mps") or (colon and (index is not None or not number.isdecimal())):
            raise RuntimeError(f"expected a device such as 'cpu' or 'cuda:0', got {type!r}")
        self.type = kind
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __enter__(self) -> device:
        """Make this the default device for a `with` block."""
        on_gpu, state = wants_gpu(self), current.state
        state.outer_devices.append(state.creates_on_gpu)
        state.creates_on_gpu = on_gpu
        return self

    def __exit__(self, *_: object) -> None:
        current.state.creates_on_gpu = current.state.outer_devices.pop()


CPU = device("cpu")


def wants_gpu(given: str | int | device | None, default: bool | None = None) -> bool:
    """Read a `device=` argument. None means `default`, or else the default device."""
    if given is None:
        return current.state.creates_on_gpu if default is None else default
    chosen = given if type(given) is device else device(given)
    if chosen.type == "mps":
        raise RuntimeError(f"there is no {chosen} device: inbook runs on the CPU and on NVIDIA GPUs")
    if chosen.type == "cuda":
        gpu.machine.choose(chosen.index)
    return chosen.type == "cuda"


def device_of(on_gpu: bool) -> device:
    return device("cuda", gpu.machine.index) if on_gpu else CPU


def get_default_device() -> device:
    """Return where new tensors are made."""
    return device_of(current.state.creates_on_gpu)


def set_default_device(device: str | device | None) -> None:
    """Choose where this thread makes new tensors."""
    current.state.creates_on_gpu = wants_gpu(device, False)


class _Option(enum.Enum):
    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class layout(_Option):
    """How a tensor is stored. There are no sparse tensors, so each is `strided`."""

    strided = enum.auto()


class memory_format(_Option):
    """An order for a tensor's elements in memory."""

    contiguous_format = enum.auto()
    channels_last = enum.auto()
    preserve_format = enum.auto()


strided = layout.strided
contiguous_format = memory_format.contiguous_format
channels_last = memory_format.channels_last
preserve_format = memory_format.preserve_format
