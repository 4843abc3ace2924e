"""The four ways to colour a graph: a figure for each vertex, and a scale that covers them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from inbook.graph.gradients import Gradient
from inbook.graph.structure import Graph, Vertex
from inbook.widgets.colors import LogScale
from inbook.widgets.formats import format_bytes, format_number, format_seconds

BROKEN, ZERO, CUT = 1, 2, 4  # what a closed box warns of


@dataclass
class Metric:
    title: str
    figures: list[float | None]
    format: Callable[[float], str]
    adds_up: bool  # a box shows the sum of its ops' figures, or else that of its last op

    def __post_init__(self) -> None:
        total = [sum(filter(None, self.figures))] if self.adds_up else []
        self.scale = LogScale.covering(self.figures + total)
        self.ticks = [self.format(10.0**exponent) for exponent in self.scale.ticks]


def _size(vertex: Vertex) -> float | None:
    data = vertex.outputs[0].data
    return data.mean_size if data and data.elements else None


def _seconds(vertex: Vertex) -> float | None:
    return (vertex.forward_seconds or 0) + (vertex.backward_seconds or 0) or None


def read_metrics(graph: Graph, gradients: list[Gradient]) -> dict[str, Metric]:
    vertices = graph.vertices
    sizes = [0.0 if gradient.is_noise else gradient.mean for gradient in gradients]
    memory: list[float | None] = [sum(value.bytes for value in each.outputs) or None for each in vertices]
    return {
        "gradient": Metric("mean |gradient|", sizes, format_number, False),
        "activation": Metric("mean |value|", list(map(_size, vertices)), format_number, False),
        "time": Metric("forward and backward", list(map(_seconds, vertices)), format_seconds, True),
        "memory": Metric("size of results", memory, format_bytes, True),
    }


def read_warnings(graph: Graph, metrics: dict[str, Metric]) -> list[int]:
    """For each vertex, what is amiss with it or with the leaves that it reads."""
    found: list[int] = []
    pairs = zip(metrics["gradient"].figures, metrics["activation"].figures, strict=True)
    for vertex, (gradient, size) in zip(graph.vertices, pairs, strict=True):
        # An infinite value may be meant, as in a mask.
        is_broken = not math.isfinite(gradient or 0) or math.isnan(size or 0)
        flags = BROKEN * is_broken | ZERO * (gradient == 0) | CUT * bool(vertex.cut)
        for edge in vertex.inputs:
            flags |= found[edge.vertex] if graph.vertices[edge.vertex].kind != "op" else 0
        found.append(flags)
    return found
