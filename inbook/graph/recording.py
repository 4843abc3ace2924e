"""Records a model's run through the observer, which also sees the ops that leave no history."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from inbook.autograd.engine import ancestors
from inbook.autograd.grad_mode import enable_grad
from inbook.core.apply import history_entries
from inbook.core.errors import type_name
from inbook.core.layout import NUMBERS
from inbook.core.node import Leaf
from inbook.core.op import Op
from inbook.core.source import Cut
from inbook.core.state import current, observed_by
from inbook.core.tensor_base import TensorBase, edge_of
from inbook.graph.builder import GraphBuilder
from inbook.graph.clock import when_done
from inbook.graph.names import Named, key_of, member_names, model_names, outermost_modules, variable_names
from inbook.graph.side_pass import fill_gradients
from inbook.graph.statistics import measure
from inbook.graph.structure import Edge, Graph, Vertex
from inbook.graph.undoing import Journal, is_lazy, modules_of, ready_to_run, tensors_in, undone_afterwards
from inbook.ops.creation import ones_like
from inbook.ops.generator import Generator
from inbook.ops.sampling import randn

if TYPE_CHECKING:
    from inbook._tensor import Tensor

NO_LOSS = "The model gives no loss, so these are the gradients of a random mix of its outputs."


class Recorder:
    """Adds a vertex for each op. It keeps every tensor alive, so that no address is used twice."""

    def __init__(self, model: Any, journal: Journal, with_values: bool) -> None:
        self.journal, self.with_values = journal, with_values
        self.builder = GraphBuilder(variable_names() | member_names(modules_of(model)[:1]))
        self._named: dict[int, object] = {}
        self._alive: list[object] = []
        self._by_memory: dict[object, Edge] = {}
        self._clock = when_done()

    def __call__(self, op: Op, inputs: Sequence[Any], _: object, results: Sequence[Tensor]) -> None:
        seconds, builder = when_done() - self._clock, self.builder
        if not results:
            return
        self._learn_names()
        for operand in inputs:
            if isinstance(operand, TensorBase) and operand._edge is None:
                self._link_to_original(operand)
            elif isinstance(operand, TensorBase):
                self._add_unseen(operand)
        first = results[0]
        if first._edge is not None:
            builder.add_node(first._edge[0])
        else:
            layouts = [_layout(operand) for operand in inputs]
            entries, _ = history_entries(inputs)
            kept = [result._array.layout for result in results]
            builder.add_op(op, first._origin, current.state.scope, entries, layouts, kept)
        place = len(builder.vertices) - 1
        vertex = builder.vertices[place]
        vertex.forward_seconds = seconds
        if isinstance(first._origin, Cut) and first._origin.source is first._origin[1]:
            vertex.cut = first._origin.reason
        for output, result in enumerate(results[: len(vertex.outputs)]):
            self._register(result, Edge(place, output))
        if not op.is_view and all(getattr(operand, "_array", None) is not first._array for operand in inputs):
            self.journal.fresh.add(id(first._array.storage))
        for operand in tensors_in(inputs):
            self._describe_start(operand)
        self._clock = when_done()

    def _learn_names(self) -> None:
        """A function's modules come to light as they run, and so do a lazy layer's weights."""
        for module in outermost_modules([current.state.scope]):
            if id(module) not in self._named:
                self.builder.names |= member_names([module])
                if not any(map(is_lazy, (*module.parameters(), *module.buffers()))):
                    self._named[id(module)] = module

    def _register(self, tensor: Tensor, edge: Edge) -> None:
        self._alive += tensor._origin, tensor._array
        self._by_memory[_memory(tensor)] = edge
        if tensor._edge is None:
            self.builder.untracked[key_of(tensor)] = edge
        if self.with_values:
            self.builder.vertices[edge.vertex].outputs[edge.output].data = measure(tensor)

    def _describe_start(self, tensor: Tensor) -> None:
        """Measure a tensor that no op of the run made."""
        builder, edge = self.builder, tensor._edge
        start = Edge(builder.places[edge[0]], edge[1]) if edge else builder.untracked.get(key_of(tensor))
        if start and builder.vertices[start.vertex].outputs[start.output].data is None:
            self._register(tensor, start)

    def _add_unseen(self, tensor: TensorBase) -> None:
        """Leaves, a Function's step, and history from before the run never pass the observer."""
        assert tensor._edge is not None
        if tensor._edge[0] not in self.builder.places:
            for node in ancestors([tensor._edge[0]], known=self.builder.places):
                self.builder.add_node(node)
                if isinstance(node, Leaf) and (leaf := node.variable) is not None:
                    self.journal.note_gradient(leaf)

    def _link_to_original(self, tensor: TensorBase) -> None:
        """`detach` is no op, but it keeps the memory of a tensor that has a vertex."""
        origin, original = tensor._origin, self._by_memory.get(_memory(tensor))
        if key_of(tensor) in self.builder.untracked or original is None:
            return
        if origin[0] not in ("detach", "data") and not isinstance(origin, Cut):  # its maker only renamed it
            self._register(tensor, original)  # type: ignore[arg-type]
            return
        layout, scope = tensor._array.layout, current.state.scope
        earlier = next((each.layers for each in reversed(self.builder.vertices) if each.kind == "op"), ())
        place = self.builder.add_op(None, origin, scope, [], [], [layout])
        vertex = self.builder.vertices[place]
        vertex.inputs, vertex.outputs[0].bytes = (original,), 0
        # It is noticed only when used, perhaps by a layer that was called since.
        vertex.layers = tuple(layer for layer in vertex.layers if layer in earlier)
        vertex.cut = origin.reason if isinstance(origin, Cut) and origin.source == origin[1] else ""
        self._register(tensor, Edge(place, 0))  # type: ignore[arg-type]

    def edge_to(self, tensor: Tensor) -> Edge:
        if edge_of(tensor) is None:
            self._link_to_original(tensor)
        else:
            self._add_unseen(tensor)
        edge = self.builder.source_of(tensor._edge or tensor._origin, tensor._array.layout)
        self._describe_start(tensor)
        return edge


