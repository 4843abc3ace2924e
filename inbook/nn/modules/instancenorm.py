"""Instance normalisation."""

from __future__ import annotations

from typing import ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import explained, warn
from inbook.nn import functional as F
from inbook.nn.modules.batchnorm import _NormBase
from inbook.nn.modules.utils import Device

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batch = input if input.ndim == max(self._layouts) else input.unsqueeze(0)
        if batch.shape[1] != self.num_features:
            message = f"expected an input with {self.num_features} channels, got {batch.shape[1]}"
            if self.affine:
                raise explained(ValueError(message), input=input)
            warn(f"{type(self).__name__} {message}; with affine=False that does no harm")
        state = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        output = F.instance_norm(batch, *state, from_input, self.momentum or 0.0, self.eps)
        return output if batch is input else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each sequence in an (N, C, L) input."""

    _layouts: ClassVar = {2: "(C, L)", 3: "(N, C, L)"}


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each image in an (N, C, H, W) input, which removes its contrast.

    The settings are `BatchNorm2d`'s, but by default it learns nothing and keeps no statistics.
    """

    _layouts: ClassVar = {3: "(C, H, W)", 4: "(N, C, H, W)"}


class InstanceNorm3d(_InstanceNorm):
    """Standardises each channel of each volume in an (N, C, D, H, W) input."""

    _layouts: ClassVar = {4: "(C, D, H, W)", 5: "(N, C, D, H, W)"}
