"""What the widget and the picture both draw of a flow: its rows, its scale, and what stands out."""

import math
from typing import Any, NamedTuple

from inbook.graph.flow import Flow, Stage
from inbook.graph.spread import ABSENT, Spread
from inbook.graph.structure import Line
from inbook.widgets.colors import LogScale
from inbook.widgets.flow.text import name_sources
from inbook.widgets.formats import MOST_LISTED, abridge, format_number, format_shape, one_line
from inbook.widgets.view import json_number

STEEP = 1000  # a gradient that changes by this factor on its way back has vanished or exploded
BAND = (0.1, 0.9)
_CUTS = {"detach": "cut by detach", "no_grad": "cut by no_grad", "frozen": "frozen", "integer": "integers"}


class Cell(NamedTuple):
    """A gradient as it is drawn, or else the words that say why there is none."""

    spread: Spread
    label: str = ""
    band: tuple[float, float] | None = None  # only of a gradient that has a place on the scale

    @property
    def status(self) -> str:
        return self.spread.gradient.status

    @property
    def mean(self) -> float:
        return 0 if self.status == "zero" else self.spread.gradient.mean or 0


class Row(NamedTuple):
    stage: Stage
    activation: Cell
    weights: Cell


class Finding(NamedTuple):
    tone: str  # "plain", "warning" or "broken"
    text: str
    row: int


def _cell(spread: Spread, reason: str = "") -> Cell:
    gradient = spread.gradient
    if gradient.status != "finite":
        return Cell(spread, str(gradient) or reason)
    assert gradient.mean is not None
    low, high = map(spread.quantile, BAND) if spread.elements > 1 else (gradient.mean, gradient.mean)
    return Cell(spread, format_number(gradient.mean), (low, high))


def _row(stage: Stage, missing: str) -> Row:
    if stage.is_weight:
        return Row(stage, Cell(ABSENT), _cell(stage.arriving, missing))
    reason = ""
    if any(weight.spread.elements for weight in stage.weights):
        reason = "shared, see above"
    elif stage.weights:
        reason = "frozen" if all(weight.is_frozen for weight in stage.weights) else missing
    return Row(
        stage, _cell(stage.arriving, _CUTS.get(stage.cut, missing)), _cell(stage.weight_spread, reason)
    )


class Chart:
    """The rows run as backward does, from the loss."""

    def __init__(self, flow: Flow, has_all_gradients: bool) -> None:
        self.flow = flow
        self._missing = "no gradient" if has_all_gradients else "not kept"
        self.rows = [_row(stage, self._missing) for stage in reversed(flow.stages)]
        cells = [cell for row in self.rows for cell in (row.activation, row.weights) if cell.band]
        self.scale = LogScale.covering(size for cell in cells for size in (cell.mean, *(cell.band or ())))
        self.findings = [*self._trend(), *self._first("broken"), *self._first("zero")]

    def _name(self, index: int) -> str:
        name = one_line(self.rows[index].stage.name, 28)
        return f"layer {name}" if name[:1].isdigit() else name

    def _trend(self) -> list[Finding]:
        """From the first activation to the last, or else of the weights, if only they were kept."""
        sized = [(at, row.activation.mean) for at, row in enumerate(self.rows) if row.activation.band]
        if len(sized) < 2:
            sized = [(at, row.weights.mean) for at, row in enumerate(self.rows) if row.weights.band]
        if len(sized) < 2:
            return []
        (start, first), (end, last) = sized[0], sized[-1]
        span = f"from {self._name(start)} to {self._name(end)}"
        factor = max(first / last, last / first)
        if factor < 1.5:
            return [Finding("plain", f"About the same {span}", end)]
        verb, verdict = ("shrinks", "Vanishing") if last < first else ("grows", "Exploding")
        change = f"{verb} {format_number(factor)}× {span}"
        if factor >= STEEP:
            return [Finding("warning", f"{verdict}: {change}", end)]
        return [Finding("plain", change[0].upper() + change[1:], end)]

    def _first(self, status: str) -> list[Finding]:
        found = [
            (at, cell)
            for at, row in enumerate(self.rows)
            for cell in (row.activation, row.weights)
            if cell.status == status
        ]
        if not found:
            return []
        (at, cell), others = found[0], len({at for at, _ in found}) - 1
        what = "Zero" if status == "zero" else "NaN" if math.isnan(cell.mean) else "Infinite"
        text = (
            f"{what} first at {self._name(at)}, then at {others:,} more"
            if others
            else f"{what} at {self._name(at)}"
        )
        return [Finding("broken" if status == "broken" else "warning", text, at)]

    def packed(self, lines: dict[Line | None, int]) -> dict[str, Any]:
        """For static/flow.js. Each source line and each weight is sent once, and referred to by number."""
        weights = {id(weight): weight for row in self.rows for weight in row.stage.weights}
        numbers = {key: number for number, key in enumerate(weights)}
        return {
            "loss": self.flow.loss,
            "scale": self.scale,
            "findings": self.findings,
            "weights": [
                (
                    x.name,
                    format_shape(x.shape),
                    _packed(_cell(x.spread, "frozen" if x.is_frozen else self._missing)),
                )
                for x in weights.values()
            ],
            "rows": [
                (
                    stage.name,
                    stage.kind,
                    stage.layer,
                    abridge([format_shape(shape) for shape in stage.shapes]),
                    name_sources(self.flow, stage, MOST_LISTED),
                    lines.setdefault(stage.line, len(lines)),
                    _packed(activation),
                    _packed(pooled),
                    [numbers[id(weight)] for weight in stage.weights],
                )
                for stage, activation, pooled in self.rows
            ],
        }


def _packed(cell: Cell) -> tuple[Any, ...]:
    spread = cell.spread
    if not spread.elements:
        return (cell.label,)
    tallest = max(spread.counts, default=0) or 1
    heights = [math.ceil(40 * count / tallest) for count in spread.counts]
    band = cell.band and [round(math.log10(size or cell.mean), 2) for size in cell.band]
    counts = spread.elements, int(spread.zeros), int(spread.broken)
    return cell.label, json_number(cell.mean), band, *counts, spread.lowest, heights
