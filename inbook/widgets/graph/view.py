"""The widget that `show_graph` returns."""

from __future__ import annotations

from typing import Any

import traitlets

from inbook.graph.structure import Graph
from inbook.widgets.canvas import Canvas
from inbook.widgets.graph.payload import pack
from inbook.widgets.graph.picture import paint
from inbook.widgets.graph.scene import Scene
from inbook.widgets.graph.text import describe
from inbook.widgets.view import View

_PARTS = ("data", "geometry", "drawing", "details", "steps", "view")
GRAPH_FILES = [
    "camera.js",
    *(f"graph_{part}.js" for part in _PARTS),
    "graph.css",
]  # also for views that embed it


class GraphView(View, files=[*GRAPH_FILES, "graph.js"]):
    """What `show_graph` returns. It holds no tensors.

    `color_by` is "gradient", "activation", "time" or "memory". `selection` is None, or a dict with the
    clicked node's `name`, `layer`, `shape` and `source`.
    """

    color_by = traitlets.Enum(["gradient", "activation", "time", "memory"], "gradient").tag(sync=True)
    _opened = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, graph: Graph, **traits: Any) -> None:
        self._scene = scene = Scene(graph)
        data, buffer = pack(scene)
        has_gradients = any(gradient.mean is not None for gradient in scene.gradients)
        color_by = "gradient" if has_gradients else "activation"
        super().__init__(
            _data=data, _buffer=buffer, _opened=scene.first_opened(), color_by=color_by, **traits
        )

    def _text(self) -> str:
        return describe(self._scene.graph, self._scene.gradients)

    def _picture(self) -> Canvas:
        return paint(self._scene, set(self._opened), self.color_by)
