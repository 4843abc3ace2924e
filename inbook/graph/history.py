"""Reads a tensor's history into a `Graph`. Looking changes nothing: no hook runs, and no `.grad` moves."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from inbook.autograd.engine import BackwardPass, ancestors
from inbook.autograd.entry_points import tracked_edge
from inbook.autograd.grad_mode import no_grad
from inbook.autograd.saved import StaleHistoryError
from inbook.core import dtypes, node
from inbook.core.layout import Layout
from inbook.core.node import Leaf, Node, OpNode
from inbook.core.op import Kind
from inbook.core.source import LayerNames, Source, calling_frame, locate
from inbook.core.tensor_base import TensorBase
from inbook.graph.structure import Edge, Graph, Layer, Line, Value, Vertex
from inbook.ops.creation import ones_like

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _mean_size(gradient: Tensor) -> float | None:
    with no_grad():
        wide = gradient.to(dtypes.working_dtype(gradient.dtype))
        return float(wide.abs().mean()) if gradient.numel() else None


def _computed_gradients(root: Tensor, edge: node.Edge) -> dict[node.Edge, float | None] | None:
    sizes: dict[node.Edge, float | None] = {}
    side_pass = BackwardPass(
        lambda at, gradient, _: sizes.update({at: _mean_size(gradient)}), retain_graph=True, run_hooks=False
    )
    try:
        side_pass.run([(edge, ones_like(root))])
    except StaleHistoryError:
        return None
    return sizes


def _kept_gradients(nodes: list[Node]) -> dict[node.Edge, float | None]:
    tensors: dict[node.Edge, Tensor | None]
    tensors = {(each, 0): each.variable for each in nodes if isinstance(each, Leaf)}
    tensors |= {(each, output): held() for each in nodes for output, held in (each.retained or {}).items()}
    return {
        edge: _mean_size(tensor._grad)
        for edge, tensor in tensors.items()
        if tensor is not None and tensor._grad is not None
    }


def _parameter_names(nodes: list[Node]) -> dict[int, str]:
    """By the id of a parameter's or buffer's origin, as its outermost module names it."""
    outermost = {}
    for scope in {id(each.scope): each.scope for each in nodes}.values():
        while scope and scope[2]:
            scope = scope[2]
        if scope and (module := scope[0]()) is not None:
            outermost[id(module)] = module
    named = (
        pair
        for module in outermost.values()
        for pair in (*module.named_parameters(), *module.named_buffers())
    )
    return {id(tensor._leaf if tensor._edge else tensor._origin): name for name, tensor in named}


def _variable_names() -> dict[int, str]:
    """Likewise, the user's own variables."""
    frame = calling_frame()
    variables = {**frame.f_globals, **frame.f_locals}.items()
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(frame.f_locals, dict):
        frame.f_locals.clear()  # before Python 3.13 this is a snapshot, which would keep the locals alive
    tensors = [
        (name, value)
        for name, value in variables
        if isinstance(value, TensorBase) and not name.startswith("_")
    ]
    return {id(tensor._leaf if tensor._edge else tensor._origin): name for name, tensor in reversed(tensors)}


def _is_setting(step: Node, position: int) -> bool:
    """A number such as eps or a slice's start, or a statistic that the op keeps: not part of the dataflow."""
    if not isinstance(step, OpNode) or step.plan.op.kind is Kind.ELEMENTWISE:
        return False
    return step.input_layouts[position].is_number or position in step.plan.written


class _Builder:
    def __init__(self, names: dict[int, str], gradients: dict[node.Edge, float | None]) -> None:
        self.names, self.gradients = names, gradients
        self.vertices: list[Vertex] = []
        self.places: dict[object, int] = {}
        self.layer_names = LayerNames()
        self.lines: dict[Source, Line] = {}

    def _line(self, source: Source) -> Line:
        return self.lines.get(source) or self.lines.setdefault(source, Line(*locate(source)))

    def _append(self, key: object, vertex: Vertex) -> None:
        self.places[key] = len(self.vertices)
        self.vertices.append(vertex)

    def _untracked(self, entry: Any, layout: Layout, layers: tuple[Layer, ...]) -> Edge:
        value = Value(layout.shape, layout.dtype.name, None)
        key = object() if layout.is_number else (id(entry), layout.shape, layout.dtype)
        if layout.is_number:
            self._append(key, Vertex("constant", f"{entry:.4g}", (), (value,), layers, None))
        elif key not in self.places:
            label = self.names.get(id(entry), entry[0])
            self._append(key, Vertex("data", label, (), (value,), (), self._line(entry[1])))
        return Edge(self.places[key], 0)

    def add(self, step: Node) -> None:
        layers = tuple(Layer(*each) for each in self.layer_names(step.scope))
        inputs = tuple(
            Edge(self.places[entry[0]], entry[1])
            if position in step.tracked
            else self._untracked(entry, step.input_layouts[position], layers)
            for position, entry in enumerate(step.inputs)
            if entry is not None and not _is_setting(step, position)
        )
        outputs = tuple(
            Value(layout.shape, layout.dtype.name, self.gradients.get((step, output)))
            if layout
            else Value((), "", None)
            for output, layout in enumerate(step.output_layouts[: step.differentiable_outputs])
        )
        name, line = step.origin[0], self._line(step.origin[1])
        if isinstance(step, Leaf):
            self._append(step, Vertex("parameter", self.names.get(id(step), name), (), outputs, (), line))
        else:
            self._append(step, Vertex("op", name, inputs, outputs, layers, line))


def read_history(tensor: Tensor) -> Graph:
    """The graph that led to a tensor, with the gradients of its sum wherever they can still be had."""
    edge = tracked_edge("show_graph", "tensor", tensor)
    nodes = ancestors([edge[0]])
    computed = _computed_gradients(tensor, edge)
    builder = _Builder(
        _variable_names() | _parameter_names(nodes), _kept_gradients(nodes) if computed is None else computed
    )
    for each in nodes:
        builder.add(each)
    return Graph(tuple(builder.vertices), has_all_gradients=computed is not None)
