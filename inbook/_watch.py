"""`watch`: where a diagnosis meets its display."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, ValuesView
from time import perf_counter
from types import TracebackType
from typing import Any, Protocol, Self

import numpy as np

from inbook._run import Run
from inbook._tensor import Tensor
from inbook.core.errors import type_name
from inbook.core.source import Source, calling_source
from inbook.core.state import current, observed_by
from inbook.diagnose.console import ConsoleDisplay
from inbook.diagnose.record import Curve, Record
from inbook.diagnose.verdict import Detector, judge
from inbook.diagnose.watcher import Watcher
from inbook.graph.names import callers_variables
from inbook.nn import Module

MOST_METRICS = 256
REFRESH_SECONDS = 0.3
REFRESH_SHARE, VERDICT_SHARE = 0.01, 0.001  # of the run's time, at most
LONGEST_SILENCE = 10.0  # seconds before new figures are judged


class Display(Protocol):
    def update(self) -> None: ...

    def finish(self) -> None: ...


relays: list[Callable[[Record], Display]] = []  # on a rank, the way to the notebook that launched it


def display_for(record: Record) -> Display:
    if relays:
        return relays[-1](record)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        return ConsoleDisplay(record)
    from inbook.widgets.run.live import LiveDisplay

    return LiveDisplay(record)


class WatchedRun(Run):
    """What `watch` returns. Use it once, in a `with` statement."""

    def __init__(
        self,
        subjects: list[Module | Tensor],
        planned_steps: int | None,
        detectors: list[Detector],
        display: bool,
    ) -> None:
        self._watcher: Watcher | None = Watcher(subjects, callers_variables(), self._refresh)
        super().__init__(self._watcher.evidence)
        self._evidence, self._detectors, self._is_shown = self._watcher.evidence, detectors, display
        self._evidence.planned_steps = planned_steps
        self._display: Display | None = None
        self._is_watching = False
        self._judged: object = None
        self._cost = 0.0  # of the last refresh
        self._next_verdict = 0.0

    def __enter__(self) -> Self:
        if self._watcher is None:
            raise RuntimeError("watch: this run is over; call watch() again for another")
        if current.state.listener is not None:
            raise RuntimeError("watch: a run is being watched already; give one watch() all the models")
        self._display = display_for(self._record) if self._is_shown else None
        self._is_watching = True
        self._watcher.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        watcher, self._watcher, self._is_watching = self._watcher, None, False
        assert watcher is not None
        is_interrupted = isinstance(error, KeyboardInterrupt) or watcher.interrupts.pending is not None
        self._evidence.state = "interrupted" if is_interrupted else "finished" if error is None else "failed"
        try:
            watcher.stop()
            self._judge()
            if self._display:
                self._display.finish()
        finally:
            watcher.interrupts.remove(may_raise=error is None)

    def _judge(self) -> None:
        with observed_by(None):
            self._evidence.findings = judge(self._evidence, self._detectors)

    def _refresh(self) -> float:
        if not (self._display and self._watcher):
            return float("inf")
        start, evidence = perf_counter(), self._evidence
        self._watcher.catch_up()
        # Findings change only with new figures, or when the run has become long enough to judge.
        news = (
            len(evidence.samples),
            sum(len(each.values) for each in evidence.metrics.values()),
            evidence.is_over,
            len(evidence.drift),
            self._watcher.sampler.audits,
        )
        if news != self._judged and start >= self._next_verdict:
            self._judged = news
            self._judge()
            self._next_verdict = start + min(LONGEST_SILENCE, (perf_counter() - start) / VERDICT_SHARE)
        self._display.update()
        # One slow refresh, as when a graph is first laid out, says little of the next.
        earlier, self._cost = self._cost, perf_counter() - start
        return max(REFRESH_SECONDS, min(earlier, self._cost) / REFRESH_SHARE)

    def _up_to_date(self) -> Record:
        if self._watcher is not None and self._is_watching and current.state.listener is not None:
            self._watcher.catch_up()
            self._judge()
        return self._record

    def log(self, metrics: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Record numbers at the present step: `run.log(val_loss=0.4)`. A dict allows any names."""
        if not (self._watcher and self._is_watching):
            raise RuntimeError("log: call it inside the run's `with` block")
        if not isinstance(metrics, Mapping | None):
            raise TypeError(
                f"log: give each number a name, as in run.log(val_loss=...); got a {type_name(metrics)}"
            )
        curves = self._evidence.metrics
        values = {name: _as_number(name, value) for name, value in {**(metrics or {}), **named}.items()}
        if len(curves.keys() | values.keys()) > MOST_METRICS:
            raise ValueError(f"log: a run can have {MOST_METRICS} metrics; use the same names at each step")
        for name, value in values.items():
            if name not in curves:
                curves[name] = Curve(self._watcher.names.place(_calling_line()))
            curves[name]._add(self._evidence.steps, value)


def _calling_line() -> Source:
    # A frame deeper, since `calling_source` starts its search two frames inside inbook.
    return calling_source()


def _as_number(name: object, value: object) -> float:
    if not isinstance(name, str):
        raise TypeError(f"log: a metric's name must be a string, got {name!r}")
    if isinstance(value, Tensor | np.ndarray | np.generic):
        if (count := value.numel() if isinstance(value, Tensor) else value.size) != 1:
            raise ValueError(f"log: {name} must be one number, but has {count} elements; take its mean()")
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"log: {name} must be a number, got {type_name(value)}")
    return float(value)


def _subjects(given: Iterable[Any], depth: int = 0) -> Iterator[Module | Tensor]:
    for each in given:
        if isinstance(each, Module | Tensor):
            yield each
        elif isinstance(each, list | tuple | Mapping | Generator | ValuesView) and depth < 2:
            yield from _subjects(each.values() if isinstance(each, Mapping) else each, depth + 1)
        else:
            mend = "; optimisers are noticed when they step" * hasattr(each, "param_groups")
            raise TypeError(f"watch: expected an inbook nn.Module or Tensor, got {type_name(each)}{mend}")


def watch(
    *models: Any, steps: int | None = None, detectors: Iterable[Detector] = (), display: bool = True
) -> WatchedRun:
    """Watch the training loop in a `with` block, show it live, and name what is wrong with it.

    Args:
        models: One or more modules. A model made of bare tensors is given as those, or a list of them.
        steps: The number of steps planned, for the progress bar.
        detectors: Your own, beside the built-in ones. Each takes a `diagnose.Record` and yields findings.
        display: Whether to show the live view in a notebook, or the progress and findings in a script.
    """
    subjects = list({id(each): each for each in _subjects(models)}.values())
    if not subjects:
        raise TypeError("watch: give it the model, as in `with inbook.watch(model) as run:`")
    if steps is not None and (not isinstance(steps, numbers.Integral) or steps < 1):
        raise ValueError(f"watch: steps must be a positive integer or None, got {steps!r}")
    own: list[Any] = list(detectors) if isinstance(detectors, Iterable) else [detectors]
    if strays := [each for each in own if not callable(each)]:
        raise TypeError(f"watch: each detector must be a function, got {type_name(strays[0])}")
    return WatchedRun(subjects, steps and int(steps), own, display)
