"""Paints a scene with matplotlib, as static/graph_drawing.js does. Loops show their first whole repeat."""

import functools
import operator
import textwrap
from collections.abc import Iterator

from inbook.widgets import colors
from inbook.widgets.canvas import Canvas, text_width
from inbook.widgets.colors import ACCENT, INK, MUTED, PAPER, RAMP, RULE, SHADE, WARNING, WIRE, ink_on
from inbook.widgets.formats import format_number
from inbook.widgets.graph import metrics
from inbook.widgets.graph.cards import (
    FIGURE_WIDTH,
    INSET,
    NUMBER_WIDTH,
    ROW_HEIGHT,
    TITLE_HEIGHT,
    TOGGLE,
    number_columns,
)
from inbook.widgets.graph.folding import ops_of
from inbook.widgets.graph.geometry import Frame, Wire
from inbook.widgets.graph.items import ABSENT, Item, Row
from inbook.widgets.graph.scene import Scene
from inbook.widgets.graph.text import headline

MARGIN, HEADER_HEIGHT, NOTE_HEIGHT, RAMP_WIDTH, MOST_CELLS = 16, 46, 17, 210, 48
BADGES = {metrics.BROKEN: ("!", colors.BROKEN), metrics.ZERO: ("0", WARNING), metrics.CUT: ("✂", MUTED)}


def placed_frames(frame: Frame, x: float, y: float) -> Iterator[tuple[Frame, float, float]]:
    yield frame, x, y
    for kid, left, top in frame.kids:
        yield from placed_frames(kid, x + left, y + top)


