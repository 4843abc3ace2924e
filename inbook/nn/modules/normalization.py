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

__all__ = ["LayerNorm", "RMSNorm"]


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

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {describe_settings(self, 'eps', 'elementwise_affine')}"
