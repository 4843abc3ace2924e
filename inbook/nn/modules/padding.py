"""Layers that pad the edges of their input.

`padding` is one amount for all sides, or (left, right, top, bottom, ...). A negative amount crops.
"""

from __future__ import annotations

from typing import ClassVar

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Sizes, describe_settings, per_dimension

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_dimension(padding, 2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return describe_settings(self, "padding", "value")


class ZeroPad1d(_PadNd):
    """Pads a sequence with zeros."""

    _rank = 1


class ZeroPad2d(_PadNd):
    """Pads an image with zeros."""

    _rank = 2


class ZeroPad3d(_PadNd):
    """Pads a volume with zeros."""

    _rank = 3


class ConstantPad1d(_ConstantPadNd):
    """Pads a sequence with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads an image with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads a volume with `value`."""

    _rank = 3


class ReflectionPad1d(_PadNd):
    """Pads a sequence with a mirror image of what is next to the edge."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads an image with a mirror image of what is next to the edge."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads a volume with a mirror image of what is next to the edge."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads a sequence with copies of the edge."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads an image with copies of the edge."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads a volume with copies of the edge."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads a sequence with what is at the far side."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads an image with what is at the far side."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads a volume with what is at the far side."""

    _rank, _mode = 3, "circular"
