"""Schedules that are a function of the epoch.

Most compute each rate from the one before, so that several can act on one optimiser. Their arithmetic is in
PyTorch's order, since people print their rates in full.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from inbook.core.errors import type_name
from inbook.optim.lr_scheduler._base import LRScheduler, checked_optimizer, per_group, restore, state_of
from inbook.optim.optimizer import Optimizer

_Factor: TypeAlias = Callable[[int], float]


def _check_fractions(**fractions: float) -> None:
    for name, fraction in fractions.items():
        if not 0 <= fraction <= 1:
            raise ValueError(f"{name} must be between 0 and 1, got {fraction}")


class _ByFunction(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group("lr_lambda", lr_lambda, checked_optimizer(self, optimizer))
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(f"lr_lambda must be a function of the epoch, got {type_name(function)}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        return [rate * factor(self.last_epoch) for rate, factor in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": list(map(state_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore(function, state)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})


class LambdaLR(_ByFunction):
    """Sets the rate to the first rate times `lr_lambda(epoch)`. Each group may have its own function."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunction):
    """Multiplies the rate by `lr_lambda(epoch)` at each step. Each group may have its own function."""

    def get_lr(self) -> list[float]:
        return self._setting("lr") if self._is_initial else self._scaled(self._setting("lr"))


class _Scaling(LRScheduler):
    def _change(self, epoch: int) -> float:
        """What the rate is multiplied by on reaching this epoch."""
        raise NotImplementedError

    def _total_change(self, epoch: int) -> float:
        """The product of all the changes so far."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._change(self.last_epoch) for rate in self._setting("lr")]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._total_change(self.last_epoch) for rate in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if not step_size > 0:
            raise ValueError(f"StepLR: step_size must be positive, got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _total_change(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones: dict[int, int] = dict(Counter(np.array(list(milestones)).tolist()))
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)

    def _total_change(self, epoch: int) -> float:
        return self.gamma ** sum(times for milestone, times in self.milestones.items() if milestone <= epoch)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total_change(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_Scaling):
    """Holds the rate at `factor` times its value for the first `total_iters` epochs."""

    def __init__(
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1
    ) -> None:
        _check_fractions(factor=factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        # No multiple of a zero rate brings the first rate back.
        return super().get_lr() if self.factor else self._get_closed_form_lr()

    def _change(self, epoch: int) -> float:
        return self.factor if epoch == 0 else 1 / self.factor if epoch == self.total_iters else 1

    def _total_change(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class LinearLR(_Scaling):
    """Scales the rate by a factor that goes evenly from `start_factor` to `end_factor` in `total_iters`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _check_fractions(start_factor=start_factor, end_factor=end_factor)
        if not start_factor:
            raise ValueError("start_factor can't be 0, since each rate is a multiple of the one before")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self.start_factor
        if self._is_initial or epoch > self.total_iters:
            return 1
        rise = self.end_factor - self.start_factor
        return 1 + rise / (self.total_iters * self.start_factor + (epoch - 1) * rise)

    def _total_change(self, epoch: int) -> float:
        rise = self.end_factor - self.start_factor
        return self.start_factor + rise * min(epoch, self.total_iters) / self.total_iters


class PolynomialLR(_Scaling):
    """Scales the rate by `(1 - epoch / total_iters) ** power`, which ends at zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _left(self, epoch: int) -> float:
        return max(1 - epoch / self.total_iters, 0.0)

    def _change(self, epoch: int) -> float:
        if self._is_initial or epoch > self.total_iters:
            return 1
        return math.pow(self._left(epoch) / self._left(epoch - 1), self.power)

    def _total_change(self, epoch: int) -> float:
        return math.pow(self._left(epoch), self.power)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave of `T_max` epochs. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        if not T_max > 0:
            raise ValueError(f"CosineAnnealingLR: T_max must be positive, got {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _wave(self, epoch: int) -> float:
        return 1 + math.cos(math.pi * epoch / self.T_max)

    def get_lr(self) -> list[float]:
        rates, floor, epoch = self._setting("lr"), self.eta_min, self.last_epoch
        if self._is_initial:
            return rates
        if self._step_count == 1 and epoch > 0:  # as when SequentialLR has just started this schedule
            return self._get_closed_form_lr()
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # leaving the trough, where the wave is zero
            rise = 1 - math.cos(math.pi / self.T_max)
            return [rate + (peak - floor) * rise / 2 for rate, peak in zip(rates, self.base_lrs, strict=True)]
        return [self._wave(epoch) / self._wave(epoch - 1) * (rate - floor) + floor for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        floor = self.eta_min
        return [floor + (peak - floor) * self._wave(self.last_epoch) / 2 for peak in self.base_lrs]
