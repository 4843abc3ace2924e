"""Layers that resize their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Sizes, describe_settings

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

_Factors: TypeAlias = float | Sequence[float]


class Upsample(Module):
    """Resizes an (N, C, ...) input to `size`, or by `scale_factor`. `F.interpolate` describes the modes."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: _Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size = size
        self.scale_factor: _Factors | None = None
        if isinstance(scale_factor, Sequence):
            self.scale_factor = tuple(map(float, scale_factor))
        elif scale_factor:
            self.scale_factor = float(scale_factor)
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        return F.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )

    def extra_repr(self) -> str:
        target = describe_settings(self, "size" if self.scale_factor is None else "scale_factor")
        return f"{target}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """An `Upsample` that copies the nearest pixel."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """An `Upsample` that blends the four nearest pixels, with the corners aligned."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
