"""A run's curves and findings as a picture."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from inbook.diagnose.record import Finding, RankFigures, Record
from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, BROKEN, INK, MUTED, RULE, SHADE, WARNING, LogScale
from inbook.widgets.formats import (
    counted,
    format_bytes,
    format_count,
    format_number,
    format_seconds,
    one_line,
)
from inbook.widgets.run.curves import LOSS_CHART, RATE_CHART, Buckets, Sketch

WIDTH, MARGIN, HEADER, CHART, LINE = 880, 14, 38, 210, 18
MOST_CHARTS, MOST_FINDINGS, COLUMNS = 3, 8, 116
MOST_RANKS, RANK_BAR = 8, 300
LARGEST = 1e300  # so that a range can't overflow
COLORS = [ACCENT, "#e07b00", "#12967f", "#9a5fd0", "#7d8590"]  # as in run.css
EARLIER_COLORS = ["#d6569b", "#8a8f1d", "#2aa5c9", "#a9714b", "#7d8590"]


class _Stroke(NamedTuple):
    name: str
    rows: Buckets
    color: str
    is_earlier: bool


def _charts(runs: Sequence[Sketch]) -> dict[str, list[_Stroke]]:
    charts: dict[str, list[_Stroke]] = {LOSS_CHART: []}
    for number, run in enumerate(runs):
        for key, rows in run.curves.items():
            if key.kind == "rate":
                if len(rows) == 1:
                    continue  # the heading gives it
                rows = np.repeat(rows, 2, axis=0)  # each rate holds until the next
                rows[:, 0] = [*rows[1:, 0], max(run.steps, rows[-1, 0])]
            strokes = charts.setdefault(key.chart, [])
            palette, place = (EARLIER_COLORS, number - 1) if number else (COLORS, len(strokes))
            strokes.append(_Stroke(key.name, rows, palette[place % len(palette)], number > 0))
    return dict(list(charts.items())[:MOST_CHARTS])


def _scale(strokes: Sequence[_Stroke], may_be_log: bool) -> tuple[bool, list[float]]:
    """Whether it is logarithmic, and its ticks, of which the first and the last are its ends."""
    ends = np.concatenate([np.empty(0), *(stroke.rows[:, 2:4].ravel() for stroke in strokes)])
    ends = ends[np.isfinite(ends)].clip(-LARGEST, LARGEST)
    low, high = (float(ends.min()), float(ends.max())) if len(ends) else (0, 1)
    if may_be_log and low > 1 / LARGEST and high > 1000 * low:
        return True, list(LogScale.covering([low, high]).ticks)
    spare = 0.05 * (abs(high) or 1) if high - low <= 1e-3 * abs(high) else 0
    return False, list(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low - spare, high + spare))


def _legend(canvas: Canvas, entries: Sequence[tuple[str, _Stroke]], x: float, y: float, end: float) -> None:
    for text, stroke in entries:
        if x + 20 + text_width(text) > end:
            return
        canvas.line([(x, y), (x + 14, y)], stroke.color, 2, dashed=stroke.is_earlier)
        canvas.text(text, x + 19, y, color=MUTED)
        x += 32 + text_width(text)


def _chart(
    canvas: Canvas,
    title: str,
    strokes: list[_Stroke],
    x: float,
    width: float,
    steps: int,
    marks: list[Finding],
) -> None:
    left, right, top, bottom = x + 50, x + width - 20, HEADER + 38, HEADER + CHART - 28
    is_log, ticks = _scale(strokes, title == LOSS_CHART)

    def across(step: float) -> float:
        return left + (right - left) * min(step / steps, 1)

    def down(value: float) -> float:
        return bottom - (bottom - top) * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1)

    def points(rows: Buckets, column: int) -> list[tuple[float, float]]:
        values = np.log10(rows[:, column]) if is_log else rows[:, column]
        return list(zip(map(across, rows[:, 0].tolist()), map(down, values.tolist()), strict=True))

    heading = one_line(strokes[0].name if len(strokes) == 1 and title != RATE_CHART else title, 22)
    canvas.text(heading, x, HEADER + 18, 13, bold=True)
    own = [(one_line(each.name, 20), each) for each in strokes if not each.is_earlier]
    if len(own) > 1:
        _legend(canvas, own, x + text_width(heading, 13, bold=True) + 14, HEADER + 18, x + width)
    for tick in ticks:
        canvas.line([(left, down(tick)), (right, down(tick))], RULE, 0.6)
        label = format_number(float(f"1e{tick}")) if is_log else format_number(tick, 3)
        canvas.text(label, left - 6, down(tick), 11, MUTED, "right")
    for step in MaxNLocator(max(int(width / 110), 2), steps=[1, 2, 5, 10], integer=True).tick_values(
        0, steps
    ):
        if 0 <= step <= steps:
            canvas.text(format_count(step), across(step), bottom + 16, 11, MUTED, "center")
    alarm = None
    for stroke in reversed(strokes):
        rows, broken = stroke.rows[np.isfinite(stroke.rows[:, 1])], stroke.rows[stroke.rows[:, 4] != 0]
        if len(broken) and not stroke.is_earlier:
            start, end = across(broken[0, 0]), across(broken[-1, 0])
            canvas.box(start - 1, top, end - start + 2, bottom - top, BROKEN + "22")
            where = "at" if (np.diff(stroke.rows[:2, 0]) <= 1).all() else "near"
            alarm = f"{format_number(broken[0, 4])} {where} step {int(broken[0, 0]):,}", start
        if len(rows) == 1:
            middle, level = points(rows, 1)[0]
            canvas.box(middle - 3, level - 3, 6, 6, stroke.color, radius=3)
        elif len(rows):
            if not stroke.is_earlier:
                canvas.polygon(points(rows, 2) + points(rows[::-1], 3), stroke.color + "38")
            canvas.line(points(rows, 1), stroke.color, 1.5, dashed=stroke.is_earlier)
    if alarm:
        label, start = alarm
        canvas.text(label, min(start + 5, right - text_width(label, 11)), top + 10, 11, BROKEN)
    for finding in reversed(marks):
        at, color = across(finding.step), WARNING if finding.severity == "warning" else MUTED
        canvas.polygon([(at, bottom), (at - 5, bottom + 8), (at + 5, bottom + 8)], color)


def _lines(finding: Finding) -> list[tuple[str, str, bool]]:
    """Each with its colour, and whether it is code."""
    place = finding.place and f"{finding.place.where}: {finding.place.text}".rstrip(": ")
    parts = (
        (finding.message, INK, False),
        (place, MUTED, True),
        (finding.fix and f"Fix: {finding.fix}", INK, False),
    )
    return [
        (one_line(line), color, is_code)
        for text, color, is_code in parts
        for line in textwrap.wrap(text or "", COLUMNS, max_lines=4, placeholder=" …")
    ]


def _ranks(canvas: Canvas, ranks: Sequence[RankFigures], top: float) -> None:
    for row, each in enumerate(ranks, 1):
        y, steps, times = (
            top + LINE * row,
            max(each.steps, 1),
            (each.compute_seconds, each.communication_seconds),
        )
        computing = RANK_BAR * times[0] / (sum(times) or 1)
        canvas.text(f"rank {each.rank}", MARGIN, y, bold=True)
        canvas.box(MARGIN + 60, y - 4, computing, 8, COLORS[4])
        canvas.box(MARGIN + 60 + computing, y - 4, RANK_BAR - computing, 8, COLORS[3])
        own, shared = (format_seconds(seconds / steps) for seconds in times)
        sent = format_bytes(each.bytes_sent / steps)
        text = f"each step: {own} computing, {shared} communicating, {sent} sent"
        canvas.text(text, MARGIN + 76 + RANK_BAR, y, color=MUTED)


def paint(record: Record, earlier: Sequence[Sketch]) -> Canvas:
    findings = [(finding, _lines(finding)) for finding in record.findings[:MOST_FINDINGS]]
    rest = len(record.findings) - len(findings)
    ranks = record.ranks[:MOST_RANKS]
    y = HEADER + CHART + LINE * len(earlier) + 6 * bool(earlier) + LINE * (len(ranks) + bool(ranks))
    canvas = Canvas(WIDTH, y + sum(LINE * (len(lines) + 2) for _, lines in findings) + 2 * LINE * bool(rest))
    canvas.box(0, 0, WIDTH, HEADER, SHADE)
    canvas.text(one_line(record.headline(), 64), MARGIN, HEADER / 2, 14, bold=True)
    canvas.text(one_line(record.optimizers, 40), WIDTH - MARGIN, HEADER / 2, color=MUTED, anchor="right")

    runs = [Sketch.of(record, most=512), *earlier]
    charts, steps, x = _charts(runs), max(1, *(run.steps for run in runs)), float(MARGIN)
    for title, strokes in charts.items():
        is_loss = title == LOSS_CHART
        width = (WIDTH - MARGIN) * (1.6 if is_loss else 1) / (len(charts) + 0.6)
        _chart(canvas, title, strokes, x, width, steps, record.findings if is_loss else [])
        x += width
    for number, run in enumerate(earlier):
        stroke = _Stroke("", np.empty(0), EARLIER_COLORS[number % len(EARLIER_COLORS)], True)
        _legend(
            canvas,
            [(one_line(run.label, 100), stroke)],
            MARGIN,
            HEADER + CHART + LINE * (number + 0.5),
            math.inf,
        )

    _ranks(canvas, ranks, y - LINE * (len(ranks) + 1))
    for finding, lines in findings:
        color = WARNING if finding.severity == "warning" else MUTED
        canvas.line([(0, y), (WIDTH, y)], RULE)
        canvas.box(0, y, 4, LINE * (len(lines) + 2), color)
        heading = f"{finding.severity}: {finding.code}" + f" in {finding.layer}" * bool(finding.layer)
        canvas.text(one_line(heading, 96), MARGIN, y + LINE, 13, color, bold=True)
        for row, (text, ink, is_code) in enumerate(lines, 2):
            canvas.text(text, MARGIN, y + LINE * row, color=ink, mono=is_code)
        y += LINE * (len(lines) + 2)
    if rest:
        canvas.text(f"and {counted(rest, 'more finding')}", MARGIN, y + LINE, color=MUTED)
    canvas.box(0.5, 0.5, WIDTH - 1, canvas.height - 1, outline=RULE)
    return canvas
