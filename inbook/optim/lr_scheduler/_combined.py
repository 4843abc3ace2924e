"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import Any

from inbook.core.errors import type_name
from inbook.optim.lr_scheduler._base import LRScheduler
from inbook.optim.lr_scheduler._plateau import ReduceLROnPlateau
from inbook.optim.optimizer import Optimizer


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for scheduler in schedulers:
            if not isinstance(scheduler, LRScheduler):
                raise TypeError(f"{name}: expected schedulers, got {type_name(scheduler)}")
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} can't hold a ReduceLROnPlateau, whose step needs a metric")
        self.optimizer = optimizer or schedulers[0].optimizer
        if any(scheduler.optimizer is not self.optimizer for scheduler in schedulers):
            raise ValueError(f"{name}: all the schedulers must belong to one optimiser")
        self._schedulers = schedulers
        self._last_lr = self._setting("lr")

    def _rewind(self) -> None:
        for scheduler in self._schedulers:
            scheduler._rewind()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [each.state_dict() for each in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class SequentialLR(_Combined):
    """Runs one scheduler after another. Each of the `milestones` is the epoch at which the next starts."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: {len(schedulers)} schedulers need {len(schedulers) - 1} milestones, "
                f"got {len(milestones)}"
            )
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        # Every scheduler changed the rates as it was made, but only the first should have.
        self._set_rates(self._setting("initial_lr"))
        self._rewind()
        self._in_charge(0)._initial_step()
        self._last_lr = self._setting("lr")

    def _in_charge(self, epoch: int) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self._milestones, epoch)]

    def step(self) -> None:  # type: ignore[override]
        """Move on to the next epoch's rates."""
        self.last_epoch += 1
        scheduler = self._in_charge(self.last_epoch)
        if self.last_epoch in self._milestones:
            scheduler._move_to(0)
        else:
            scheduler.step()
        self._last_lr = self._setting("lr")


class ChainedScheduler(_Combined):
    """Steps several schedulers together, so that each changes the rates that the one before has left."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)

    def step(self) -> None:  # type: ignore[override]
        """Move on to the next epoch's rates."""
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._setting("lr")
