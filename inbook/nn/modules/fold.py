"""Layers that cut an image into patches, and put it together again."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Sizes, describe_settings

__all__ = ["Fold", "Unfold"]


class _Patches(Module):
    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.dilation = dilation
        self.padding = padding
        self.stride = stride

    def extra_repr(self) -> str:
        return describe_settings(self, "kernel_size", "dilation", "padding", "stride")


class Unfold(_Patches):
    """Lays out each window that a convolution would see as a column: (N, C, H, W) to (N, C × window, L)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """Puts the columns that `Unfold` makes back into an image, adding them up where they overlap."""

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}, {super().extra_repr()}"
