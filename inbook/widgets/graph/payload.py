"""A scene as the browser gets it: JSON, and the tensors' statistics in binary. graph_data.js reads both."""

import struct
from collections.abc import Hashable
from typing import Any

from inbook.graph.statistics import BINS, Statistics
from inbook.graph.structure import Value, Vertex
from inbook.widgets.colors import RAMP
from inbook.widgets.graph.items import Item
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


class _Packer:
    def __init__(self) -> None:
        self.buffer = bytearray()
        self.shared: dict[Hashable, int] = {}  # shapes, layers and lines, which many vertices have in common

    def share(self, thing: Hashable) -> int:
        return self.shared.setdefault(thing, len(self.shared))

    def statistics(self, figures: Statistics | None) -> int:
        if figures is None:
            return -1
        start, numbers = len(self.buffer), figures.numbers
        self.buffer += _FIGURES.pack(*figures[:-1]) + struct.pack(f"<{len(numbers)}d", *numbers)
        return start

    def value(self, value: Value) -> list[Any]:
        arrivals = [(op, json_number(share), json_number(total)) for op, share, total in value.arrivals or ()]
        form = self.share((value.shape, value.dtype, value.bytes))
        return [form, self.statistics(value.data), self.statistics(value.grad), arrivals]

    def vertex(self, vertex: Vertex) -> list[Any]:
        layer = vertex.layers[-1][:2] if vertex.layers else ("", "")
        about = (vertex.kind, vertex.label, vertex.variable, *layer, vertex.line, vertex.cut, vertex.cut_line)
        times = [
            seconds and round(seconds, 7) for seconds in (vertex.forward_seconds, vertex.backward_seconds)
        ]
        return [
            self.share((*about, vertex.multiply_adds)),
            vertex.inputs,
            list(map(self.value, vertex.outputs)),
            *times,
        ]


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


def pack(scene: Scene) -> tuple[str, bytes]:
    packer, graph = _Packer(), scene.graph
    vertices = list(map(packer.vertex, graph.vertices))
    metrics = {
        name: {"title": metric.title, "addsUp": metric.adds_up, "scale": metric.scale, "ticks": metric.ticks}
        for name, metric in scene.metrics.items()
    }
    data = {
        "title": headline(graph),
        "notes": graph.notes,
        "hasAllGradients": graph.has_all_gradients,
        "canStep": graph.has_all_gradients and any(gradient.mean is not None for gradient in scene.gradients),
        "items": list(map(_item, scene.items)),
        "ops": scene.root.ops,
        "vertices": vertices,
        "shared": list(packer.shared),
        "noise": [place for place, gradient in enumerate(scene.gradients) if gradient.is_noise],
        "warnings": scene.warnings,
        "metrics": metrics,
        "ramp": RAMP,
    }
    return to_json(data), bytes(packer.buffer)
