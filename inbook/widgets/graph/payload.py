"""A scene as the browser gets it: JSON, and the tensors' statistics in binary. graph_data.js reads both."""

import struct
from collections.abc import Hashable
from typing import Any

from inbook.graph.gradients import Gradient
from inbook.graph.statistics import BINS, Statistics
from inbook.graph.structure import Graph, Value
from inbook.widgets.colors import RAMP
from inbook.widgets.graph.items import Item
from inbook.widgets.graph.metrics import Metric, read_warnings
from inbook.widgets.graph.scene import Scene
from inbook.widgets.graph.text import headline
from inbook.widgets.view import json_number, to_json

_FIGURES = struct.Struct(f"<9d{2 * BINS}s{2 * BINS}s")
_ITEM_FIELDS = (
    "kind",
    "title",
    "first",
    "vertex",
    "count",
    "repeat",
    "names",
    "rows",
    "stretched",
    "width",
    "height",
    "leaving",
    "grid",
    "path",
)


def _item(item: Item) -> dict[str, Any]:
    fields = {name: getattr(item, name) for name in _ITEM_FIELDS}
    children = [child.id for child in item.children]
    return fields | {
        "children": children,
        "end": item.first + len(item.ops),
        "closedName": item.closed_name,
        "mainPort": item.main_port,
        "inputPorts": item.input_ports,
        "returns": list(item.returns),
    }


def pack_layout(scene: Scene) -> dict[str, Any]:
    """What is the same for every graph of one structure."""
    shared: dict[Hashable, int] = {}  # shapes, layers and lines, which many vertices have in common
    vertices = []
    for vertex in scene.graph.vertices:
        layer = vertex.layers[-1][:2] if vertex.layers else ("", "")
        about = (vertex.kind, vertex.label, vertex.variable, *layer, vertex.line, vertex.cut, vertex.cut_line)
        forms = [(value.shape, value.dtype, value.bytes) for value in vertex.outputs]
        first, *rest = (shared.setdefault(x, len(shared)) for x in ((*about, vertex.multiply_adds), *forms))
        vertices.append([first, vertex.inputs, rest])
    return {
        "title": headline(scene.graph),
        "items": list(map(_item, scene.items)),
        "ops": scene.root.ops,
        "vertices": vertices,
        "shared": list(shared),
        "ramp": RAMP,
    }


def pack_figures(
    graph: Graph, gradients: list[Gradient], metrics: dict[str, Metric]
) -> tuple[dict[str, Any], bytes]:
    """What was measured, and the buffer that it points into."""
    buffer = bytearray()

    def statistics(figures: Statistics | None) -> int:
        if figures is None:
            return -1
        start, numbers = len(buffer), figures.numbers
        buffer.extend(_FIGURES.pack(*figures[:-1]))
        if numbers:
            buffer.extend(struct.pack(f"<{len(numbers)}d", *numbers))
        return start

    def measured(value: Value) -> list[Any]:
        arrivals = [(op, json_number(share), json_number(total)) for op, share, total in value.arrivals or ()]
        return [statistics(value.data), statistics(value.grad), arrivals]

    figures = {
        "measured": [
            [
                list(map(measured, vertex.outputs)),
                vertex.forward_seconds and round(vertex.forward_seconds, 7),
                vertex.backward_seconds and round(vertex.backward_seconds, 7),
            ]
            for vertex in graph.vertices
        ],
        "notes": graph.notes,
        "hasAllGradients": graph.has_all_gradients,
        "canStep": graph.has_all_gradients and any(gradient.mean is not None for gradient in gradients),
        "noise": [place for place, gradient in enumerate(gradients) if gradient.is_noise],
        "warnings": read_warnings(graph, metrics),
        "metrics": {
            name: {"title": each.title, "addsUp": each.adds_up, "scale": each.scale, "ticks": each.ticks}
            for name, each in metrics.items()
        },
    }
    return figures, bytes(buffer)


def pack(scene: Scene) -> tuple[str, bytes]:
    figures, buffer = pack_figures(scene.graph, scene.gradients, scene.metrics)
    return to_json({"layout": pack_layout(scene), "figures": figures}), buffer
