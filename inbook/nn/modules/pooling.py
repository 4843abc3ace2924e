"""Layers that shrink a sequence or an image by summarising windows of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Sizes, describe_settings, per_dimension

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
]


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


class MaxPool3d(_MaxPoolNd):
    """Keeps the largest value of each window of an (N, C, D, H, W) input. The settings are `MaxPool2d`'s."""

    _pool = staticmethod(F.max_pool3d)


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


class _AvgPoolNd(_Pool):
    _pool: Callable[..., Tensor]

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
        return self._pool(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


class AvgPool2d(_AvgPoolNd):
    """Averages each window of an (N, C, H, W) input.

    `stride` defaults to `kernel_size`. `ceil_mode` keeps a last window that overhangs the edge.
    Padding counts as zeros unless `count_include_pad` is off; `divisor_override` fixes the divisor.
    """

    _pool = staticmethod(F.avg_pool2d)


class AvgPool3d(_AvgPoolNd):
    """Averages each window of an (N, C, D, H, W) input. The settings are `AvgPool2d`'s."""

    _pool = staticmethod(F.avg_pool3d)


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


class AdaptiveAvgPool3d(_AdaptivePool):
    """Averages an (N, C, D, H, W) input of any size down to `output_size`. A None in it keeps that size."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(input, self.output_size)


class _AdaptiveMaxPoolNd(_AdaptivePool):
    def __init__(self, output_size: int | Sequence[Any], return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Keeps `output_size` local maxima of an (N, C, L) input of any length."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Keeps `output_size` local maxima of an (N, C, H, W) input of any size. A None keeps that size."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class _MaxUnpoolNd(_Pool):
    _rank: ClassVar[int]
    _unpool: Callable[..., Tensor]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding
        kernel_size, stride, padding = (per_dimension(sizes, self._rank) for sizes in window)
        super().__init__(kernel_size, stride, padding, ceil_mode=False)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self._unpool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts the maxima of a `MaxPool1d(return_indices=True)` back where they were, with zeros elsewhere."""

    _rank, _unpool = 1, staticmethod(F.max_unpool1d)


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts the maxima of a `MaxPool2d(return_indices=True)` back where they were, with zeros elsewhere."""

    _rank, _unpool = 2, staticmethod(F.max_unpool2d)
