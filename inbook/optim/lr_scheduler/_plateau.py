"""The schedule that follows a measurement instead of the clock."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from inbook.ops.arguments import real_number
from inbook.optim.lr_scheduler._base import LRScheduler, check_choice, checked_optimizer, per_group
from inbook.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has failed to improve for more than `patience` epochs.

    An improvement must beat the best value by `threshold`. After a cut, `cooldown` epochs don't count.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self.optimizer = checked_optimizer(self, optimizer)
        check_choice("mode", mode, "min", "max")
        check_choice("threshold_mode", threshold_mode, "rel", "abs")
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, got {factor}")
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._setting("lr")

    @property
    def in_cooldown(self) -> bool:
        """Whether a recent cut is still being given time to work."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric, such as a validation loss."""
        value = real_number("metrics", metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._beats_best(value):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._setting("lr")
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rates = list(map(self._lowered, rates, self._floors()))
        self._set_rates(rates)

    def _beats_best(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        target = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < target if self.mode == "min" else value > target

    def _floors(self) -> list[float]:
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            if self.default_min_lr is None:
                raise RuntimeError("the optimiser's parameter groups have changed; give each one in min_lrs")
            self.min_lrs = per_group("min_lr", self.default_min_lr, self.optimizer)
        return self.min_lrs

    def _lowered(self, rate: float, floor: float) -> float:
        lower = max(rate * self.factor, floor)
        return lower if rate - lower > self.eps else rate
