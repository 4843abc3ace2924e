"""A record as the browser gets it: named parts, each sent again only when it changes. See run_data.js."""

import math
import struct
from collections.abc import Hashable, Iterator, Sequence
from time import perf_counter
from typing import Any

from inbook.diagnose.record import Finding, LayerFigures, Record
from inbook.graph.statistics import BINS
from inbook.widgets.colors import RAMP
from inbook.widgets.run.curves import Key, Sketch, bucket_width, buckets, curves_of
from inbook.widgets.run.graphs import Change, GraphFeed
from inbook.widgets.view import json_number, to_json

MOST_BUCKETS, PAGE = 4096, 256  # in a curve, and in one of its parts
UNSETTLED = 32  # samples whose update may be yet to come
_LAYER = struct.Struct(f"<11d{2 * BINS}s")
_NO_FIGURE = -1.0


def _finding(finding: Finding) -> dict[str, Any]:
    names = ("code", "message", "fix", "severity", "layer", "step", "node")
    return {name: getattr(finding, name) for name in names} | {"line": finding.place and finding.place[2:]}


class Feed:
    """`parts` is all that a new page needs, and `advance` says what an open one lacks."""

    def __init__(self, record: Record, earlier: Sequence[Sketch], are_earlier_shown: bool) -> None:
        self.record = record
        self._graphs = GraphFeed(record)
        self._curves: dict[Key, tuple[int, int, int, int]] = {}  # number, pages, resolution and length
        self._layers: dict[Hashable, int] = {}
        self._updated: list[int] = []  # how many of each sample's layers had an update ratio
        self._listed = (-1, -1)  # samples, and those with a graph
        self._revision = 0
        runs = [{"label": run.label, "steps": run.steps, "curves": list(run.curves)} for run in earlier]
        self.parts: dict[str, str | bytes] = {
            "_setting": to_json({"earlier": runs, "areEarlierShown": are_earlier_shown, "ramp": RAMP}),
            **{
                f"_earlier_{run}_{number}": rows.astype("<f8").tobytes()
                for run, sketch in enumerate(earlier)
                for number, rows in enumerate(sketch.curves.values())
            },
        }

    def advance(self, seconds: float = math.inf) -> list[str]:
        """Catch up with the record, and name the parts that changed. Graphs get about so many `seconds`."""
        changes = dict(self._curve_changes())
        changes.update(self._sample_changes(UNSETTLED if seconds < math.inf else len(self._updated)))
        changes.update(self._graphs.changes(perf_counter() + seconds))
        changes["_run"] = self._summary()
        for name, part in changes.items():
            if part is None:
                self.parts.pop(name, None)
            else:
                self.parts[name] = part
        return list(changes)

    def _summary(self) -> str:
        record = self.record
        self._revision += 1
        return to_json(
            {name: getattr(record, name) for name in ("title", "optimizers", "state", "steps", "epoch")}
            | {
                "revision": self._revision,
                "seconds": record.seconds,
                "plannedSteps": record.planned_steps,
                "curves": [(*key, *sent[:2]) for key, sent in self._curves.items()],
                "ranks": record.ranks,
                "findings": list(map(_finding, record.findings)),
            }
        )

    def _curve_changes(self) -> Iterator[Change]:
        for key, curve in curves_of(self.record):
            number, _, resolution, length = self._curves.get(key, (len(self._curves), 0, 0, 0))
            width, count = bucket_width(curve, MOST_BUCKETS), len(curve.values)
            # With a stride, the last point goes on changing.
            if not count or (count == length and curve.stride == 1 and resolution == width):
                continue
            is_recut = resolution != width * curve.stride or count < length
            first = 0 if is_recut else (length - 1) // (width * PAGE)
            rows = buckets(curve, width, first * width * PAGE).astype("<f8")
            pages = [rows[start : start + PAGE].tobytes() for start in range(0, len(rows), PAGE)]
            yield from ((f"_curve_{number}_{page}", part) for page, part in enumerate(pages, first))
            self._curves[key] = number, first + len(pages), width * curve.stride, count

    def _layer(self, layer: LayerFigures) -> bytes:
        about = layer.name, layer.kind, layer.nonlinearity, layer.place and layer.place[2:]
        sizes = layer.gradient, layer.update_ratio, layer.dead, layer.saturated
        head: list[float] = [self._layers.setdefault(about, len(self._layers)), layer.vertex]
        head += [_NO_FIGURE if size is None else size for size in sizes]
        if not ((spread := layer.activation) and spread.elements):
            return _LAYER.pack(*head, 0, 0, 0, _NO_FIGURE, 0, b"")
        broken = (spread.nans + spread.infinities) / spread.elements
        ends = spread.minimum, spread.maximum
        return _LAYER.pack(*head, *ends, spread.mean, spread.deviation, broken, spread.by_value)

    def _sample_changes(self, looked_back: int) -> Iterator[Change]:
        samples, updated = self.record.samples, self._updated
        start = max(len(updated) - looked_back, 0)
        updated += [-1] * (len(samples) - len(updated))
        for number, sample in enumerate(samples[start:], start):
            count = sum([layer.update_ratio is not None for layer in sample.layers])
            if count != updated[number]:
                updated[number] = count
                yield f"_sample_{number}", b"".join(map(self._layer, sample.layers))
        listed = len(samples), sum([sample.graph is not None for sample in samples])
        if listed != self._listed:
            self._listed = listed
            rows = [(x.step, x.curve, json_number(x.loss), x.graph is not None) for x in samples]
            yield "_samples", to_json({"samples": rows, "layers": list(self._layers)})