class _Painter:
    def __init__(self, scene: Scene, color_by: str, canvas: Canvas) -> None:
        self.scene, self.canvas, self.color_by, self.metric = scene, canvas, color_by, scene.metrics[color_by]

    def vertex_figure(self, place: int) -> tuple[str, float | None]:
        vertex, size = self.scene.graph.vertices[place], self.metric.figures[place]
        is_gradient = self.color_by == "gradient"
        if size is None:
            is_missed = vertex.kind == "parameter" and self.scene.graph.has_all_gradients
            return ("frozen" if vertex.cut == "frozen" else "no grad" * is_missed) * is_gradient, None
        if self.metric.adds_up:
            return self.metric.format(size), size
        statistics = vertex.outputs[0].grad if is_gradient else vertex.outputs[0].data
        text = format_number(statistics.figure if statistics and len(vertex.outputs) == 1 else size)
        return (f"∇ {'≈0' if self.scene.gradients[place].is_noise else text}" if is_gradient else text), size

    def box_figure(self, ops: list[int]) -> tuple[str, float | None]:
        places = [place for place in ops if place != ABSENT]
        if not self.metric.adds_up:
            return self.vertex_figure(places[-1])
        total = sum(self.metric.figures[place] or 0 for place in places)
        return (self.metric.format(total), total) if total else ("", None)

    def cell(self, figure: tuple[str, float | None], right: float, y: float, height: float) -> None:
        text, size = figure
        fill = "none" if size is None else self.metric.scale.color(size)
        self.canvas.box(right - FIGURE_WIDTH + 1, y - height / 2, FIGURE_WIDTH - 4, height, fill, radius=4)
        ink = MUTED if size is None else ink_on(fill)
        self.canvas.text(text, right - FIGURE_WIDTH / 2 - 1, y, 11, ink, "center")

    def row(self, item: Item, row: Row, x: float, y: float) -> None:
        vertex = self.scene.graph.vertices[item.vertex]
        if row.kind == "numbers":
            value = vertex.outputs[0]
            columns, numbers = number_columns(value), value.data.numbers if value.data else ()
            for column, number in enumerate(numbers[row.which * columns :][:columns]):
                middle = x + item.width / 2 + (column - (columns - 1) / 2) * NUMBER_WIDTH
                self.canvas.text(
                    format_number(number, 4), middle, y, 14 if len(numbers) == 1 else 12, INK, "center"
                )
            return
        self.canvas.text(row.text, x + INSET, y, 12, {"note": WARNING, "cut": MUTED}.get(row.kind, INK))
        if row.kind == "weight":
            self.canvas.text(row.detail, x + item.width - FIGURE_WIDTH - 6, y, 12, MUTED, "right")
            self.cell(self.vertex_figure(vertex.inputs[row.which].vertex), x + item.width, y, ROW_HEIGHT - 2)

    def strip(self, loop: Item, x: float, y: float, width: float) -> None:
        cells = min(loop.count, MOST_CELLS)
        for cell in range(cells):
            first = cell * loop.count // cells * loop.stride
            _, size = self.box_figure(loop.ops[first : first + loop.stride])
            fill = RULE if size is None else self.metric.scale.color(size)
            self.canvas.box(x + cell * width / cells, y - 6, width / cells - 1, 11, fill)

    def card(self, frame: Frame, item: Item, x: float, y: float) -> None:
        canvas, is_open, middle = self.canvas, bool(frame.kids), y + TITLE_HEIGHT / 2
        if item.children and not is_open:
            canvas.box(x + 3, y + 3, frame.width, item.height, SHADE, WIRE, radius=7)
        radius = 13 if item.kind == "leaf" and not item.rows else 7
        canvas.box(x, y, frame.width, item.height, SHADE if item.children else PAPER, WIRE, radius=radius)
        left = x + INSET + TOGGLE * bool(item.children)
        if item.children:
            canvas.text("▾" if is_open else "▸", x + INSET, middle, 13, MUTED)
        canvas.text(item.title, left, middle, 13, bold=True)
        for name in [item.closed_name] if item.closed_name and not is_open else item.names[:1]:
            canvas.text(name, left + text_width(item.title, 13, bold=True) + 7, middle, 12, MUTED)
        ops = ops_of(item.children) if is_open else item.ops
        figure = self.box_figure(ops) if item.children else self.vertex_figure(item.vertex)
        self.cell(figure, x + frame.width, middle, TITLE_HEIGHT - 6)
        for place, row in enumerate(item.rows):
            self.row(item, row, x, y + TITLE_HEIGHT + ROW_HEIGHT * (place + 0.5) - 2)
        if item.kind == "loop":
            self.strip(item, x + INSET, y + TITLE_HEIGHT + ROW_HEIGHT / 2 - 2, frame.width - 2 * INSET)
        if not is_open:
            self.badges(item, x + frame.width, y)

    def badges(self, item: Item, right: float, y: float) -> None:
        places = [place for place in item.ops if place != ABSENT] or [item.vertex]
        flags = functools.reduce(operator.or_, (self.scene.warnings[place] for place in places))
        shown = [
            badge
            for flag, badge in BADGES.items()
            if flags & flag and (item.children or flag == metrics.BROKEN)
        ]
        for place, (text, color) in enumerate(shown):
            self.canvas.box(right - 9 - 18 * place, y - 11, 16, 16, color, PAPER, radius=8)
            self.canvas.text(text, right - 1 - 18 * place, y - 3, 11, PAPER, "center", bold=True)

    def wire(self, wire: Wire, x: float, y: float) -> None:
        points = [(x + across, y + down) for across, down in wire.points]
        color = ACCENT if wire.head == "return" else WIRE
        self.canvas.line(points, color, 1.4, radius=6, dashed=not wire.is_tracked)
        if wire.head in ("arrow", "stretched"):
            (x, y), half = points[-1], 6 if wire.head == "stretched" else 3.5
            self.canvas.polygon([(x, y), (x - half, y - 7), (x + half, y - 7)], WARNING if half > 4 else WIRE)
        elif wire.head == "return":
            x, y = points[2][0], (points[2][1] + points[3][1]) / 2
            self.canvas.polygon([(x, y - 4), (x - 4, y + 4), (x + 4, y + 4)], ACCENT)

    def graph(self, root: Frame, x: float, y: float) -> None:
        placed = list(placed_frames(root, x, y))
        for frame, x, y in placed[1:]:
            if frame.kids:
                self.canvas.box(x, y, frame.width, frame.height, "#1f232807", WIRE, radius=7)
        for frame, x, y in placed:
            for wire in frame.wires:
                self.wire(wire, x, y)
        for frame, x, y in placed[1:]:
            assert frame.item is not None
            self.card(frame, frame.item, x, y)
        for frame, x, y in placed:
            for (across, down), output in frame.labels:
                if width := text_width(output.label, 11):
                    self.canvas.box(x + across - width / 2 - 4, y + down - 7, width + 8, 14, PAPER, radius=7)
                    self.canvas.text(output.label, x + across, y + down, 11, MUTED, "center")

    def legend(self, right: float) -> None:
        left, ticks = right - RAMP_WIDTH, self.metric.ticks
        self.canvas.text(self.metric.title, left - 24, 20, 12, MUTED, "right")
        for step, color in enumerate(RAMP):
            self.canvas.box(left + RAMP_WIDTH * step / len(RAMP), 12, RAMP_WIDTH / len(RAMP) + 0.5, 8, color)
        for step, tick in enumerate(ticks):
            self.canvas.text(tick, left + RAMP_WIDTH * step / (len(ticks) - 1), 29, 11, MUTED, "center")


def paint(scene: Scene, opened: set[int], color_by: str, room: tuple[int, int] = (0, 0)) -> Canvas:
    """`room` is the width and height of a space to leave above the graph."""
    frame, title = scene.frame(opened), headline(scene.graph)
    header = (
        text_width(title, 14, bold=True) + text_width(scene.metrics[color_by].title) + RAMP_WIDTH + 6 * MARGIN
    )
    width = max(frame.width + MARGIN, header, room[0])
    notes = [line for note in scene.graph.notes for line in textwrap.wrap(note, int(width / 7))]
    top = HEADER_HEIGHT + NOTE_HEIGHT * len(notes)
    painter = _Painter(scene, color_by, Canvas(width, room[1] + top + frame.height + MARGIN / 2))
    painter.canvas.move_origin(room[1])
    painter.canvas.text(title, MARGIN, 20, 14, bold=True)
    painter.legend(width - 2 * MARGIN)
    for row, line in enumerate(notes):
        painter.canvas.text(line, MARGIN, HEADER_HEIGHT + NOTE_HEIGHT * (row + 0.3), 12, WARNING)
    painter.graph(frame, (width - frame.width) / 2, top)
    painter.canvas.move_origin(-room[1])
    return painter.canvas
