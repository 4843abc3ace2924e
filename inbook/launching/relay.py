"""Carries each rank's `watch` to the notebook, a change at a time, and joins them into one record."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from inbook._watch import Display
from inbook.diagnose.record import Curve, Finding, RankFigures, Record, Sample

MOST_CURVES = 4  # ranks whose losses are drawn
UNSETTLED = 32  # samples whose update may be yet to come
_PLAIN = ("title", "optimizers", "state", "steps", "planned_steps", "epoch", "seconds")


class Update(NamedTuple):
    run: int  # a function may watch several in turn
    plain: dict[str, Any]
    curves: dict[tuple[str, str], tuple[int, Curve]]  # the points from some place on
    samples: dict[int, Sample]
    have_graphs: list[bool]
    findings: list[Finding]
    ranks: list[RankFigures]


class Sender:
    """A `Display`, on a rank. Only rank 0 sends its layers, graphs, rates and metrics."""

    def __init__(self, record: Record, run: int, rank: int, publish: Callable[[Update], None]) -> None:
        self.record, self.run, self.rank, self.publish = record, run, rank, publish
        self._points: dict[tuple[str, str], tuple[int, int]] = {}  # how many were sent, and at what stride
        self._ratios: list[int] = []  # how many of each sample's layers had an update ratio

    def _tail(self, key: tuple[str, str], curve: Curve) -> tuple[int, Curve]:
        count, stride = self._points.get(key, (0, 0))
        start, tail = max(count - 1, 0) if stride == curve.stride else 0, Curve(curve.place)
        tail.steps, tail.values, tail.stride = curve.steps[start:], curve.values[start:], curve.stride
        self._points[key] = len(curve.values), curve.stride
        return start, tail

    def _changed_samples(self) -> dict[int, Sample]:
        samples, changed = self.record.samples, {}
        start = max(len(self._ratios) - UNSETTLED, 0)
        self._ratios += [-1] * (len(samples) - len(self._ratios))
        for number, sample in enumerate(samples[start:], start):
            if (count := sum(x.update_ratio is not None for x in sample.layers)) != self._ratios[number]:
                self._ratios[number] = count
                changed[number] = Sample(*(getattr(sample, each.name) for each in dataclasses.fields(Sample)))
        return changed

    def update(self) -> None:
        record, is_first = self.record, self.rank == 0
        kinds = ("losses", "metrics", "rates") if is_first else ("losses",) * (self.rank < MOST_CURVES)
        curves = {(kind, name): curve for kind in kinds for name, curve in getattr(record, kind).items()}
        self.publish(
            Update(
                self.run,
                {name: getattr(record, name) for name in _PLAIN},
                {key: self._tail(key, curve) for key, curve in curves.items()},
                self._changed_samples() if is_first else {},
                [sample.graph is not None for sample in record.samples] if is_first else [],
                record.findings,
                record.ranks,
            )
        )

    finish = update


class Gathering:
    """One run of all the ranks, in the notebook."""

    def __init__(self, size: int, make_display: Callable[[Record], Display]) -> None:
        self.record, self.size, self._make_display = Record(""), size, make_display
        self._display: Display | None = None
        self._latest: dict[int, Update] = {}
        self._has_news = self._is_over = False

    def take(self, rank: int, update: Update) -> None:
        record, self._latest[rank], self._has_news = self.record, update, True
        if rank == min(self._latest):
            vars(record).update(update.plain, state="running")
        for (kind, name), (start, tail) in update.curves.items():
            curve = getattr(record, kind).setdefault(
                f"{name}, rank {rank}" if rank else name, Curve(tail.place)
            )
            curve.steps[start:], curve.values[start:], curve.stride = tail.steps, tail.values, tail.stride
        for number, sample in update.samples.items():
            record.samples[number : number + 1] = [sample]
        for sample, has_graph in zip(record.samples, update.have_graphs, strict=False):
            sample.graph = sample.graph if has_graph else None

    def _findings(self) -> list[Finding]:
        """One that several ranks have is given once. One that some lack says where it was seen."""
        seen: dict[object, tuple[Finding, list[int]]] = {}
        for rank, update in sorted(self._latest.items()):
            for each in update.findings:
                own = dataclasses.replace(each, node=None) if rank else each  # only rank 0's graphs are here
                seen.setdefault((each.code, each.layer, each.place), (own, []))[1].append(rank)
        findings = [
            each
            if len(ranks) == len(self._latest)
            else dataclasses.replace(each, message=f"On rank {ranks[0]}: {each.message}")
            for each, ranks in seen.values()
        ]
        return sorted(findings, key=lambda each: each.severity == "note")

    def show(self, ending: Any = None) -> None:
        """With an `ending`, the job is over, and that is the state of a run that has none of its own."""
        if self._is_over or not (self._has_news or ending) or not (0 in self._latest or ending):
            return
        record, updates, self._has_news = self.record, [x for _, x in sorted(self._latest.items())], False
        record.findings, record.ranks = self._findings(), [x for update in updates for x in update.ranks]
        record.losses = dict(sorted(record.losses.items()))
        states = {update.plain["state"] for update in updates}
        self._is_over = bool(ending) or (len(updates) == self.size and states == {"finished"})
        if self._is_over:
            record.state = "finished" if states == {"finished"} else ending
        self._display = self._display or self._make_display(record)
        self._display.finish() if self._is_over else self._display.update()
