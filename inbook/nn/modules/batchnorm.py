"""Batch normalisation."""

from __future__ import annotations

from typing import ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.core.lineups import Dim
from inbook.core.mends import layer_clash
from inbook.core.rearrangements import squeezed, unsqueezed
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.lazy import LazyLayer
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, describe_settings
from inbook.nn.parameter import Parameter
from inbook.ops.creation import ones, zeros

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
]


class _NormBase(Module):
    """The state of batch and instance norm, for inputs with any of `_layouts`, which is keyed by rank."""

    _layouts: ClassVar[dict[int, str]]
    _optional_state = ("num_batches_tracked",)  # many published weights are older than this counter

    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        mean = zeros((num_features,), device=device, dtype=dtype)
        variance = ones((num_features,), device=device, dtype=dtype)
        batches = zeros((), device=device, dtype=dtypes.int64)
        self.register_parameter("weight", Parameter(variance.clone()) if affine else None)
        self.register_parameter("bias", Parameter(mean.clone()) if affine and bias else None)
        self.register_buffer("running_mean", mean if track_running_stats else None)
        self.register_buffer("running_var", variance if track_running_stats else None)
        self.register_buffer("num_batches_tracked", batches if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        init._fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        """Go back to a scale of one, no shift, and no batches seen."""
        self.reset_running_stats()
        init._fill((self.weight, 1), (self.bias, 0))

    def _check_input_dim(self, input: Tensor) -> None:
        require_tensor(type(self).__name__, input=input)
        if input.ndim not in self._layouts:
            expected = " or ".join(f"{rank}-D input {layout}" for rank, layout in self._layouts.items())
            shape = tuple(input.shape)
            forms = [
                [
                    Dim(label, self.num_features if label == "C" else None)
                    for label in layout[1:-1].split(", ")
                ]
                for layout in self._layouts.values()
            ]
            clash = layer_clash("input", shape, forms, unsqueezed, squeezed)
            if input.numel() == self.num_features:  # one value per channel can't be normalised
                clash = clash._replace(mends=())
            raise explained(ValueError(f"expected {expected}, got shape {shape}"), clash, input=input)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {describe_settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if not self.training:
            batches = None
        elif not self.track_running_stats:
            mean = variance = batches = None
        momentum = self.momentum
        if momentum is None:  # a plain average of all the batches so far
            momentum = 0.0 if batches is None else 1 / (int(batches) + 1)
        from_batch = self.training or (mean is None and variance is None)
        output = F.batch_norm(input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps)
        if batches is not None:  # only now, so that a refused batch isn't counted
            batches.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    """Standardises each feature of an (N, C) or (N, C, L) input. It works as `BatchNorm2d` does."""

    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of an (N, C, H, W) input, then, if `affine`, scales and shifts it.

    In training it uses the batch's own mean and variance, and moves its running estimates towards
    them by `momentum` (None averages all batches equally). After `eval()` it uses the estimates.
    With `track_running_stats` off it keeps none, and always uses the batch's.
    """

    _layouts: ClassVar = {4: "(N, C, H, W)"}


class BatchNorm3d(_BatchNorm):
    """Standardises each channel of an (N, C, D, H, W) input. It works as `BatchNorm2d` does."""

    _layouts: ClassVar = {5: "(N, C, D, H, W)"}


class _LazyBatchNorm(LazyLayer, _BatchNorm):
    _size_name = "num_features"

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _size_from(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[1]

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (self.num_features,))


class LazyBatchNorm1d(_LazyBatchNorm):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become, _layouts = BatchNorm1d, BatchNorm1d._layouts


class LazyBatchNorm2d(_LazyBatchNorm):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become, _layouts = BatchNorm2d, BatchNorm2d._layouts


class LazyBatchNorm3d(_LazyBatchNorm):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become, _layouts = BatchNorm3d, BatchNorm3d._layouts
