"""Reads a tensor's history into a `Graph`. Looking changes nothing: no hook runs, and no `.grad` moves."""

from __future__ import annotations

from typing import TYPE_CHECKING

from inbook.autograd.engine import ancestors
from inbook.autograd.entry_points import tracked_edge
from inbook.core.state import observed_by
from inbook.graph.builder import GraphBuilder
from inbook.graph.names import member_names, outermost_modules, variable_names
from inbook.graph.replay import fill_values
from inbook.graph.side_pass import fill_gradients
from inbook.graph.structure import Edge, Graph
from inbook.ops.creation import ones_like

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def read_history(tensor: Tensor, *, caller: str = "show_graph", with_values: bool = True) -> Graph:
    """The graph that led to a tensor, with the gradients of its sum wherever they can still be had."""
    edge = tracked_edge(caller, "tensor", tensor)
    nodes = ancestors([edge[0]])
    builder = GraphBuilder(variable_names() | member_names(outermost_modules(node.scope for node in nodes)))
    for node in nodes:
        builder.add_node(node)
    with observed_by(None):
        notes = fill_values(builder, tensor) if with_values else []
        has_all_gradients = fill_gradients(builder, [(edge, ones_like(tensor))])
    return Graph(builder.vertices, [Edge(builder.places[edge[0]], edge[1])], has_all_gradients, notes)
