"""The widgets that `show_graph` returns for something compiled."""

from __future__ import annotations

import os
from typing import Any

import traitlets

from inbook.compiler.capture import Refusal
from inbook.compiler.rehearsal import Outcome
from inbook.compiler.sheet import read_sheet
from inbook.core.source import place_and_text
from inbook.graph.structure import Graph
from inbook.widgets.canvas import Canvas
from inbook.widgets.formats import one_line
from inbook.widgets.graph.picture import paint as paint_graph
from inbook.widgets.graph.view import GRAPH_FILES, GraphView
from inbook.widgets.panel.parts import Panel, Tile
from inbook.widgets.panel.picture import WIDTH, height_of, paint, paint_on
from inbook.widgets.program.plan import panel_of
from inbook.widgets.program.text import describe
from inbook.widgets.view import View

FILES = [*GRAPH_FILES, "panel_chart.js", "panel.js", "program.js", "panel.css"]


def _panel_and_text(outcome: Outcome) -> tuple[Panel, str]:
    if not isinstance(outcome, Refusal):
        sheet = read_sheet(outcome)
        return panel_of(sheet), describe(sheet)
    place, code = place_and_text(outcome.source, os.path.basename)
    reason = one_line(f"It runs eagerly, because it {outcome.what}")
    note = f"{reason}. See {one_line(': '.join(filter(None, (place, code))))}"
    tile = Tile("Not replayed", "", "so nothing is fused, and there is no memory plan")
    return Panel([tile], [note]), "\n  at ".join(filter(None, (reason, one_line(code))))


class ProgramView(View, files=FILES):
    """A compiled program's kernels and memory plan. It holds no tensors.

    `listing` is "kernels", "fused" or "buffers". `selection` is None, or a dict with the clicked row's
    `name`, `layer`, `shape` and `source`, and the number of its `kernel`.
    """

    listing = traitlets.Enum(["kernels", "fused", "buffers"], "kernels").tag(sync=True)
    _program = traitlets.Unicode().tag(sync=True)

    def __init__(self, outcome: Outcome, **traits: Any) -> None:
        self._panel, self._words = _panel_and_text(outcome)
        super().__init__(_program=self._panel.packed(), **traits)

    def _text(self) -> str:
        return self._words

    def _picture(self) -> Canvas:
        return paint(self._panel, self.listing)


class CompiledGraphView(ProgramView, GraphView, files=FILES):
    """A compiled program over the graph of the same call, with the traits of both views."""

    def __init__(self, outcome: Outcome, graph: Graph) -> None:
        super().__init__(outcome, graph=graph)

    def _text(self) -> str:
        return f"{GraphView._text(self)}\n\n{self._words}"

    def _picture(self) -> Canvas:
        room = WIDTH, height_of(self._panel, self.listing)
        canvas = paint_graph(self._scene, set(self._opened), self.color_by, room)
        return paint_on(canvas, self._panel, self.listing)
