"""Convolutional layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.lazy import LazyLayer
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, Sizes, describe_changes, describe_settings, per_dimension
from inbook.nn.parameter import Parameter
from inbook.ops.convolution import same_padding
from inbook.ops.creation import empty

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
]


class _ConvNd(Module):
    """The settings and weights of a convolution over `_rank` spatial dimensions."""

    _rank: ClassVar[int]
    _convolve: Callable[..., Tensor]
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
            modes = "'zeros', 'reflect', 'replicate' or 'circular'"
            raise ValueError(f"padding_mode must be {modes}, got {self.padding_mode!r}")

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            if isinstance(padding, str):
                sides = same_padding(self.kernel_size, self.dilation)
            else:
                sides = [amount for amount in reversed(padding) for _ in range(2)]
            input, padding = F.pad(input, sides, self.padding_mode), "valid"
        return self._convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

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

    _rank, _convolve = 1, staticmethod(F.conv1d)


class Conv2d(_ConvNd):
    """Slides learned filters over an image: (N, in_channels, H, W) to (N, out_channels, H', W').

    `H' = (H + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`, and `padding="same"`
    keeps the size. With `groups`, each filter sees only its own share of the input channels.
    `padding_mode` is "zeros" or a mode of `F.pad`. The batch dimension may be left out.
    """

    _rank, _convolve = 2, staticmethod(F.conv2d)


class Conv3d(_ConvNd):
    """Slides learned filters through an (N, in_channels, D, H, W) volume. The settings are `Conv2d`'s."""

    _rank, _convolve = 3, staticmethod(F.conv3d)


class _ConvTransposeNd(_ConvNd):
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
        return self._convolve(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        require_tensor(type(self).__name__, input=input)
        if input.ndim <= self._rank or len(output_size) not in (self._rank, input.ndim):
            message = (
                f"expected an output_size of the new spatial sizes, or the whole shape, got {output_size}"
            )
            raise explained(ValueError(message), input=input)
        extra = []
        for d in range(-self._rank, 0):
            reach = self.dilation[d] * (self.kernel_size[d] - 1) + 1
            least = (input.shape[d] - 1) * self.stride[d] - 2 * self.padding[d] + reach
            if not least <= output_size[d] < least + self.stride[d]:
                message = f"output_size[{d}] must be from {least} to {least + self.stride[d] - 1}"
                raise explained(ValueError(f"{message}, got {output_size[d]}"), input=input)
            extra.append(output_size[d] - least)
        return tuple(extra)


class ConvTranspose1d(_ConvTransposeNd):
    """Lengthens an (N, in_channels, L) sequence. The settings are `ConvTranspose2d`'s."""

    _rank, _convolve = 1, staticmethod(F.conv_transpose1d)


class ConvTranspose2d(_ConvTransposeNd):
    """Enlarges an image, by running the data flow of a `Conv2d` with the same settings backwards.

    `H' = (H - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1`.
    A stride shrinks several sizes to the same one, and `output_padding`, or `output_size` in the
    call, says which of them to grow back to.
    """

    _rank, _convolve = 2, staticmethod(F.conv_transpose2d)


class _LazyChannels(LazyLayer, _ConvNd):
    _size_name = "in_channels"

    def _size_from(self, input: Tensor) -> int:
        if input.ndim - self._rank not in (1, 2):
            raise explained(
                RuntimeError(f"expected a {self._rank + 2}-D or {self._rank + 1}-D input"), input=input
            )
        channels = input.shape[-self._rank - 1]
        if not channels or channels % self.groups:
            raise explained(
                ValueError(f"can't split {channels} channels into {self.groups} groups"), input=input
            )
        return channels

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": self._weight_shape(), "bias": (self.out_channels,)}


class _LazyConvNd(_LazyChannels):
    def __init__(
        self,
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
        window = kernel_size, stride, padding, dilation
        super().__init__(out_channels, *window, groups, bias, padding_mode, device, dtype)


class _LazyConvTransposeNd(_LazyChannels):
    def __init__(
        self,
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
        window = kernel_size, stride, padding, output_padding
        super().__init__(out_channels, *window, groups, bias, dilation, padding_mode, device, dtype)


class LazyConv1d(_LazyConvNd, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvNd, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvNd, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTransposeNd, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTransposeNd, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d
