"""Losses, as layers."""

from __future__ import annotations

import warnings

from inbook._tensor import Tensor
from inbook.nn import functional as F
from inbook.nn.modules.module import Module

__all__ = ["CrossEntropyLoss", "L1Loss", "MSELoss", "NLLLoss"]


class _Loss(Module):
    """A loss that ends in a `reduction`. `size_average` and `reduce` are older ways to choose it."""

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if isinstance(size_average, Tensor):
            raise TypeError(f"make the loss first and then call it: {name}()(input, target)")
        if size_average is not None or reduce is not None:
            if reduce is not None and not reduce:
                reduction = "none"
            else:
                reduction = "mean" if size_average is None or size_average else "sum"
            warnings.warn(f"{name}'s size_average and reduce are outdated: write {reduction=}", stacklevel=2)
        self.reduction = reduction


class _WeightedLoss(_Loss):
    """A loss with a weight for each class, which is kept as a buffer."""

    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class MSELoss(_Loss):
    """The squared difference of input and target. `reduction` is "mean", "sum" or "none"."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The absolute difference of input and target. `reduction` is "mean", "sum" or "none"."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


class NLLLoss(_WeightedLoss):
    """Minus the target class's entry in (N, C, ...) log-probabilities, as from `LogSoftmax`.

    `weight` scales each class's loss, and targets equal to `ignore_index` count for nothing.
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_WeightedLoss):
    """The loss for classification: `LogSoftmax` and then `NLLLoss`, so give it raw (N, C, ...) scores.

    The target holds class indices, or probabilities in the shape of the input. `label_smoothing`
    spreads that share of each target evenly over the classes.
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        ignore_index: int = -100,
        reduce: bool | None = None,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, size_average, reduce, reduction)
        self.ignore_index = ignore_index
        self.label_smoothing = label_smoothing

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
