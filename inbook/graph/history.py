"""Reads a tensor's history into a `Graph`. Looking changes nothing: no hook runs, and no `.grad` moves."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from inbook.autograd.engine import ancestors
from inbook.autograd.entry_points import tracked_edge
from inbook.core.node import Leaf, Node, OpNode
from inbook.core.state import observed_by
from inbook.graph.builder import GraphBuilder
from inbook.graph.names import member_names, model_names, outermost_modules, variable_names
from inbook.graph.replay import fill_values
from inbook.graph.side_pass import fill_gradients
from inbook.graph.structure import Edge, Graph
from inbook.graph.undoing import undone_afterwards
from inbook.ops.creation import ones_like

if TYPE_CHECKING:
    from inbook._tensor import Tensor


@contextmanager
def _users_code_undone(nodes: list[Node]) -> Iterator[None]:
    """Backward runs a Function's own rule and a checkpoint's layers, which may write or draw numbers."""
    kept: list[Any] = [node.saved for node in nodes if isinstance(node, OpNode)]
    dropped = [saved for saved in kept if getattr(saved, "entries", ()) is None]  # see utils/checkpoint.py
    runs_users_code = dropped or not all(isinstance(node, Leaf | OpNode) for node in nodes)
    try:
        with undone_afterwards(None, ()) if runs_users_code else nullcontext():
            yield
    finally:
        for saved in dropped:
            saved.entries = None


def read_history(tensor: Tensor, *, caller: str = "show_graph", with_values: bool = True) -> Graph:
    """The graph that led to a tensor, with the gradients of its sum wherever they can still be had."""
    edge = tracked_edge(caller, "tensor", tensor)
    nodes = ancestors([edge[0]])
    builder = GraphBuilder(variable_names() | member_names(outermost_modules(node.scope for node in nodes)))
    for node in nodes:
        builder.add_node(node)
    with observed_by(None), _users_code_undone(nodes):
        lack = fill_gradients(builder, [(edge, ones_like(tensor))], caller)
        notes = lack + (fill_values(builder, tensor, is_intact=not lack) if with_values else [])
    results = [Edge(builder.places[edge[0]], edge[1])]
    return Graph(builder.vertices, results, not lack, notes, model_names(builder.outermost_calls()))
