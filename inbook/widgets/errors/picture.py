"""A shape error as a picture, laid out as static/errors.css lays out the widget."""

from __future__ import annotations

import textwrap

from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, BROKEN, INK, MUTED, PAPER, RULE, SHADE, WIRE
from inbook.widgets.errors.sheet import Sheet
from inbook.widgets.formats import one_line

MARGIN, GAP, LINE, TILE, ROW, MEND = 16, 6, 19, 36, 48, 34
LEAST_WIDTH, LONGEST_CODE, HEADLINE_LETTERS = 640, 64, 96
BAND, PALE_ACCENT = "#fbe9ec", "#eaf1fc"


def _column_widths(grid: Sheet) -> list[int]:
    return [
        2 * GAP
        + max(
            44,
            text_width(head),
            *(
                text_width(tile["text"], 16, bold=True) + 18
                for row in grid["rows"]
                if (tile := row["tiles"][at])
            ),
        )
        for at, head in enumerate(grid["heads"])
    ]


def _paint_band(canvas: Canvas, rows: int, x: float, top: float, width: float) -> None:
    canvas.box(x + 1, top, width - 2, 24 + ROW * rows + 20, BAND, radius=8)
    canvas.text("≠", x + width / 2, top + 24 + ROW * rows + 6, 17, BROKEN, "center", bold=True)


def _paint_column(canvas: Canvas, grid: Sheet, at: int, x: float, top: float, width: float) -> None:
    is_marked, middle = at in grid["marked"], x + width / 2
    if is_marked:
        _paint_band(canvas, len(grid["rows"]), x, top, width)
    canvas.text(grid["heads"][at], middle, top + 14, 12, BROKEN if is_marked else MUTED, "center")
    for place, row in enumerate(grid["rows"]):
        tile, y = row["tiles"][at], top + 24 + ROW * (place + 0.5)
        frame = x + GAP, y - TILE / 2, width - 2 * GAP, TILE
        if tile is None:
            if is_marked:
                canvas.box(*frame, "none", BROKEN, radius=7, dashed=True)
        elif tile["state"] == "free":
            canvas.box(*frame, PAPER, WIRE, radius=7, dashed=True)
            canvas.text(tile["text"], middle, y, 13, MUTED, "center")
        else:
            is_red = tile["state"] == "marked"
            canvas.box(
                *frame, *((PAPER, BROKEN) if is_red else (SHADE, WIRE)), radius=7, thickness=1 + is_red
            )
            canvas.text(tile["text"], middle, y, 16, BROKEN if is_red else INK, "center", bold=True)


def _paint_pair(canvas: Canvas, lines: list[tuple[str, bool]], x: float, y: float) -> None:
    """One or two lines about a row, each muted prose or code."""
    lines = [line for line in lines if line[0]]
    for place, (text, is_code) in enumerate(lines):
        canvas.text(
            text, x, y + 17 * (place - (len(lines) - 1) / 2), 12, INK if is_code else MUTED, mono=is_code
        )


def paint(sheet: Sheet) -> Canvas:
    grid, mends = sheet["grid"], sheet["mends"]
    sources = [sheet["sources"][row["name"]] for row in grid["rows"]]
    codes = [one_line(source["code"], LONGEST_CODE) for source in sources]
    widths = _column_widths(grid)
    left = MARGIN + 10 + max(max(text_width(s["title"], 13, True), text_width(s["role"])) for s in sources)
    notes_at = left + sum(widths) + 10
    origins_at = notes_at + max(text_width(row["note"], 13) + 28 * bool(row["note"]) for row in grid["rows"])
    headline = textwrap.wrap(sheet["headline"], HEADLINE_LETTERS)
    chips = [text_width(mend["code"], 13, mono=True) + 20 for mend in mends]
    width = MARGIN + max(
        LEAST_WIDTH,
        *(origins_at + text_width(source["origin"]) for source in sources),
        *(origins_at + text_width(code, mono=True) for code in codes),
        *(MARGIN + text_width(line, 13, bold=True) for line in [*headline, sheet["layer"]]),
        MARGIN + text_width(grid["rule"], 13),
        *(MARGIN + 46 + chip + text_width(mend["why"], 13) for chip, mend in zip(chips, mends, strict=True)),
    )
    bar = 18 + LINE * (len(headline) + bool(sheet["layer"]))
    top = bar + 12
    bottom = top + 24 + ROW * len(sources) + 20 + 36
    canvas = Canvas(width, bottom + (MEND * len(mends) + 16 if mends else 0))

    canvas.box(0, 0, width, bar, SHADE)
    canvas.line([(0, bar), (width, bar)], RULE)
    for place, line in enumerate(headline):
        canvas.text(line, MARGIN, 9 + LINE * (place + 0.5), 13, bold=True)
    canvas.text(sheet["layer"], MARGIN, bar - 9 - LINE / 2, 13, MUTED)
    for at, column in enumerate(widths):
        _paint_column(canvas, grid, at, left + sum(widths[:at]), top, column)
    if origins_at > notes_at:
        _paint_band(canvas, len(sources), notes_at - 4, top, origins_at - notes_at - 4)
    for place, (row, source, code) in enumerate(zip(grid["rows"], sources, codes, strict=True)):
        y = top + 24 + ROW * (place + 0.5)
        canvas.text(source["title"], MARGIN, y - 8 * bool(source["role"]), 13, bold=True)
        canvas.text(source["role"], MARGIN, y + 9, 12, MUTED)
        canvas.text(row["note"], notes_at + 6, y, 13, BROKEN)
        _paint_pair(canvas, [(source["origin"], False), (code, True)], origins_at, y)
    canvas.text(grid["rule"], MARGIN, bottom - 18, 13, MUTED)
    if mends:
        canvas.line([(0, bottom), (width, bottom)], RULE)
    for place, (mend, chip) in enumerate(zip(mends, chips, strict=True)):
        y = bottom + 8 + MEND * (place + 0.5)
        canvas.text("Or" if place else "Try", MARGIN, y, 13, bold=True)
        canvas.box(MARGIN + 34, y - 13, chip, 26, PALE_ACCENT, radius=6)
        canvas.text(mend["code"], MARGIN + 44, y, 13, ACCENT, mono=True)
        canvas.text(mend["why"], MARGIN + 46 + chip, y, 13, MUTED)
    return canvas
