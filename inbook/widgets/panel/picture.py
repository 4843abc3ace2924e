"""Paints a panel with matplotlib, as static/panel.js does in the browser."""

import math
import textwrap

import numpy as np
from matplotlib.colors import to_rgb

from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, INK, MUTED, RULE, SHADE, WARNING
from inbook.widgets.formats import one_line
from inbook.widgets.panel.parts import Block, Chart, Panel, Row, Table

WIDTH, MARGIN, GUTTER, GAP, BAR = 1000, 16, 64, 18, 110
TILES, ROW, LINE, CHART_HEAD, AXIS = 62, 22, 18, 34, 26
MOST_ROWS, LONGEST_CELL, GRAIN = 20, 32, 3
TONES = {
    "forward": "#3f97e0",
    "backward": "#e69f00",
    "update": "#12a880",
    "other": "#8b949e",
    "memory": "#a07ad6",
}


def _color(tone: str, is_strong: bool) -> tuple[float, ...]:
    return tuple(1 - (1 - channel) * (0.7 if is_strong else 0.3) for channel in to_rgb(TONES[tone]))


def _cut(text: str, room: float, size: float = 12, mono: bool = False) -> str:
    text = one_line(text)
    if text_width(text, size, mono=mono) <= room:
        return text
    text = text[: max(0, int(room / 3))]
    while text and text_width(f"{text}…", size, mono=mono) > room:
        text = text[:-1]
    return f"{text}…" if len(text) > 1 else ""


def _ticks(chart: Chart) -> list[float]:
    rough = max(chart.extent / 8, 0 if chart.unit else 1)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * count for count in range(math.ceil(0.96 * chart.extent / step))]


def _pixels(chart: Chart, width: float) -> np.ndarray:
    """Thousands of blocks would be slow as matplotlib's patches."""
    pixels = np.ones((round(chart.height * GRAIN), round(width * GRAIN), 3), np.float32)
    scale = pixels.shape[1] / chart.extent
    for block in chart.blocks:
        left, top = int(block.start * scale), int(block.top * GRAIN)
        right, bottom = int(block.end * scale), int((block.top + block.height) * GRAIN)
        if block.tone != "memory":  # a seam between neighbours
            right, bottom = right - 2 * (right - left > 5), bottom - 2 * (bottom - top > 5)
        pixels[top : max(bottom, top + 1), left : max(right, left + 1)] = _color(block.tone, block.is_strong)
    return pixels


def _label(canvas: Canvas, block: Block, x: float, y: float, scale: float) -> None:
    room = (block.end - block.start) * scale - 6
    if block.height >= 13 and room > 6 and (text := _cut(block.label, room, 11)):
        canvas.text(text, x + block.start * scale + 3, y + block.top + min(block.height, 18) / 2, 11)


def _paint_chart(canvas: Canvas, chart: Chart, y: float) -> None:
    canvas.text(chart.title, MARGIN, y + 18, bold=True)
    x = float(canvas.width - MARGIN)
    for tone, text in reversed(chart.legend):
        x -= text_width(text)
        canvas.text(text, x, y + 18, 12, MUTED)
        canvas.box(x - 14, y + 13, 10, 10, TONES[tone], radius=2)
        x -= 28
    x, y, width = MARGIN + GUTTER, y + CHART_HEAD, canvas.width - 2 * MARGIN - GUTTER
    canvas.image(_pixels(chart, width), x, y, width, chart.height)
    for block in chart.blocks:
        _label(canvas, block, x, y, width / chart.extent)
    for level, text in chart.levels:
        canvas.text(text, x - 8, y + level, 11, MUTED, "right")
    y += chart.height
    canvas.line([(x, y), (x + width, y)], RULE)
    for tick in _ticks(chart):
        at = x + width * tick / chart.extent
        canvas.line([(at, y), (at, y + 14)], RULE)
        canvas.text(f"{tick:,.10g} {chart.unit}", at + 4, y + 10, 11, MUTED)


def _paint_name(canvas: Canvas, row: Row, is_code: bool, y: float, right: float) -> None:
    pieces = [(row.name, INK, False), (row.detail, MUTED, is_code), *((x, ACCENT, False) for x in row.tags)]
    x = MARGIN
    for text, color, mono in pieces:
        if text := _cut(text, right - x, mono=mono):
            canvas.text(text, x, y, 12, color, mono=mono)
            x += text_width(text, mono=mono) + 8


def _paint_table(canvas: Canvas, table: Table, y: float) -> None:
    rows = table.rows[:MOST_ROWS]
    lines = [table.headings, *([one_line(cell, LONGEST_CELL) for cell in row.cells] for row in rows)]
    canvas.box(0, y, canvas.width, ROW, SHADE)
    y += ROW / 2
    canvas.text(table.heading, MARGIN, y, 12, MUTED)
    right = float(canvas.width - MARGIN)
    for at, column in reversed([*enumerate(zip(*lines, strict=True))]):
        width = max(map(text_width, column)) if any(column[1:]) else 0
        for place, text in enumerate(column):
            if width and text:
                x, color = right - width * (at < table.words), INK if place else MUTED
                canvas.text(text, x, y + ROW * place, 12, color, "left" if at < table.words else "right")
        right -= width and width + GAP
    if any(row.bar for row in rows):
        right -= BAR + GAP
    for row in rows:
        y += ROW
        _paint_name(canvas, row, table.is_code, y, right)
        x = right + GAP
        for tone, share in row.bar:
            canvas.box(x, y - 5, BAR * share, 10, TONES[tone])
            x += BAR * share
    if rest := len(table.rows) + table.left_out - len(rows):
        canvas.text(f"… {rest:,} more", MARGIN, y + ROW, 12, MUTED)


def _note_lines(panel: Panel) -> list[str]:
    return [line for note in panel.notes for line in textwrap.wrap(note, WIDTH // 7, max_lines=6)]


def height_of(panel: Panel, shown: str) -> int:
    notes, table = _note_lines(panel), panel.tables.get(shown)
    height = TILES + LINE * len(notes) + 12 * bool(notes)
    if panel.chart:
        height += CHART_HEAD + math.ceil(panel.chart.height) + AXIS
    return height + (ROW * (min(len(table.rows), MOST_ROWS + 1) + 1) + 8 if table else 0)


def paint_on(canvas: Canvas, panel: Panel, shown: str) -> Canvas:
    """At the top of a canvas that is at least `WIDTH` wide. `shown` names the table."""
    canvas.box(0, 0, canvas.width, TILES, SHADE)
    x = MARGIN
    for figure, title, detail in panel.tiles:
        wide = text_width(figure, 18, True) + 6
        canvas.text(figure, x, 21, 18, bold=True)
        canvas.text(title, x + wide, 23)
        canvas.text(detail, x, 44, 12, MUTED)
        x += max(wide + text_width(title), text_width(detail)) + 32
    notes = _note_lines(panel)
    for place, line in enumerate(notes):
        canvas.text(one_line(line), MARGIN, TILES + 15 + LINE * place, 12, WARNING)
    y: float = TILES + LINE * len(notes) + 12 * bool(notes)
    if panel.chart:
        _paint_chart(canvas, panel.chart, y)
        y += CHART_HEAD + panel.chart.height + AXIS
    if shown in panel.tables:
        _paint_table(canvas, panel.tables[shown], y)
    return canvas


def paint(panel: Panel, shown: str) -> Canvas:
    return paint_on(Canvas(WIDTH, height_of(panel, shown)), panel, shown)