def _layout(operand: Any) -> Any:
    if isinstance(operand, TensorBase):
        return operand._array.layout
    return None if operand is None else NUMBERS[float]


def _memory(tensor: TensorBase) -> object:
    return tensor._array.address, tensor._array.layout


@contextmanager
def recording(caller: str, model: Any, inputs: Any, *, with_values: bool) -> Iterator[Recorder]:
    """Call the model inside this. It leaves no trace on the model, the inputs or the seeds."""
    if not callable(model):
        raise TypeError(f"{caller}: expected a model or a function to call, got {type_name(model)}")

    with undone_afterwards(model, inputs) as journal, enable_grad():
        recorder = Recorder(model, journal, with_values)
        with observed_by(recorder):
            yield recorder


def record_run(
    model: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    caller: str = "show_graph",
    with_values: bool = True,
) -> Graph:
    """The graph of `model(*args, **kwargs)`, with its gradients."""
    graph = record_if_any(model, args, kwargs, caller=caller, with_values=with_values)
    if isinstance(graph, str):
        raise TypeError(f"{caller}: the model returned no tensor, but a {graph}")
    return graph


def record_if_any(
    model: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    caller: str = "show_graph",
    with_values: bool = True,
) -> Graph | str:
    """If the model returns no tensor, this gives the name of the type that it returned instead."""
    model = ready_to_run(model)
    with recording(caller, model, (args, kwargs), with_values=with_values) as recorder:
        for name, value in (*(("input", each) for each in args), *kwargs.items()):
            for tensor in tensors_in(value):
                recorder.builder.names.setdefault(key_of(tensor), Named(name, tensor, "variable"))
        returned = model(*args, **kwargs)
        outputs = tensors_in(vars(returned) if dataclasses.is_dataclass(returned) else returned)
        if not outputs:
            return type_name(returned)
        results = [recorder.edge_to(output) for output in outputs]
        with observed_by(None):
            tracked = [output for output in outputs if output._edge is not None]
            losses = [output for output in tracked if output.ndim == 0]
            roots = [(loss, ones_like(loss)) for loss in losses] or [(x, _random_pull(x)) for x in tracked]
            lack = fill_gradients(recorder.builder, [(x._edge, pull) for x, pull in roots if x._edge], caller)
    notes = lack + [NO_LOSS] * bool(tracked and not losses)
    models = model_names(recorder.builder.outermost_calls())
    return _leading_to_results(Graph(recorder.builder.vertices, results, not lack, notes, models))


def _random_pull(output: Tensor) -> Tensor:
    # A plain sum won't do: that of a softmax or of a normalised layer has no gradient.
    noise = randn(output.shape, dtype=output.dtype, device="cpu", generator=Generator().manual_seed(0))
    return (noise / max(output.numel(), 1)).to(output.device)


def _leading_to_results(graph: Graph) -> Graph:
    """Leaves out what the results don't depend on, such as batch norm's count of batches."""
    needed = {edge.vertex for edge in graph.results}
    for place in reversed(range(len(graph.vertices))):
        if place in needed:
            needed.update(edge.vertex for edge in graph.vertices[place].inputs)
    places = {old: new for new, old in enumerate(sorted(needed))}
    vertices: list[Vertex] = [graph.vertices[old] for old in places]
    for vertex in vertices:
        vertex.inputs = tuple(Edge(places[edge.vertex], edge.output) for edge in vertex.inputs)
        for value in vertex.outputs:
            value.arrivals = value.arrivals and [each._replace(op=places[each.op]) for each in value.arrivals]
    results = [Edge(places[edge.vertex], edge.output) for edge in graph.results]
    return dataclasses.replace(graph, vertices=vertices, results=results)
