"""Schedules that raise the rate as well as lower it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from inbook.optim.lr_scheduler._base import (
    LRScheduler,
    check_choice,
    check_counts,
    checked_optimizer,
    per_group,
    restore,
    state_of,
)
from inbook.optim.optimizer import Group, Optimizer

_PerGroup: TypeAlias = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine wave, again and again.

    The first wave takes `T_0` epochs, and each is `T_mult` times as long as the one before.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        check_counts(T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0  # the length of this wave
        self.T_cur: float = last_epoch  # the epochs since it began
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        wave = 1 + math.cos(math.pi * self.T_cur / self.T_i)
        return [self.eta_min + (peak - self.eta_min) * wave / 2 for peak in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move on to the next epoch's rates, or jump to those of `epoch`, which may be a fraction."""
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        elif not 0 <= epoch < math.inf:
            raise ValueError(f"epoch must be finite and not negative, got {epoch}")
        else:
            self.T_cur, self.T_i = epoch, self.T_0
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._move_to(math.floor(epoch))


class _WithMomentum(LRScheduler):
    """A schedule that may move the momentum too, the opposite way to the rate."""

    def _start_momentum(self, is_cycled: bool, lowest: _PerGroup, highest: _PerGroup, is_new: bool) -> None:
        self.cycle_momentum = is_cycled
        if not is_cycled:
            return
        self.use_beta1 = "betas" in self.optimizer.defaults
        if not self.use_beta1 and "momentum" not in self.optimizer.defaults:
            raise ValueError(f"{type(self.optimizer).__name__} has no momentum; pass cycle_momentum=False")
        if is_new:
            self._give_groups("base_momentum", lowest)
            self._give_groups("max_momentum", highest)

    def _give_groups(self, name: str, value: _PerGroup) -> None:
        for group, own in zip(
            self.optimizer.param_groups, per_group(name, value, self.optimizer), strict=True
        ):
            group[name] = own

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, group["betas"][1])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the rate in straight lines from `base_lr` up to `max_lr` and back. Step it after each batch.

    The mode 'triangular2' halves the height with each cycle, and 'exp_range' scales it by `gamma` with each
    step. A `scale_fn` of your own is given the count that `scale_mode` names: 'cycle' or 'iterations'.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self.optimizer = checked_optimizer(self, optimizer)
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        down = step_size_up if step_size_down is None else step_size_down
        if not (step_size_up > 0 and down >= 0):
            raise ValueError(f"CyclicLR: can't rise for {step_size_up} steps and fall for {down}")
        self.mode, self.gamma, self.scale_mode, self._scale_fn_custom = mode, gamma, scale_mode, scale_fn
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        base_lrs = per_group("base_lr", base_lr, optimizer)
        self._start_momentum(cycle_momentum, base_momentum, max_momentum, last_epoch == -1)
        if cycle_momentum:
            self.base_momentums = per_group("base_momentum", base_momentum, optimizer)
            self.max_momentums = per_group("max_momentum", max_momentum, optimizer)
        if last_epoch == -1:
            self._set_rates(base_lrs)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """Return the share of the full height that this cycle or step reaches."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return math.pow(self.gamma, x)
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        cycle, phase = divmod(1 + self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        scale = self.scale_fn(int(cycle) if self.scale_mode == "cycle" else self.last_epoch)

        def towards(start: float, end: float) -> float:
            return start + (end - start) * height * scale

        for place, group in enumerate(self.optimizer.param_groups if self.cycle_momentum else ()):
            self._set_momentum(group, towards(self.max_momentums[place], self.base_momentums[place]))
        return list(map(towards, self.base_lrs, self.max_lrs))

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        restore(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})


def _phase(end_step: float, start_lr: str, end_lr: str) -> dict[str, Any]:
    """A part of one cycle, between two of each group's settings. Momentum is lowest at the highest rate."""
    start, end = ("base_momentum" if rate == "max_lr" else "max_momentum" for rate in (start_lr, end_lr))
    return {
        "end_step": end_step,
        "start_lr": start_lr,
        "end_lr": end_lr,
        "start_momentum": start,
        "end_momentum": end,
    }


class OneCycleLR(_WithMomentum):
    """Raises the rate to `max_lr` over the first `pct_start` of training, then lowers it almost to zero.

    It starts at `max_lr / div_factor`, and ends `final_div_factor` times lower still. Step it after each
    batch. `three_phase` comes back to the first rate as quickly as it rose, before the last descent.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.optimizer = checked_optimizer(self, optimizer)
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch")
            check_counts(epochs=epochs, steps_per_epoch=steps_per_epoch)
            total_steps = epochs * steps_per_epoch
        check_counts(total_steps=total_steps)
        check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: pct_start must be between 0 and 1, got {pct_start}")
        self.total_steps, self._anneal_func_type = total_steps, anneal_strategy
        peak = pct_start * total_steps - 1
        self._schedule_phases = [
            _phase(peak, "initial_lr", "max_lr"),
            *([_phase(2 * peak, "max_lr", "initial_lr")] if three_phase else []),
            _phase(total_steps - 1, "initial_lr" if three_phase else "max_lr", "min_lr"),
        ]
        self._start_momentum(cycle_momentum, base_momentum, max_momentum, last_epoch == -1)
        if last_epoch == -1:
            self._give_groups("max_lr", max_lr)
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {step} times, but total_steps is {self.total_steps}")
        place = sum(step > phase["end_step"] for phase in phases[:-1])
        phase, first_step = phases[place], phases[place - 1]["end_step"] if place else 0
        length = phase["end_step"] - first_step
        done = (step - first_step) / length if length else 1

        def annealed(group: Group, setting: str) -> float:
            start: float = group[phase[f"start_{setting}"]]
            end: float = group[phase[f"end_{setting}"]]
            if self._anneal_func_type == "linear":
                return start + (end - start) * done
            return end + (start - end) / 2 * (1 + math.cos(math.pi * done))

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]
