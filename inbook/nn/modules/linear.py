"""Dense layers, and the layer that does nothing."""

from __future__ import annotations

from typing import Any

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, describe_settings
from inbook.nn.parameter import Parameter
from inbook.ops.creation import empty

__all__ = ["Identity", "Linear"]


class Identity(Module):
    """Returns its input. It accepts any settings, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Module):
    """Computes `input @ weight.T + bias`: (..., in_features) to (..., out_features)."""

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = Parameter(empty((out_features, in_features), device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(empty((out_features,), device=device, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and bias afresh."""
        init._reset_weight_and_bias(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{describe_settings(self, 'in_features', 'out_features')}, bias={self.bias is not None}"
