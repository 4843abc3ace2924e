"""The messages of one training step. A compiled step calls these again at each replay."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NamedTuple

import inbook
from inbook._tensor import Tensor
from inbook.core.errors import warn
from inbook.distributed import replicas
from inbook.distributed.engine import ReduceOp
from inbook.distributed.strategies import Bucket, Strategy
from inbook.distributed.world import DRIFT_FIX, Header, World, present

if TYPE_CHECKING:
    from inbook.nn import Module


class _Report(NamedTuple):
    """A rank's figures in its header."""

    is_active: float  # or it has run out of batches, under `join`
    examples: float
    lacks_gradients: float
    fingerprint: float


class Averaging:
    __slots__ = (
        *("_headers", "_reports", "_started", "divides_by_all", "examples", "is_armed", "is_joining"),
        *("module", "source", "step", "strategy", "weighs_batches", "world"),
    )

    def __init__(self, world: World, module: Module, strategy: Strategy, weighs_batches: bool) -> None:
        self.world, self.module, self.strategy, self.weighs_batches = world, module, strategy, weighs_batches
        self.step = self.examples = 0
        self.source = 0  # a rank that had a batch in the last step
        self.is_armed = self.is_joining = False
        self.divides_by_all = True
        self._started: dict[Hashable, Callable[[], Tensor]] = {}
        self._reports: list[_Report] = []

    def arm(self, is_synchronised: bool, examples: int) -> None:
        """A forward pass has run."""
        self.is_armed, self.examples = is_synchronised, self.examples + examples

    def begin(self, doing: str, lacks_gradients: bool, is_retained: bool, is_active: bool = True) -> None:
        if present.world is not self.world:
            raise RuntimeError("the process group of this DistributedDataParallel has been destroyed")
        with self.world.communicating():
            if self._started:
                raise RuntimeError(
                    "the last backward() was cut short, so the other ranks are still waiting for it"
                )
            is_checked = not (self.world.drift or self.strategy.averages_weights) and replicas.is_check_due(
                self.step
            )
            mark = replicas.fingerprint(self.module.parameters()) if is_checked else 0
            self._headers = self.world.announce(
                Header(doing, _Report(is_active, self.examples, lacks_gradients, mark))
            )
            self._reports, self.is_armed, self.examples = [], is_retained, 0

    def _heard(self) -> list[_Report]:
        self._reports = self._reports or [_Report(*each.figures) for each in self._headers()]
        return self._reports

    def active_ranks(self) -> list[int]:
        with self.world.communicating():
            return [rank for rank, each in enumerate(self._heard()) if each.is_active]

    def _share(self) -> float:
        """Usually this needs nothing from the others, so a quick rank doesn't wait for them."""
        if not (self.is_joining or self.weighs_batches):
            return 1 / self.world.size
        reports = self._heard()
        if self.weighs_batches and not self.strategy.averages_weights:
            weights = [each.examples for each in reports]
        else:
            weights = [each.is_active for each in reports]
        is_by_all = self.divides_by_all and not (self.weighs_batches or self.strategy.averages_weights)
        return weights[self.world.rank] / (self.world.size if is_by_all else sum(weights) or 1)

    def start(self, key: Hashable, values: Tensor) -> None:
        with self.world.communicating():
            share = self._share()
            # An empty batch's mean loss is NaN, and so may its gradients be.
            own = values.clone() if share or self.strategy.averages_weights else inbook.zeros_like(values)
            self._started[key] = self.strategy.start(
                Bucket(own, share, key, self.step, self.world.reduce, self.world.gather)
            )

    def poll(self) -> None:
        with self.world.communicating():
            self.world.poll()

    def finish(self, key: Hashable, values: Tensor) -> None:
        with self.world.communicating():
            self._heard()
            values.copy_(self._started.pop(key)())

    def share_buffers(self, values: Tensor) -> None:
        source = self.active_ranks()[0]
        with self.world.communicating():
            values.copy_(self.world.broadcast(values.clone(), source)())

    def end(self, has_gradients: list[bool], on_any_rank: list[bool] | None = None) -> None:
        """`on_any_rank` is filled with whether each weight got a gradient somewhere."""
        with self.world.communicating():
            reports = self._heard()
            if any(each.lacks_gradients for each in reports):
                flags = self.world.reduce(inbook.tensor(has_gradients, dtype=inbook.uint8), ReduceOp.MAX)()
                if on_any_rank is not None:
                    on_any_rank[:] = flags.bool().tolist()
            if len({each.fingerprint for each in reports}) > 1 and all(each.is_active for each in reports):
                drift = replicas.measure_drift(self.world, self.step, dict(self.module.named_parameters()))
                if drift:
                    self.world.drift.append(drift)
                    if self.world.rank == 0 and not self.world.is_watched:
                        warn(f"the ranks' models have drifted apart. {drift} {DRIFT_FIX}")
            self.source = next(rank for rank, each in enumerate(reports) if each.is_active)
            self.step += 1
