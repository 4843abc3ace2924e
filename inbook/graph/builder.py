"""Turns autograd's nodes, and ops that left none, into vertices."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from typing import Any

from inbook.core import node
from inbook.core.layout import Layout
from inbook.core.node import Leaf, Node, OpNode
from inbook.core.op import Kind, Op
from inbook.core.source import Cut, LayerNames, Origin, Source, place_and_text
from inbook.core.state import Scope
from inbook.graph.names import Named, untracked_key
from inbook.graph.statistics import measure
from inbook.graph.structure import Edge, Layer, Line, Value, Vertex
from inbook.ops.in_place import WRITE_VIEW


def is_setting(op: Op | None, position: int, layout: Layout) -> bool:
    """A number such as eps or a slice's start, or a statistic that the op keeps: not part of the dataflow."""
    if op is None or op.kind is Kind.ELEMENTWISE:
        return False
    return layout.is_number or bool(op.writes and op.writes(position))


def value_of(layout: Layout | None, is_view: bool = False) -> Value:
    if layout is None:
        return Value((), "")
    return Value(layout.shape, layout.dtype.name, 0 if is_view else layout.numel * layout.dtype.itemsize)


class GraphBuilder:
    def __init__(self, names: dict[object, Named], layer_names: LayerNames | None = None) -> None:
        self.names = names
        self.vertices: list[Vertex] = []
        self.places: dict[Node, int] = {}
        self.untracked: dict[object, Edge] = {}  # by `key_of`
        self._layer_names = layer_names or LayerNames()
        self._layers: dict[int, tuple[Scope, tuple[Layer, ...]]] = {id(None): (None, ())}
        self._lines: dict[Source, Line] = {}

    def value(self, edge: node.Edge) -> Value:
        return self.vertices[self.places[edge[0]]].outputs[edge[1]]

    def line(self, source: Source) -> Line:
        if source not in self._lines:
            # Not the instruction's offset, which shifts once Python has optimised a loop.
            code, offset = source
            columns = next(itertools.islice(code.co_positions(), offset // 2, None))[2:]
            self._lines[source] = Line(*place_and_text(source, os.path.basename), columns)
        return self._lines[source]

    def layers(self, scope: Scope) -> tuple[Layer, ...]:
        """A scope is made afresh for each call of a module, so its identity numbers the calls."""
        if id(scope) not in self._layers:
            assert scope is not None
            outer = self.layers(scope[2])
            self._layers[id(scope)] = scope, (*outer, Layer(*self._layer_names(scope)[-1], len(self._layers)))
        return self._layers[id(scope)][1]

    def outermost_calls(self) -> dict[int, Any]:
        """The module of each `Layer.call` that no other module made."""
        return {
            layers[0].call: scope[0]() for scope, layers in self._layers.values() if scope and not scope[2]
        }

    def _append(self, vertex: Vertex) -> int:
        self.vertices.append(vertex)
        return len(self.vertices) - 1

    def source_of(self, entry: Any, layout: Layout) -> Edge:
        """Where an input comes from, given an entry of `Node.inputs`."""
        if layout.is_number:
            return Edge(self._append(Vertex("constant", f"{entry:.4g}", (), (value_of(layout, True),))), 0)
        if isinstance(entry[0], Node):
            return Edge(self.places[entry[0]], entry[1])
        key = untracked_key(entry, layout)
        if key not in self.untracked:
            self.untracked[key] = Edge(self._append(self._data(entry, layout, self.names.get(key))), 0)
        return self.untracked[key]

    def _data(self, origin: Origin, layout: Layout, named: Named | None) -> Vertex:
        vertex = Vertex(
            "data", named.name if named else origin[0], (), (value_of(layout),), (), self.line(origin[1])
        )
        if named:
            vertex.outputs[0].data = measure(named.tensor)
            vertex.variable = named.name if named.role == "variable" else ""
            vertex.is_member = named.role != "variable"
        if named and named.role == "parameter":
            vertex.cut = "frozen"
        if isinstance(origin, Cut) and (not vertex.is_member or vertex.cut == origin.reason):
            vertex.cut, vertex.cut_line = origin.reason, self.line(origin.source)
        return vertex

    def add_op(
        self,
        op: Op | None,
        origin: Origin,
        scope: Scope,
        entries: Sequence[Any],
        layouts: Sequence[Any],
        results: Sequence[Layout | None],
    ) -> int:
        inputs = [
            self.source_of(entry, layouts[position])
            for position, entry in enumerate(entries)
            if entry is not None and not is_setting(op, position, layouts[position])
        ]
        outputs = [value_of(layout, op is not None and op.is_view) for layout in results]
        vertex = Vertex(
            "op", origin[0], tuple(inputs), tuple(outputs), self.layers(scope), self.line(origin[1])
        )
        if op is not None:
            vertex.family = op.kind
            vertex.multiply_adds = op.multiply_adds(results[0], *layouts) if op.multiply_adds else 0
        return self._append(vertex)

    def add_node(self, step: Node) -> None:
        """Add a node, after those that its inputs came from."""
        named = self.names.get((step, 0))
        if isinstance(step, Leaf):
            label, line = named.name if named else step.origin[0], self.line(step.origin[1])
            place = self._append(
                Vertex("parameter", label, (), (value_of(step.output_layouts[0]),), (), line)
            )
        else:
            op = step.plan.op if isinstance(step, OpNode) else None
            results = step.output_layouts[: step.differentiable_outputs]
            origin = ("copy_", step.origin[1]) if op is WRITE_VIEW else step.origin  # not the view's own op
            place = self.add_op(op, origin, step.scope, step.inputs, step.input_layouts, results)
        self.places[step] = place
        if named and named.role == "variable":
            self.vertices[place].variable = named.name
        elif named:
            self.vertices[place].is_member = True
