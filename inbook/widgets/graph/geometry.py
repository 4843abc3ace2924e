"""Turns grids into pixels, for a given set of open boxes. static/graph_geometry.js does the same."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from inbook.widgets.canvas import Point
from inbook.widgets.graph.items import Grid, Item, Output, Trunk

PADDING, TRACK_GAP, COLUMN_GAP, PORT_GAP = 14, 16, 44, 22
LABEL_ROOM, CHANNEL, ARROW_ROOM, RETURN_GAP = 23, 7, 7, 8
COLUMN_HEIGHTS = (math.inf, 880, 720, 600)
READABLE = 0.85  # the smallest scale that the view picks for itself


class Wire(NamedTuple):
    points: list[Point]
    is_tracked: bool
    head: str  # "", "arrow", "stretched" or "return"


@dataclass
class Frame:
    """An item, or a box's entry or exit, measured from its own top left corner."""

    item: Item | None
    width: float
    height: float
    axis: float  # what stands on the centre line of its track
    ins: list[Point]
    outs: list[Point]
    kids: list[tuple[Frame, float, float]] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    labels: list[tuple[Point, Output]] = field(default_factory=list)

    @property
    def is_closed(self) -> bool:
        return self.item is not None and not self.kids


def _closed(item: Item) -> Frame:
    ins, outs = item.input_ports, len(item.leaving)
    return Frame(
        item,
        item.width,
        item.height,
        item.width / 2,
        [(item.width / 2 + (port - item.main_port) * PORT_GAP, 0) for port in range(ins)],
        [(item.width * (port + 0.5) / outs, item.height) for port in range(outs)],
    )


def _columns(grid: Grid, heights: list[float], limit: float) -> list[range]:
    """Even columns that start where the grid allows."""
    count, starts = max(1, math.ceil(sum(heights) / limit)), [0]
    limit = min(limit, sum(heights) / count + 70)
    for row, end in zip(grid.breaks, [*grid.breaks[1:], len(heights)], strict=False):
        if sum(heights[starts[-1] : end]) > limit and sum(heights[starts[-1] : row]) > limit / 5:
            starts.append(row)
    return [range(start, end) for start, end in zip(starts, [*starts[1:], len(heights)], strict=True)]


