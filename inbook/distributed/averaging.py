"""The messages of one training step. A compiled step calls these again at each replay."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Collection, Hashable
from typing import TYPE_CHECKING, NamedTuple

import inbook
from inbook._tensor import Tensor
from inbook.core.errors import warn
from inbook.core.node import moment
from inbook.distributed import replicas
from inbook.distributed.engine import ReduceOp
from inbook.distributed.strategies import Bucket, Strategy
from inbook.distributed.world import DRIFT_FIX, Header, World, present

if TYPE_CHECKING:
    from inbook.nn import Module

MOST_SPANS = 256  # forward passes that a later backward may belong to


class _Report(NamedTuple):
    """A rank's figures in its header."""

    is_active: float  # or it has run out of batches, under `join`
    examples: float
    lacks_gradients: float
    fingerprint: float


class Averaging:
    __slots__ = (
        *("_armed_at", "_headers", "_held_examples", "_reports", "_spans", "_started"),
        *("divides_by_all", "examples", "is_joining", "is_under_way"),
        *("module", "source", "step", "strategy", "weighs_batches", "world"),
    )

    def __init__(self, world: World, module: Module, strategy: Strategy, weighs_batches: bool) -> None:
        self.world, self.module, self.strategy, self.weighs_batches = world, module, strategy, weighs_batches
        self.step = self.examples = self._held_examples = 0
        self.source = 0  # a rank that had a batch in the last step
        self.is_under_way = self.is_joining = False
        # The history made by forward passes outside `no_sync`, as ranges of nodes' sequence numbers.
        self._spans = collections.deque[tuple[float, float]](maxlen=MOST_SPANS)
        self._armed_at = math.inf  # the start of the range that is still open
        self.divides_by_all = True
        self._started: dict[Hashable, Callable[[], Tensor]] = {}
        self._reports: list[_Report] = []

    def arm(self, is_synchronised: bool, examples: int) -> None:
        """A forward pass begins. Only those under `no_sync` add up: another may never have a backward."""
        self._disarm()
        if is_synchronised:
            self._armed_at, self.examples = moment(), self._held_examples + examples
        else:
            self._held_examples += examples

    def _disarm(self) -> None:
        if self._armed_at < math.inf:
            self._spans.append((self._armed_at, moment()))
            self._armed_at = math.inf

    def is_due(self, uses: Collection[float]) -> bool:
        """Whether to average a backward pass, given when its history first used each weight."""
        if self._armed_at < math.inf:
            return bool(uses)
        oldest = min(uses, default=math.inf)
        return any(start < use < end for start, end in self._spans if end > oldest for use in uses)

    def begin(self, doing: str, lacks_gradients: bool, is_active: bool = True) -> None:
        if present.world is not self.world:
            raise RuntimeError("the process group of this DistributedDataParallel has been destroyed")
        with self.world.communicating():
            if self.is_under_way:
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
            self._reports, self._held_examples, self.is_under_way = [], 0, True
            self._disarm()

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
            elif on_any_rank is not None:  # a custom function gave None, which no header could foresee
                on_any_rank[:] = [True] * len(on_any_rank)
            if len({each.fingerprint for each in reports}) > 1 and all(each.is_active for each in reports):
                drift = replicas.measure_drift(self.world, self.step, dict(self.module.named_parameters()))
                if drift:
                    self.world.drift.append(drift)
                    if self.world.rank == 0 and not self.world.is_watched:
                        warn(f"the ranks' models have drifted apart. {drift} {DRIFT_FIX}")
            self.source = next(rank for rank, each in enumerate(reports) if each.is_active)
            self.step, self.is_under_way = self.step + 1, False
