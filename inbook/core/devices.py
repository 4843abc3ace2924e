"""Where a tensor lives, and in which order its memory is asked to be."""

from __future__ import annotations

import enum


class device:
    """A place for tensors, such as `device("cpu")`."""

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | device, index: int | None = None) -> None:
        kind, colon, number = str(type).partition(":")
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
        """Make this the default device for a `with` block. Only the CPU can be."""
        check_device(self)
        return self

    def __exit__(self, *_: object) -> None:
        pass


CPU = device("cpu")


def check_device(given: str | device | None) -> None:
    """Read a `device=` argument."""
    if given is not None and device(given).type != "cpu":
        raise RuntimeError(f"there is no {given} device: this build of inbook runs on the CPU alone")


def get_default_device() -> device:
    """Return where new tensors are made."""
    return CPU


def set_default_device(device: str | device | None) -> None:
    """Choose where new tensors are made. Only the CPU can be chosen."""
    check_device(device)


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