class _Opener:
    def __init__(self, box: Item, opened: Container[int], limit: float) -> None:
        assert box.grid is not None
        self.box, self.grid = box, box.grid
        self.margin = RETURN_GAP * len(box.returns)
        self.top = (box.height + PADDING / 2 + self.margin) if box.parent else PADDING
        limit = max(limit - self.top - PADDING, 200)
        self.frames = [frame_of(child, opened, limit) for child in box.children]
        self.frames += [Frame(None, 8, 0, 4, [(4, 0)], [(4, 0)])] * (len(self.grid.cells) - len(self.frames))
        self.above = [count and count * CHANNEL + ARROW_ROOM for count in self.grid.channels]
        self.below, self.tallest = [0.0] * len(self.above), [0.0] * len(self.above)
        for frame, (row, _) in zip(self.frames, self.grid.cells, strict=True):
            self.tallest[row] = max(self.tallest[row], frame.height)
            is_labelled = frame.item and frame.is_closed and any(out.label for out in frame.item.leaving)
            self.below[row] = max(self.below[row], LABEL_ROOM if is_labelled else CHANNEL * bool(frame.item))
        heights = [sum(parts) for parts in zip(self.above, self.tallest, self.below, strict=True)]
        self.row_tops: list[float] = []
        self.centres: list[dict[int, float]] = []  # of each track, by row
        self.gutters: dict[int, float] = {}  # to the left of each row that starts a column
        self.right, self.bottom = PADDING - COLUMN_GAP + 0.0, self.top
        for rows in _columns(self.grid, heights, limit):
            self._add_column(rows, heights)

    def _add_column(self, rows: range, heights: list[float]) -> None:
        extents = {t.lane: (4.0, 4.0) for t in self.grid.trunks if t.lane is not None and t.turn in rows}
        for frame, (row, track) in zip(self.frames, self.grid.cells, strict=True):
            if row in rows:
                left, right = extents.get(track, (0, 0))
                extents[track] = max(left, frame.axis), max(right, frame.width - frame.axis)
        if rows.start:
            self.gutters[rows.start] = self.right + COLUMN_GAP / 2
        x, y, centres = self.right + COLUMN_GAP - TRACK_GAP, self.top, {}
        for track, (left, right) in sorted(extents.items()):
            centres[track] = x + TRACK_GAP + left
            x = centres[track] + right
        for row in rows:
            self.row_tops.append(y + self.above[row])
            self.centres.append(centres)
            y += heights[row]
        self.right, self.bottom = x, max(self.bottom, y)

    def corner(self, node: int) -> Point:
        row, track = self.grid.cells[node]
        return self.centres[row][track] - self.frames[node].axis, self.row_tops[row]

    def at(self, node: int, port: Point) -> Point:
        x, y = self.corner(node)
        return x + port[0], y + port[1]

    def level(self, row: int, channel: int) -> float:
        return self.row_tops[row] - self.above[row] + channel * CHANNEL

    def wires(self, trunk: Trunk) -> list[Wire]:
        start = [self.at(trunk.node, self.frames[trunk.node].outs[trunk.port])]
        x, level = start[0][0], self.level(trunk.turn, trunk.channel)
        if trunk.turn in self.gutters:
            floor = (
                self.row_tops[trunk.turn - 1] + self.tallest[trunk.turn - 1] + self.below[trunk.turn - 1] + 4
            )
            start += (x, floor), (x := self.gutters[trunk.turn], floor)
        start.append((x, level))
        wires = []
        for node, port, channel in trunk.targets:
            frame, row = self.frames[node], self.grid.cells[node][0]
            points, end = start.copy(), self.at(node, frame.ins[port])
            if trunk.lane is not None and row > trunk.turn:
                lane = self.centres[row][trunk.lane]
                points += (lane, level), (lane, self.level(row, channel))
            head = "arrow" if frame.is_closed or not (frame.item or self.box.parent) else ""
            head = "stretched" if frame.item and port in frame.item.stretched else head
            wires.append(Wire([*points, (end[0], points[-1][1]), end], trunk.is_tracked, head))
        return wires

    def frame(self) -> Frame:
        box, first_exit = self.box, len(self.box.children) + self.box.input_ports
        ins = [self.at(node, (4, 0)) for node in range(len(box.children), first_exit)]
        outs = [self.at(node, (4, 0)) for node in range(first_exit, len(self.frames))]
        width = max(self.right + self.margin + PADDING, box.width)
        frame = Frame(
            box, width, self.bottom + self.margin + PADDING - 4, self.centres[0].get(0, width / 2), ins, outs
        )
        frame.kids = [(self.frames[node], *self.corner(node)) for node in range(len(box.children))]
        for trunk in self.grid.trunks:
            frame.wires += self.wires(trunk)
            maker = self.frames[trunk.node]
            if maker.item and maker.is_closed:
                x, y = self.at(trunk.node, maker.outs[trunk.port])
                frame.labels.append(((x, y + 13), maker.item.leaving[trunk.port]))
        for turn, (exit, entry) in enumerate(sorted(box.returns, key=lambda pair: -outs[pair[0]][0]), 1):
            gap, (x, y), (back_x, back_y) = turn * RETURN_GAP - 2, outs[exit], ins[entry]
            side = self.right + gap + 4
            points = [(x, y), (x, y + gap), (side, y + gap), (side, back_y - gap), (back_x, back_y - gap)]
            frame.wires.append(Wire([*points, ins[entry]], True, "return"))
        return frame


def frame_of(item: Item, opened: Container[int], limit: float) -> Frame:
    is_open = item.children and (item.id in opened or item.parent is None)
    return _Opener(item, opened, limit).frame() if is_open else _closed(item)


def best_frame(root: Item, opened: Container[int], width: float, height: float) -> Frame:
    """The fewest columns that fit about as well as any. Failing that, the lowest that is narrow enough."""
    frames = [frame_of(root, opened, limit) for limit in COLUMN_HEIGHTS]
    scales = [min(1, width / frame.width, height / frame.height) for frame in frames]
    if max(scales) >= READABLE:
        return next(
            frame
            for frame, scale in zip(frames, scales, strict=True)
            if scale >= max(0.97 * max(scales), READABLE)
        )
    return min(frames, key=lambda frame: (max(frame.width, width / READABLE), frame.height))
