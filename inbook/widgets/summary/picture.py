"""Paints the summary with matplotlib, as static/summary.js does in the browser."""

import textwrap
from collections.abc import Collection

from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, BROKEN, INK, MUTED, RULE, SHADE, WARNING
from inbook.widgets.formats import one_line
from inbook.widgets.summary.table import COUNTED, HEADINGS, Row, Table

MARGIN, ROW, LINE, INDENT, GAP, TILES = 16, 24, 18, 16, 24, 62
LEAST_WIDTH, LONGEST_TEXT, MOST_ROWS = 720, 40, 60
FIRST_FIGURE = 2  # the cells from this one on are numbers
BAR, FAILED = "#82a9eb", "#fdf0f2"
TONES = {"count": ACCENT, "plain": MUTED, "warning": WARNING, "broken": BROKEN}


def _label(row: Row) -> list[tuple[str, str, bool]]:
    """Pieces of text, each with its colour and whether it is bold."""
    is_module = bool(row.entry.kind)
    return [
        (one_line(row.name, LONGEST_TEXT), INK if is_module else MUTED, is_module),
        *([(one_line(row.kind, LONGEST_TEXT), MUTED, False)] if row.kind else []),
        *((text if tone == "count" else f"[{text}]", TONES[tone], False) for tone, text in row.tags),
    ]


def _label_width(row: Row) -> int:
    return INDENT * (row.depth + 1) + sum(text_width(text, bold=bold) + 6 for text, _, bold in _label(row))


def _paint_label(canvas: Canvas, row: Row, y: float, is_open: bool) -> None:
    x = MARGIN + INDENT * (row.depth + 1)
    if row.entry.children:
        corners = [(-4, -3), (4, -3), (0, 4)] if is_open else [(-3, -4), (4, 0), (-3, 4)]
        canvas.polygon([(x - 11 + across, y + down) for across, down in corners], MUTED)
    for text, color, bold in _label(row):
        canvas.text(text, x, y, 12, color, bold=bold)
        x += text_width(text, bold=bold) + 6


def _shares(row: Row, table: Table) -> list[float]:
    names = ("parameters", "flops", "activation_bytes")
    return [getattr(row.totals, name) / (getattr(table.totals, name) or 1) for name in names]


def paint(table: Table, opened: Collection[int]) -> Canvas:
    visible = table.visible(opened)
    shown = [x for at, x in enumerate(visible) if at < MOST_ROWS or table.rows[x].entry.state == "failed"]
    rows = [table.rows[index] for index in shown]
    cells = [[one_line(cell, LONGEST_TEXT) for cell in row.cells] for row in rows]
    widths = {
        at: GAP + max(text_width(HEADINGS[at + 1]), *(text_width(texts[at]) for texts in cells))
        for at in table.columns
    }
    tiles = [
        2 * GAP + max(text_width(x.detail), text_width(x.figure, 18, True) + text_width(f" {x.title}"))
        for x in table.tiles
    ]
    width = 2 * MARGIN + max(LEAST_WIDTH, sum(tiles), max(map(_label_width, rows)) + sum(widths.values()))
    lefts = {at: width - MARGIN - sum(widths[x] for x in widths if x >= at) + GAP for at in widths}

    def wrapped(texts: Collection[str], room: float) -> list[str]:
        return [line for text in texts for line in textwrap.wrap(text, int(room / 7.3), max_lines=6)]

    has_failure = any(row.entry.state == "failed" for row in rows)
    failure = wrapped(table.failure_lines(), width - 3 * MARGIN) if has_failure else []
    notes = [f"… {len(visible) - len(shown):,} more rows"] if len(shown) < len(visible) else []
    notes = wrapped([*notes, *table.inventory.notes], width) + [COUNTED] * table.inventory.has_run
    canvas = Canvas(width, TILES + ROW * (len(rows) + 1) + LINE * (len(failure) + len(notes)) + 24)

    canvas.box(0, 0, width, TILES, SHADE)
    for index, tile in enumerate(table.tiles):
        x = MARGIN + sum(tiles[:index])
        canvas.text(tile.figure, x, 21, 18, bold=True)
        canvas.text(tile.title, x + text_width(tile.figure, 18, True) + 6, 23)
        canvas.text(tile.detail, x, 44, 12, MUTED)

    def paint_cell(at: int, text: str, y: float, color: str) -> None:
        if text and at < FIRST_FIGURE:
            canvas.text(text, lefts[at], y, 12, color)
        elif text:
            canvas.text(text, lefts[at] + widths[at] - GAP, y, 12, color, "right")

    y = TILES + ROW / 2 + 2
    canvas.text(HEADINGS[0], MARGIN, y, 12, MUTED)
    for at in table.columns:
        paint_cell(at, HEADINGS[at + 1], y, MUTED)
    canvas.line([(0, y + ROW / 2), (width, y + ROW / 2)], RULE)
    for index, row, texts in zip(shown, rows, cells, strict=True):
        y += ROW
        lines = failure if row.entry.state == "failed" else []
        if lines:
            canvas.box(0, y - ROW / 2, width, ROW + LINE * len(lines), FAILED)
        _paint_label(canvas, row, y, index in opened)
        for at in table.columns:
            if at >= FIRST_FIGURE and row.depth and (share := _shares(row, table)[at - FIRST_FIGURE]) > 0.01:
                room = widths[at] - GAP
                canvas.box(lefts[at] + room * (1 - share), y + 7.5, room * share, 3, BAR)
            paint_cell(at, texts[at], y, INK if row.entry.kind else MUTED)
        for line in lines:
            y += LINE
            canvas.text(line, 2 * MARGIN, y, 12, BROKEN, mono=True)
    canvas.line([(0, y + ROW / 2 + 2), (width, y + ROW / 2 + 2)], RULE)
    for index, note in enumerate(notes):
        canvas.text(note, MARGIN, y + ROW + 4 + LINE * index, 12, MUTED)
    return canvas
