"""Paints gradient flow with matplotlib, as static/flow.js does in the browser."""

import math
import textwrap
from collections.abc import Sequence
from typing import TypeVar

from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, BROKEN, INK, MUTED, RULE, WARNING, WIRE, LogScale, ink_on
from inbook.widgets.flow.chart import Cell, Chart
from inbook.widgets.formats import format_number, one_line

T = TypeVar("T")

WIDTH, MARGIN, ROW, LINE = 860, 16, 26, 20
OVERVIEW, AXIS, LANE = 150, 64, 16
NAMES, PLOT, CHIP, GAP = 226, 210, 64, 18
MOST_ROWS, MOST_POINTS, MOST_MARKS = 24, 800, 120
BAND_COLOR = "#d9e5f9"
TONES = {"plain": MUTED, "warning": WARNING, "broken": BROKEN}


def _thinned(items: Sequence[T], most: int) -> list[T]:
    """Evenly spaced, with both ends."""
    if len(items) <= most:
        return list(items)
    return [items[round(step * (len(items) - 1) / (most - 1))] for step in range(most)]


def _tick(exponent: int) -> str:
    return format_number(10.0**exponent) if -3 < exponent < 3 else f"1e{exponent}"


def _overview(canvas: Canvas, chart: Chart, top: float) -> None:
    rows, scale, right = chart.rows, chart.scale, WIDTH - MARGIN

    def x(index: int) -> float:
        return AXIS + (right - AXIS) * (index + 0.5) / len(rows)

    def y(size: float) -> float:
        return top + LANE + (OVERVIEW - 2 * LANE) * (1 - (scale.fraction(size) if size else 0))

    for tick in scale.ticks:
        level = top + LANE + (OVERVIEW - 2 * LANE) * (scale.high - tick) / (scale.high - scale.low)
        canvas.line([(AXIS, level), (right, level)], RULE, 0.6)
        canvas.text(_tick(tick), AXIS - 8, level, 11, MUTED, "right")
    sized = [(at, cell.mean, cell.band) for at, row in enumerate(rows) if (cell := row.activation).band]
    if sized := _thinned(sized, MOST_POINTS):
        edges = [[(x(at), y(band[side])) for at, _, band in sized] for side in (0, 1)]
        canvas.polygon(edges[0] + edges[1][::-1], BAND_COLOR)
        canvas.line([(x(at), y(mean)) for at, mean, _ in sized], ACCENT, 1.6)
    for at, mean, _ in sized if len(sized) <= MOST_MARKS // 2 else ():
        canvas.box(x(at) - 2.5, y(mean) - 2.5, 5, 5, ACCENT, radius=2.5)
    for at in _thinned([at for at, row in enumerate(rows) if row.weights.band], MOST_MARKS):
        canvas.box(x(at) - 2.5, y(rows[at].weights.mean) - 2.5, 5, 5, INK)
    for status, label, color, level in (
        ("broken", "NaN, inf", BROKEN, top),
        ("zero", "zero", WARNING, top + OVERVIEW),
    ):
        marked = [at for at, row in enumerate(rows) if status in (row.activation.status, row.weights.status)]
        if marked:
            canvas.text(label, AXIS - 8, level, 11, color, "right")
        for at in _thinned(marked, MOST_MARKS):
            canvas.box(x(at) - 3.5, level - 3.5, 7, 7, color, radius=3.5)
    base = top + OVERVIEW + 16
    canvas.text(f"{one_line(chart.flow.loss, 24)} →", AXIS, base, 12, MUTED)
    canvas.text("→ input", right, base, 12, MUTED, "right")
    canvas.box(250, base - 5, 18, 10, BAND_COLOR)
    canvas.line([(250, base), (268, base)], ACCENT, 1.6)
    canvas.text("activations: mean, and middle 80%", 274, base, 12, MUTED)
    canvas.box(520, base - 2.5, 5, 5, INK)
    canvas.text("weights: mean", 532, base, 12, MUTED)


def _cell(canvas: Canvas, cell: Cell, scale: LogScale, left: float, y: float) -> None:
    if cell.status == "absent":
        if cell.label:
            canvas.text(cell.label, left + 8, y, 11, MUTED)
        return
    color, spread = scale.color(cell.mean), cell.spread
    canvas.box(left + PLOT + 8, y - 10, CHIP, 20, color, radius=4)
    canvas.text(cell.label, left + PLOT + 8 + CHIP / 2, y, 11, ink_on(color), "center")
    if not cell.band:
        return
    if spread.elements > 1 and spread.counts:
        tallest = max(spread.counts)
        outline = [
            (
                left + PLOT * scale.fraction(2.0 ** min(spread.lowest + place - 0.5, 1023) or cell.mean),
                10 * count / tallest,
            )
            for place, count in enumerate([0, *spread.counts, 0])
        ]
        points = [(x, y - height) for x, height in outline] + [(x, y + height) for x, height in outline[::-1]]
        canvas.polygon(points, f"{color}b3")  # translucent, so that the mean shows on the darkest
        canvas.line(points, WIRE, 0.6)
    middle = left + PLOT * scale.fraction(cell.mean)
    canvas.box(middle - 1, y - 9, 2, 18, INK)


def paint(chart: Chart, notes: Sequence[str]) -> Canvas:
    rows, scale = chart.rows, chart.scale
    shown = sorted({*_thinned(range(len(rows)), MOST_ROWS), *(finding.row for finding in chart.findings)})
    lines = [(finding.text, TONES[finding.tone]) for finding in chart.findings]
    lines += [(line, MUTED) for note in notes for line in textwrap.wrap(note, 120)]
    top = 50 + LINE * len(lines)
    table = top + OVERVIEW + 80
    canvas = Canvas(WIDTH, table + ROW * len(shown) + 12)
    canvas.text("Gradient flow", MARGIN, 20, 14, bold=True)
    canvas.text("|gradient|, on a log scale", WIDTH - MARGIN, 20, 12, MUTED, "right")
    for index, (line, color) in enumerate(lines):
        canvas.text(line, MARGIN, 43 + LINE * index, 12, color, bold=color != MUTED)
    _overview(canvas, chart, top)

    canvas.line([(0, table - 46), (WIDTH, table - 46)], RULE)
    if len(shown) < len(rows):
        canvas.text(f"{len(shown)} of {len(rows):,} rows", MARGIN, table - 30, 12, MUTED)
    lefts = [MARGIN + NAMES + column * (PLOT + 8 + CHIP + 2 * GAP) for column in (0, 1)]
    for left, title in zip(lefts, ("Activations", "Weights"), strict=True):
        canvas.text(title, left, table - 30, 12, bold=True)
        canvas.text("mean", left + PLOT + 8 + CHIP / 2, table - 30, 11, MUTED, "center")
        for tick in scale.ticks:
            x = left + PLOT * (tick - scale.low) / (scale.high - scale.low)
            canvas.text(_tick(tick), x, table - 11, 11, MUTED, "center")
            canvas.line([(x, table), (x, table + ROW * len(shown))], RULE, 0.6)
    for index, at in enumerate(shown):
        (stage, *cells), y = rows[at], table + ROW * (index + 0.5)
        name = one_line(stage.name, math.floor(NAMES / 8.5))
        canvas.text(name, MARGIN, y, bold=True)
        used = text_width(name, bold=True) + 6
        if used + text_width(stage.kind, 11) < NAMES - 8 and stage.kind != stage.name.partition("#")[0]:
            canvas.text(one_line(stage.kind), MARGIN + used, y, 11, MUTED)
        for left, cell in zip(lefts, cells, strict=True):
            _cell(canvas, cell, scale, left, y)
    return canvas
