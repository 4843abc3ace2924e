"""Layers that normalise each sample by its own statistics, so that the batch doesn't matter."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, Sizes, describe_settings, per_dimension
from inbook.nn.parameter import Parameter
from inbook.ops.creation import ones, zeros

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _Norm(Module):
    """A normalisation that may end in a learned scale and shift."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self, shape: Sizes, scales: bool, shifts: bool, device: Device | None, dtype: dtypes.dtype | None
    ) -> None:
        super().__init__()
        for name, fill, is_wanted in (("weight", ones, scales), ("bias", zeros, scales and shifts)):
            values = Parameter(fill(shape, device=device, dtype=dtype)) if is_wanted else None
            self.register_parameter(name, values)

    def reset_parameters(self) -> None:
        """Go back to a scale of one and no shift."""
        init._fill((self.weight, 1), (self.bias, 0))


class LayerNorm(_Norm):
    """Brings the last dimensions, of sizes `normalized_shape`, to mean 0 and variance 1.

    With `elementwise_affine` it then scales and shifts each element by learned amounts.
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape = per_dimension(normalized_shape, 1)
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        settings = describe_settings(self, "eps", "elementwise_affine")
        return f"{self.normalized_shape}, {settings}, bias={self.bias is not None}"


class RMSNorm(_Norm):
    """`LayerNorm` with no centring and no shift: it divides by the root mean square, and scales."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(normalized_shape, elementwise_affine, False, device, dtype)
        self.normalized_shape = per_dimension(normalized_shape, 1)
        self.eps = eps
        self.elementwise_affine = elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {describe_settings(self, 'eps', 'elementwise_affine')}"


class GroupNorm(_Norm):
    """Standardises each group of channels of an (N, C, ...) input, then scales and shifts each channel."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups must divide num_channels, got {num_groups} and {num_channels}")
        super().__init__(num_channels, affine, bias, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        settings = describe_settings(self, "eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {settings}, bias={self.bias is not None}"


class LocalResponseNorm(Module):
    """AlexNet's normalisation: each channel is damped by the activity of `size` channels around it."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {describe_settings(self, 'alpha', 'beta', 'k')}"
