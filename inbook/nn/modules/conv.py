"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, Sizes, describe_changes, describe_settings, per_dimension
from inbook.nn.parameter import Parameter
from inbook.ops.creation import empty

__all__ = ["Conv1d", "Conv2d", "ConvTranspose2d"]


class _ConvNd(Module):
    """The settings and weights of a convolution over `_rank` spatial dimensions."""

    _rank: ClassVar[int]
    transposed: ClassVar[bool] = False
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
        self.output_padding = (0,) * self._rank
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = Parameter(empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(empty((out_channels,), device=device, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        if self.transposed:
            return self.in_channels, self.out_channels // self.groups, *self.kernel_size
        return self.out_channels, self.in_channels // self.groups, *self.kernel_size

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
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        return (
            f"{self.in_channels}, {self.out_channels}, {describe_settings(self, 'kernel_size', 'stride')}"
            + describe_changes(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + describe_changes(self, padding_mode="zeros")
        )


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


class ConvTranspose2d(_ConvNd):
    """Enlarges an image, by running the data flow of a `Conv2d` with the same settings backwards.

    `H' = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1`.
    A stride shrinks several sizes to the same one, and `output_padding`, or `output_size` in the
    call, says which of them to grow back to.
    """

    _rank = 2
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"a transposed convolution can only pad with 'zeros', got {padding_mode!r}")
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype)
        self.output_padding = per_dimension(output_padding, self._rank)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._padding_to_reach(input, output_size)
        return F.conv_transpose2d(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        require_tensor("conv_transpose2d", input=input)
        if input.ndim < 3 or len(output_size) not in (2, input.ndim):
            message = f"expected an image, and its new height and width or whole shape, got {output_size}"
            raise explained(ValueError(message), input=input)
        extra = []
        for d in (-2, -1):
            reach = self.dilation[d] * (self.kernel_size[d] - 1) + 1
            least = (input.shape[d] - 1) * self.stride[d] - 2 * self.padding[d] + reach
            if not least <= output_size[d] < least + self.stride[d]:
                message = f"output_size[{d}] must be from {least} to {least + self.stride[d] - 1}"
                raise explained(ValueError(f"{message}, got {output_size[d]}"), input=input)
            extra.append(output_size[d] - least)
        return tuple(extra)
