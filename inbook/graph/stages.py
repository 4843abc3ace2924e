"""Cuts a graph into the stages that a gradient flows through, and names them: module calls, or else ops."""

import re
from collections import Counter
from dataclasses import dataclass, field

from inbook.graph.structure import Graph, Layer, Vertex

LAYERS, OPS = "layers", "ops"
MOST_DEPTHS = 3
_ASSIGNMENT = re.compile(r"(\w+)\s*[-+*/@]?=")


@dataclass(eq=False, slots=True)
class Part:
    """Some vertices that count as one stage."""

    name: str
    kind: str
    layer: str = ""
    places: list[int] = field(default_factory=list)


def is_loss(vertex: Vertex) -> bool:
    return vertex.kind == "op" and len(vertex.outputs) == 1 and vertex.outputs[0].shape == ()


def _calls_around(vertex: Vertex) -> tuple[Layer, ...]:
    """A parametrization computes its layer's weight, so it is no layer itself."""
    for depth, layer in enumerate(vertex.layers):
        if "parametrizations." in layer.path:
            return vertex.layers[:depth]
    return vertex.layers


class Stages:
    """The ways to cut one graph. A level is "ops", "layers" (innermost modules), or a depth such as "1"."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._calls = [_calls_around(vertex) for vertex in graph.vertices]
        distinct = set(self._calls)
        self._containers = {layer for calls in distinct for layer in calls[:-1]}
        self._has_several_models = len({calls[0].kind for calls in distinct if len(calls) > 1}) > 1
        self.parts = {LAYERS: self._module_calls(None), OPS: self._ops()}
        layers = self.parts[LAYERS]
        # One bare module with many ops inside is better seen by its ops.
        is_opaque = len(layers) == 1 and not layers[0].layer and len(layers[0].places) > 1
        self.first_level = LAYERS if layers and not is_opaque else OPS
        if not layers:
            del self.parts[LAYERS]
        depths = range(1, min(max(map(len, distinct)) - 1, MOST_DEPTHS + 1))
        self.parts = {**{str(depth): self._module_calls(depth) for depth in depths}, **self.parts}

    def _module_calls(self, depth: int | None) -> list[Part]:
        parts: dict[Layer, Part] = {}
        for place, calls in enumerate(self._calls):
            if depth is not None and len(calls) > depth:
                layer = calls[depth]
            elif calls and calls[-1] not in self._containers:
                layer = calls[-1]
            else:
                continue
            if layer not in parts:
                name = f"{calls[0].kind}.{layer.path}" if self._has_several_models else layer.path
                parts[layer] = Part(name if layer.path else layer.kind, layer.kind, layer.path)
            parts[layer].places.append(place)
        return [part for part in parts.values() if not self._is_criterion(part)]

    def _is_criterion(self, part: Part) -> bool:
        """A module such as MSELoss is the loss itself."""
        vertices, last = self.graph.vertices, part.places[-1]
        if not is_loss(vertices[last]) or all(edge.vertex != last for edge in self.graph.results):
            return False
        return not any(vertices[edge.vertex].is_member for at in part.places for edge in vertices[at].inputs)

    def _ops(self) -> list[Part]:
        vertices, results = self.graph.vertices, {edge.vertex for edge in self.graph.results}
        # A loop's variable holds only its last value, but the same instruction made all the earlier ones.
        assigned: dict[object, str] = {
            (vertex.line, vertex.label): vertex.variable
            for vertex in vertices
            if vertex.variable and vertex.line
            if (target := _ASSIGNMENT.match(vertex.line.text)) and target[1] == vertex.variable
        }
        parts = []
        for place, vertex in enumerate(vertices):
            if vertex.kind != "op" or (place in results and is_loss(vertex)):
                continue
            if self.graph.has_all_gradients and not vertex.cut and not any(x.grad for x in vertex.outputs):
                continue
            layer = vertex.layers[-1].path if vertex.layers else ""
            variable = vertex.variable or assigned.get((vertex.line, vertex.label))
            name = variable or (f"{layer}.{vertex.label}" if layer else vertex.label)
            parts.append(Part(name, vertex.label if variable else "", layer, [place]))
        return parts


def numbered(names: list[str]) -> list[str]:
    """Tells repeats apart: `cell#1`, `cell#2`."""
    totals, seen = Counter(names), Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(f"{name}#{seen[name]}" if totals[name] > 1 else name)
    return distinct
