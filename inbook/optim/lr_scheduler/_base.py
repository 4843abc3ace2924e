"""What all schedulers share."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from inbook.core.errors import type_name, warn
from inbook.optim.optimizer import Optimizer


def checked_optimizer(scheduler: object, optimizer: object) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(scheduler).__name__}: {type_name(optimizer)} is not an Optimizer")
    return optimizer


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """One value for all the parameter groups, or one for each."""
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} values, but the optimiser has {count} parameter groups")
    return values


def check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a positive integer, got {count!r}")


def check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")


def state_of(function: Callable[..., float] | None) -> dict[str, Any] | None:
    """Code is never saved, but the attributes of a callable object are."""
    return None if function is None or isinstance(function, FunctionType) else dict(vars(function))


def restore(function: Callable[..., float] | None, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(state)


class LRScheduler:
    """Sets an optimiser's learning rates. Call `step()` after the optimiser's, once per epoch or batch.

    A subclass sets its attributes, calls `super().__init__`, and defines `get_lr` from `last_epoch` and
    `base_lrs`. To resume a run, make the scheduler first, and then load its state and the optimiser's.
    """

    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked_optimizer(self, optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{last_epoch=} resumes a schedule, but the optimiser has no 'initial_lr'; "
                    "load the optimiser's state first"
                )
        self.base_lrs = self._setting("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _setting(self, name: str) -> list[float]:
        return [group[name] for group in self.optimizer.param_groups]

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        """Take back the step that the constructor made."""
        self.last_epoch -= 1

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates in use, call `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates after a jump to `last_epoch`, which can't build on the rates before."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return the rate that the last step gave to each parameter group."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move on to the next epoch's rates, or jump to those of `epoch`."""
        if self._step_count == 1 and self.last_epoch == 0 and self.optimizer._is_yet_to_step:
            warn("lr_scheduler.step() came before optimizer.step(), so the schedule's first rate is skipped")
        self._step_count += 1
        self._move_to(epoch)

    def _move_to(self, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        # Schedulers that people have adapted from PyTorch's read this flag.
        self._get_lr_called_within_step = True
        rates = self.get_lr() if epoch is None else self._get_closed_form_lr()
        self._get_lr_called_within_step = False
        self._set_rates(rates)

    def _set_rates(self, rates: list[float]) -> None:
        self._last_lr = per_group("the list of rates", list(rates), self.optimizer)
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and progress, as plain values. The optimiser and any functions are left out."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what `state_dict` gave. The rates in use come with the optimiser's own state."""
        vars(self).update(state_dict)
