"""The graph view: one scene, shown as a widget, a picture and plain text."""

from __future__ import annotations

import base64
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

import inbook.graph
from inbook.graph.structure import Graph
from inbook.widgets.graph_scene import build_scene
from inbook.widgets.graph_text import describe
from inbook.widgets.picture import draw_png

if TYPE_CHECKING:
    from inbook import Tensor

STATIC = Path(__file__).parent / "static"


class GraphView(anywidget.AnyWidget):
    """What `show_graph` returns: an ipywidget that prints as a table, and holds no tensors."""

    _esm = STATIC / "graph.js"
    _css = STATIC / "graph.css"
    _drawing = traitlets.Dict().tag(sync=True)

    def __init__(self, graph: Graph) -> None:
        self._text = describe(graph)
        self._scene = build_scene(graph)
        super().__init__(_drawing=asdict(self._scene))

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        png, width = draw_png(self._scene)
        return (
            {**data, "text/plain": self._text, "image/png": base64.b64encode(png).decode()},
            {**metadata, "image/png": {"width": width}},
        )


def show_graph(loss: Tensor) -> GraphView:
    """Draw the ops that made `loss`, with shapes on the edges and nodes coloured by mean |gradient|.

    Call it before `loss.backward()`: it works out the gradients on the side, and changes no `.grad`.
    Afterwards it shows the structure, and the gradients that were kept. `print(view)` gives a table.
    """
    return GraphView(inbook.graph.read_history(loss))
