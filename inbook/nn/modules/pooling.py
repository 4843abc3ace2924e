"""Layers that shrink a sequence or an image by summarising windows of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Sizes, describe_settings, per_dimension

__all__ = ["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d"]


class _Pool(Module):
    """A sliding window. By default it moves by its own size, so that windows don't overlap."""

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    def extra_repr(self) -> str:
        return describe_settings(self, "kernel_size", "stride", "padding")


class _MaxPoolNd(_Pool):
    _pool: Callable[..., Any]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return self._pool(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {describe_settings(self, 'dilation', 'ceil_mode')}"


class MaxPool1d(_MaxPoolNd):
    """Keeps the largest value of each window of an (N, C, L) input. The settings are `MaxPool2d`'s."""

    _pool = staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPoolNd):
    """Keeps the largest value of each window of an (N, C, H, W) input.

    `stride` defaults to `kernel_size`. `ceil_mode` keeps a last window that overhangs the edge, and
    `return_indices` also returns where in its plane each maximum was.
    """

    _pool = staticmethod(F.max_pool2d)


class AvgPool1d(_Pool):
    """Averages each window of an (N, C, L) input. The settings are `AvgPool2d`'s."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        stride = None if stride is None else per_dimension(stride, 1)
        super().__init__(per_dimension(kernel_size, 1), stride, per_dimension(padding, 1), ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AvgPool2d(_Pool):
    """Averages each window of an (N, C, H, W) input.

    `stride` defaults to `kernel_size`. `ceil_mode` keeps a last window that overhangs the edge.
    Padding counts as zeros unless `count_include_pad` is off; `divisor_override` fixes the divisor.
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class _AdaptivePool(Module):
    """Chooses its windows so as to give `output_size`, whatever the size of the input."""

    def __init__(self, output_size: int | Sequence[Any]) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return describe_settings(self, "output_size")


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages an (N, C, L) input of any length down to `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """Averages an (N, C, H, W) input of any size down to `output_size`. A None in it keeps that size."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)
