"""`show_graph`, and the widget that it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import traitlets

from inbook.graph.reading import read_graph
from inbook.graph.structure import Graph
from inbook.widgets.canvas import Canvas
from inbook.widgets.graph.payload import pack
from inbook.widgets.graph.picture import paint
from inbook.widgets.graph.scene import Scene
from inbook.widgets.graph.text import describe
from inbook.widgets.view import View, collection_paused

if TYPE_CHECKING:
    from inbook import Tensor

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

    def __init__(self, graph: Graph) -> None:
        self._scene = scene = Scene(graph)
        data, buffer = pack(scene)
        has_gradients = any(gradient.mean is not None for gradient in scene.gradients)
        color_by = "gradient" if has_gradients else "activation"
        super().__init__(_data=data, _buffer=buffer, _opened=scene.first_opened(), color_by=color_by)

    def _text(self) -> str:
        return describe(self._scene.graph, self._scene.gradients)

    def _picture(self) -> Canvas:
        return paint(self._scene, set(self._opened), self.color_by)


def show_graph(subject: Tensor | Callable[..., Any], /, *inputs: Any, **named_inputs: Any) -> GraphView:
    """Draw the ops that made a loss, or those of `model(*inputs)`, with their shapes, values and gradients.

    Call it before `loss.backward()`: it works out the gradients on the side, and changes nothing.
    Afterwards it shows the structure, and the gradients that were kept. `print(view)` gives a table.
    """
    with collection_paused():
        return GraphView(read_graph("show_graph", subject, inputs, named_inputs))
