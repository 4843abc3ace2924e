"""Convolutional layers."""

from __future__ import annotations

from typing import ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, Sizes, describe_settings, per_dimension
from inbook.nn.parameter import Parameter
from inbook.ops.creation import empty

__all__ = ["Conv1d", "Conv2d"]


class _ConvNd(Module):
    """The settings and weights of a convolution over `_rank` spatial dimensions."""

    _rank: ClassVar[int]
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_dimension(kernel_size, self._rank)
        self.stride = per_dimension(stride, self._rank)
        self.padding = padding if isinstance(padding, str) else per_dimension(padding, self._rank)
        self.dilation = per_dimension(dilation, self._rank)
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(empty((out_channels,), device=device, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def _check_settings(self) -> None:
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            settings = describe_settings(self, "groups", "in_channels", "out_channels")
            raise ValueError(f"groups must be positive and divide both channel counts, got {settings}")
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(f"padding must be numbers, 'same' or 'valid', got {self.padding!r}")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise ValueError(f"padding='same' needs a stride of 1, got {self.stride}")
        if self.padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"unknown padding_mode {self.padding_mode!r}: use 'zeros'")
        if self.padding_mode != "zeros":
            raise NotImplementedError(f"padding_mode={self.padding_mode!r} is not supported: use 'zeros'")

    def reset_parameters(self) -> None:
        """Draw the weight and bias afresh."""
        init._reset_weight_and_bias(self.weight, self.bias)

    def extra_repr(self) -> str:
        defaults = {"padding": (0,) * len(self.padding), "dilation": (1,) * len(self.dilation), "groups": 1}
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        settings = describe_settings(self, "kernel_size", "stride", *changed)
        bias = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {settings}{bias}"


class Conv1d(_ConvNd):
    """Slides learned filters along a sequence: (N, in_channels, L) to (N, out_channels, L').

    The settings are those of `Conv2d`, with one dimension in place of two.
    """

    _rank = 1

    def forward(self, input: Tensor) -> Tensor:
        return F.conv1d(input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv2d(_ConvNd):
    """Slides learned filters over an image: (N, in_channels, H, W) to (N, out_channels, H', W').

    `H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`, and `padding="same"`
    keeps the size. With `groups`, each filter sees only its own share of the input channels.
    The batch dimension may be left out.
    """

    _rank = 2

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
