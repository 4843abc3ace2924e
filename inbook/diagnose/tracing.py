"""Turns the part of a tape that led to a loss into a `Graph`, by computing its values again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from inbook._tensor import Tensor
from inbook.core.layout import NUMBERS
from inbook.core.node import Leaf
from inbook.core.op import Kind
from inbook.core.source import Cut, LayerNames
from inbook.diagnose.evidence import Site, Traced
from inbook.diagnose.ledger import Ledger, last_change
from inbook.diagnose.transcript import Reading
from inbook.graph.builder import GraphBuilder, is_setting, value_of
from inbook.graph.statistics import measure
from inbook.graph.structure import Edge, Graph, Line
from inbook.graph.tape import Entry, Operand
from inbook.nn import Parameter

ESTIMATED = "The figures of a tensor with over 512 elements are estimated from 512 of them."
_REARRANGEMENTS = {"view", "permute", "transpose", "expand"}


class Trace:
    """`run` it once, with no observer, for each op's vertex and value."""

    def __init__(self, reading: Reading, ledger: Ledger, layer_names: LayerNames, is_exact: bool):
        self.flow, self.loss, self.ledger, self.names = reading.flow, reading.loss, ledger, ledger.names
        self.is_exact = is_exact
        self.places = sorted(reading.needed)
        self.vertices: list[Traced] = []
        self.by_place: dict[int, int] = {}
        self.by_id: dict[int, int] = {}  # of tensors from outside
        self.by_node: dict[int, int] = {}  # by `sequence`
        self.reaches_input = False
        self._builder = GraphBuilder({}, layer_names)

    def run(self, leaves: dict[int, Tensor] | None = None) -> Iterator[tuple[int, Tensor]]:
        for place, value in self.flow.replay(self.places, leaves=leaves):
            self.by_place[place] = self._add_op(place, self.flow.entries[place], value)
            yield self.by_place[place], value
        self.vertex_of(self.loss)

    def graph(self) -> Graph:
        models = {
            call: self.names.meet(module).model
            for call, module in self._builder.outermost_calls().items()
            if module is not None
        }
        results = [Edge(self.vertex_of(self.loss), 0)]
        return Graph(self.vertices, results, True, [ESTIMATED] * (not self.is_exact), models)  # type: ignore[arg-type]

    def find(self, operand: Operand) -> int | None:
        return self.by_place.get(operand[0]) if type(operand) is tuple else self.by_id.get(id(operand))

    def vertex_of(self, operand: Operand) -> int:
        if type(operand) is tuple:
            return self.by_place[operand[0]]
        if not isinstance(operand, Tensor):
            return self._append(Traced("constant", f"{operand:.4g}", (), (value_of(NUMBERS[float], True),)))
        if id(operand) not in self.by_id:
            self.by_id[id(operand)] = self._add_start(operand)
        return self.by_id[id(operand)]

    def _append(self, vertex: Traced) -> int:
        self.vertices.append(vertex)
        return len(self.vertices) - 1

    def _add_start(self, tensor: Tensor) -> int:
        origin, edge, home = tensor._origin, tensor._edge, self.names.home_of(tensor)
        is_leaf = edge is not None and type(edge[0]) is Leaf
        is_parameter = id(tensor) in self.ledger.accounts or isinstance(tensor, Parameter)
        facts = self.ledger.account_of(tensor).facts if is_parameter else None
        label = facts.name if facts else home.name if home else self.names.variable(tensor) or origin[0]
        label = (
            label.removeprefix(f"{home.model}.") if home else label
        )  # the graph's paths start inside a model
        place = facts.built if facts else self.names.place((last_change(tensor) or origin)[1])
        vertex = Traced("parameter" if is_leaf else "data", label, (), (value_of(tensor._array.layout),))
        vertex.outputs[0].data = measure(tensor, not self.is_exact)
        vertex.line, vertex.site, vertex.name = Line(*place[2:]), Site(place), ""
        vertex.is_member, vertex.parameter = bool(facts or home), facts
        # An input that an optimiser is changing is still an input.
        vertex.has_data = facts.is_input if facts else home is None
        vertex.is_tracked, vertex.is_learned = edge is not None, bool(facts or (edge and not is_leaf))
        if facts and edge is None:
            vertex.cut = "frozen"
        elif isinstance(origin, Cut) and not vertex.is_member:
            vertex.cut, vertex.cut_line = origin.reason, Line(*self.names.place(origin.source)[2:])
            vertex.is_learned = True
        self.reaches_input |= is_leaf and vertex.has_data
        if edge is not None:
            self.by_node[edge[0].sequence] = len(self.vertices)
        return self._append(vertex)

    def _add_op(self, place: int, entry: Entry, value: Tensor) -> int:
        op, tape, site = entry.op, self.flow.tape, self.names.site(entry.origin[1], entry.scope)
        if self.names.newcomers:
            self.ledger.take_on_newcomers()
        layouts: list[Any] = [None if x is None else tape.layout_of(x) for x in entry.operands]
        sources = [
            self.vertex_of(operand)
            for position, operand in enumerate(entry.operands)
            if operand is not None and not is_setting(op, position, layouts[position])
        ]
        sources += [v for parent in self.flow.parents[place] if (v := self.by_place[parent]) not in sources]
        inputs = [self.vertices[source] for source in sources]
        shares_memory = op is None or op.is_view or entry.target is not None
        vertex = Traced(
            "op",
            entry.origin[0],
            tuple([Edge(source, 0) for source in sources]),
            (value_of(entry.layout, shares_memory),),
            self._builder.layers(entry.scope),
            Line(site.called.where, site.called.text),
        )
        vertex.name, vertex.site, vertex.is_tracked = entry.name, site, entry.node is not None
        for each in inputs:
            vertex.has_data |= each.has_data
            vertex.is_learned |= each.is_learned
            vertex.parameter = vertex.parameter or each.parameter
        if vertex.has_data or (op and op.name in ("embedding", "index")):
            vertex.parameter = None
        if op is not None:
            vertex.family, vertex.settings = op.kind, dict(zip(op.attributes, entry.attributes, strict=True))
            vertex.multiply_adds = op.multiply_adds(entry.layout, *layouts) if op.multiply_adds else 0
        if entry.node is not None:
            self.by_node[entry.node] = len(self.vertices)
        elif any(each.is_tracked for each in inputs):
            vertex.cut = (
                "detach" if op is None else "no_grad" if entry.layout.dtype.is_floating_point else "integer"
            )
        is_same = vertex.name in _REARRANGEMENTS and entry.layout.numel > 32 and vertex.family is Kind.VIEW
        vertex.outputs[0].data = inputs[0].data if is_same else measure(value, not self.is_exact)
        return self._append(vertex)
