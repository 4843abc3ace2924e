"""The still picture of a tensor: its visible part, beside the gradient's."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from inbook.graph.blocks import Block
from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, BROKEN, MUTED, PAPER, RULE, ink_on
from inbook.widgets.formats import format_number, one_line
from inbook.widgets.tensor.arrangement import Span
from inbook.widgets.tensor.snapshot import GREYS, INFINITE, Snapshot

WIDTH, TALLEST, CHART_HEIGHT = 780, 400, 200
MARGIN, TOP, GAP, MARK_SPACING = 16, 88, 5, 14


def _fraction(values: np.ndarray, low: float, high: float) -> np.ndarray:
    inside = np.nan_to_num(values.astype(np.float64), nan=low).clip(low, high)
    return (inside / 2 - low / 2) / (high / 2 - low / 2 or 1)  # type: ignore[no-any-return]


def _colors(tile: np.ndarray, snapshot: Snapshot, for_images: bool) -> np.ndarray:
    """(channels, rows, columns) of numbers to (rows, columns, 3)."""
    if for_images:
        colors = np.stack([_fraction(tile[c % len(tile)], *snapshot.image_range) for c in range(3)], -1)
    else:
        ramp = np.array([to_rgb(color) for color in snapshot.ramp])
        colors = ramp[np.rint(_fraction(tile[0], *snapshot.range) * (len(ramp) - 1)).astype(int)]
    colors[np.isinf(tile).any(0)] = to_rgb(INFINITE)
    colors[np.isnan(tile).any(0)] = to_rgb(BROKEN)
    return colors


def _mark(canvas: Canvas, tile: np.ndarray, x: float, y: float, width: float, height: float) -> None:
    """A cell may be smaller than a pixel, so NaN gets a disc and infinity a diamond."""
    for color, found in ((INFINITE, np.isinf(tile).any(0)), (BROKEN, np.isnan(tile).any(0))):
        places = (np.argwhere(found) + 0.5) / found.shape * (height, width)
        spacing = MARK_SPACING * (1 if len(places) < 500 else 3)
        for down, along in places[np.unique(places // spacing, axis=0, return_index=True)[1]]:
            u, v = x + along, y + down
            if color == BROKEN:
                canvas.box(u - 4, v - 4, 8, 8, color, PAPER, radius=4)
            else:
                for fill, r in ((PAPER, 6), (color, 4.5)):
                    canvas.polygon([(u - r, v), (u, v - r), (u + r, v), (u, v + r)], fill)


def _ticks(span: Span, length: float, room: float) -> list[tuple[str, float]]:
    least = max(span.extent * room / length, 1)
    power = 10 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    indices = range(-(-span.start // step) * step, span.start + span.extent, step)
    return [(str(i), (i - span.start + 0.5) / span.extent * length) for i in indices if span.axis is not None]


def _label_columns(canvas: Canvas, span: Span, x: float, y: float, width: float) -> None:
    for label, along in _ticks(span, width, text_width(str(span.start + span.extent), 11) + 16):
        canvas.text(label, x + along, y, 11, MUTED, "center")


class _Tiling:
    """Where the tiles go, and how large each is."""

    def __init__(self, spans: Sequence[Span], mode: str, room: float) -> None:
        tiles, channels, rows, columns = (span.extent for span in spans)
        self.is_table = mode == "grid" and channels > 1
        self.count = tiles * channels if self.is_table else tiles

        def cell(across: int) -> tuple[float, float]:
            down = math.ceil(self.count / across)
            width, height = (room + GAP) / across - GAP, (TALLEST + GAP) / down - GAP
            return min(width / columns, 60), min(height / rows, 34)

        choices = [channels] if self.is_table else range(self.count, 0, -1)
        self.across = max(
            choices, key=lambda across: min(cell(across)) * (0.85 if self.count % across else 1)
        )
        wide, tall = cell(self.across)
        self.has_numbers = mode != "images" and wide >= 44 and tall >= 16
        side, least = min(wide, tall), 160 if mode == "heatmap" else 24
        if not self.has_numbers:
            wide, tall = max(side, min(wide, least / columns)), max(side, min(tall, least / rows))
        self.width, self.height = wide * columns, tall * rows
        self.total_height = math.ceil(self.count / self.across) * (self.height + GAP)


def _plane(
    canvas: Canvas,
    snapshot: Snapshot,
    block: Block,
    spans: Sequence[Span],
    mode: str,
    tiling: _Tiling,
    left: float,
) -> None:
    tiles = block.values.reshape(tiling.count, -1, *block.values.shape[2:])
    width, height = tiling.width, tiling.height
    for place, tile in enumerate(tiles):
        down, along = divmod(place, tiling.across)
        x, y = left + along * (width + GAP), TOP + down * (height + GAP)
        colors = _colors(tile, snapshot, mode == "images")
        canvas.image(colors, x, y, width, height)
        if tiling.has_numbers:
            for (row, column), value in np.ndenumerate(tile[0]):
                text = (
                    str(value)
                    if tile.dtype.kind != "f" and abs(float(value)) < 1e5
                    else format_number(float(value))
                )
                u, v = x + (column + 0.5) * width / tile.shape[2], y + (row + 0.5) * height / tile.shape[1]
                canvas.text(text, u, v, 11, ink_on(to_hex(tuple(colors[row, column]))), "center")
        elif not np.isfinite(tile).all():
            _mark(canvas, tile, x, y, width, height)
        if tiling.count > 1 and not along:
            first = spans[0].start + (down if tiling.is_table else place)
            canvas.text(str(first), left - 6, y + height / 2, 11, MUTED, "right")
    if tiling.is_table:
        _label_columns(canvas, spans[1], left - GAP / 2, TOP - 9, tiling.across * (width + GAP))
    elif tiling.count == 1:
        _label_columns(canvas, spans[3], left, TOP - 9, width)
        for label, offset in _ticks(spans[2], height, 28):
            canvas.text(label, left - 6, TOP + offset, 11, MUTED, "right")


def _chart_frame(canvas: Canvas, low: str, high: str, left: float, width: float) -> None:
    for label, y in ((high, TOP), (low, TOP + CHART_HEIGHT)):
        canvas.line([(left, y), (left + width, y)], RULE)
        canvas.text(label, left - 6, y, 11, MUTED, "right")


def _line(canvas: Canvas, block: Block, span: Span, left: float, width: float) -> None:
    ends = np.stack([block.lows.ravel(), block.highs.ravel()], 1)
    finite = np.isfinite(ends).all(1)
    low, high = (float(ends[finite].min()), float(ends[finite].max())) if finite.any() else (0, 1)
    _chart_frame(canvas, format_number(low, 3), format_number(high, 3), left, width)
    heights = TOP + CHART_HEIGHT * (1 - _fraction(ends, low, high))
    points = [
        (left + (i + 0.5) / len(ends) * width, y) for i in range(len(ends)) if finite[i] for y in heights[i]
    ]
    if points:
        canvas.line(points, ACCENT, 1.25)
    _mark(canvas, block.values[0], left, TOP - 8, width, 0)
    _label_columns(canvas, span, left, TOP + CHART_HEIGHT + 12, width)


def _histogram(canvas: Canvas, snapshot: Snapshot, left: float, width: float) -> None:
    most, bar = max(snapshot.counts) or 1, width / len(snapshot.counts)
    _chart_frame(canvas, "0", f"{most:,}", left, width)
    for place, count in enumerate(snapshot.counts):
        if count:
            height = max(2, CHART_HEIGHT * count / most)
            canvas.box(left + place * bar, TOP + CHART_HEIGHT - height, bar - 1, height, ACCENT)
    low, high = (format_number(end, 3) for end in snapshot.bin_range)
    canvas.text(low, left, TOP + CHART_HEIGHT + 12, 11, MUTED)
    canvas.text(high, left + width, TOP + CHART_HEIGHT + 12, 11, MUTED, "right")


def _legend(canvas: Canvas, snapshot: Snapshot, for_images: bool, x: float, y: float) -> None:
    ramp = np.array([to_rgb(color) for color in (GREYS if for_images else snapshot.ramp)])
    canvas.image((np.linspace(ramp[0], ramp[1], 64) if for_images else ramp)[None], x, y, 210, 8)
    ticks = snapshot.ticks(for_images)
    for place, tick in enumerate(ticks):
        canvas.text(tick, x + 210 * place / (len(ticks) - 1), y + 17, 11, MUTED, "center")


def paint_message(message: str) -> Canvas:
    """A picture of one line."""
    canvas = Canvas(text_width(message, 13) + 2 * MARGIN, 40)
    canvas.text(message, MARGIN, 20, 13)
    return canvas


def paint(
    title: str, mode: str, spans: Sequence[Span], panels: Sequence[tuple[Snapshot, Block]], note: str
) -> Canvas:
    """A panel for the value, and one for the gradient if there is one."""
    is_chart = mode in ("line", "histogram")
    last_index = max(span.start + span.extent for span in spans[:3])
    gutter = 56 if is_chart else max(24, text_width(str(last_index), 11) + 8)
    share = (WIDTH - MARGIN) / len(panels)
    room = share - gutter - MARGIN
    tiling = _Tiling(spans, mode, room)
    bottom = TOP + (CHART_HEIGHT + 28 if is_chart else tiling.total_height + 44)
    canvas = Canvas(WIDTH, bottom + 22 * bool(note))
    canvas.text(one_line(title, 84), MARGIN, 20, 14, bold=True)
    canvas.text(note, MARGIN, bottom + 6, 12, MUTED)
    for place, (snapshot, block) in enumerate(panels):
        x = MARGIN + place * share
        canvas.text(snapshot.label, x, 44, 12, bold=True)
        faults = ", ".join(snapshot.faults()).replace("NaN", "NaN ●").replace("inf", "inf ◆")
        canvas.text(faults, x + text_width(snapshot.label, 12, True) + 10, 44, 12, BROKEN)
        figures, _, source = snapshot.describe(2).partition(" (")
        canvas.text(figures + (" (sample)" if source else ""), x, 61, 11, MUTED)
        if mode == "histogram":
            _histogram(canvas, snapshot, x + gutter, room)
        elif mode == "line":
            _line(canvas, block, spans[3], x + gutter, room)
        else:
            _plane(canvas, snapshot, block, spans, mode, tiling, x + gutter)
            _legend(canvas, snapshot, mode == "images", x + gutter, bottom - 34)
    return canvas
