"""Keeps a replay's results differentiable.

The recorded call's nodes are kept as a pattern. Filled in with what a replay saved, they are a real history
again. A single result gets one node instead, whose backward fills the pattern in once, under a recorder.
Several results get the real history, since one may need its gradient by way of another, or a pass of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.autograd.engine import BackwardPass, ancestors
from inbook.autograd.function import FunctionNode
from inbook.autograd.saved import check_unchanged
from inbook.compiler.executable import Executable
from inbook.compiler.gpu_graphs import executable_for
from inbook.compiler.outputs import Outputs, Unreplayable
from inbook.compiler.passes import optimised
from inbook.compiler.program import Program
from inbook.compiler.recorder import Recorder
from inbook.core.array import Array, Storage, number_array, traced_array
from inbook.core.node import Edge, Leaf, Node, OpNode, Recipe
from inbook.core.plan import Plan
from inbook.core.source import Origin
from inbook.core.state import State, current
from inbook.core.tensor_base import edge_of, wrap
from inbook.core.traced import Formulas, Traced, plain
from inbook.ops.copying import CONVERT, clone

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_BACKWARDS = 8


def is_from_outside(node: Node, start: int) -> bool:
    return node.sequence < start or type(node) is Leaf


def spent_among(roots: Sequence[Node], start: int) -> set[Node]:
    """The nodes since `start` from which backward would meet something freed or written over."""
    spent: set[Node] = set()
    for node in ancestors(roots, start):
        saved = node.saved if isinstance(node, OpNode) and type(node.saved) is list else ()
        is_stale = any(array.storage.version != version for _, array, version in saved)
        if node.is_spent or is_stale or any(node.inputs[place][0] in spent for place in node.tracked):
            spent.add(node)
    return spent


class ReplayedNode(FunctionNode):
    printed = "CompiledFunctionBackward"
    gives_new_memory = True

    def __init__(self, origin: Origin, inputs: Sequence[Tensor], layouts: Sequence[Any]) -> None:
        self.inputs, self.tracked = [edge_of(tensor) for tensor in inputs], range(len(inputs))
        self.input_layouts, self.output_layouts = [tensor._array.layout for tensor in inputs], layouts
        self.differentiable_outputs, self.saved = len(layouts), []
        self.start(origin, current.state.scope)
        self.history: History | None = None
        self.floats: list[Any] = []

    def input_gradients(self, gradients: list[Any]) -> Any:
        assert self.history is not None
        saved: list[Any] = self.saved
        for array, version, _ in saved:
            check_unchanged(self, array, version)
        return self.history.backward(self, [each[0] for each in saved], gradients)


class _Inner(NamedTuple):
    node: int  # the inputs' come first
    output: int


class _Backward(NamedTuple):
    formulas: Formulas
    executable: Executable
    outputs: Outputs
    results: list[int | None]


class History:
    """`edges` tells which of the given tensors each edge from outside belongs to."""

    def __init__(
        self, results: Sequence[Tensor], outputs: Outputs, edges: dict[Edge, int], start: int
    ) -> None:
        ends: list[Any] = [tensor._edge for tensor in results]
        nodes = [x for x in ancestors([edge[0] for edge in ends], start) if not is_from_outside(x, start)]
        entering = dict.fromkeys([*ends, *(node.inputs[place] for node in nodes for place in node.tracked)])
        outer = [edge for edge in entering if edge in edges]
        if any(edge[0].sequence < start and edge not in edges for edge in entering):
            raise Unreplayable("returns a history that leads to a tensor which came by no variable")
        self.given = [edges[edge] for edge in outer]
        self.layouts = [tensor._array.layout for tensor in results]
        self.arrays: dict[int, int] = {}  # their numbers among the outputs', and among what the node saves
        self.floats: dict[int, int] = {}
        self._places: dict[Any, Any] = {edge: _Inner(place, 0) for place, edge in enumerate(outer)}
        self._places |= {(node, 0): _Inner(place, 0) for place, node in enumerate(nodes, len(outer))}
        self._nodes = [self._pattern(node, outputs) for node in nodes]
        self._ends = [self._places.get(edge, edge) for edge in ends]
        self._backwards: dict[object, _Backward] = {}
        self._refusals: list[str] = []  # a few rules look at values, as cumprod's does for zeros
        del self._places
        outputs.needed.update(self.given)

    def _pattern(self, node: Node, outputs: Outputs) -> OpNode:
        if not isinstance(node, OpNode) or type(node.saved) is not list or node.hooks or node.retained:
            raise Unreplayable(
                "returns a history with a Function, a checkpoint or a hook in it; compile the whole step"
            )
        inputs = [
            self._places.get(x, x) if at in node.tracked else plain(x) for at, x in enumerate(node.inputs)
        ]
        pattern = OpNode(node.plan, node.recipe, inputs, node.tracked)  # type: ignore[arg-type]
        pattern.origin, pattern.scope, pattern.printed = node.origin, node.scope, node.printed
        for place, array, _ in node.saved:
            saved: Any = array
            if not array.layout.is_number:
                saved = self.arrays.setdefault(outputs.array_number(array), len(self.arrays))
            elif type(traced := array.storage.owner) is Traced:
                saved = -1 - self.floats.setdefault(traced.index, len(self.floats))
            pattern.saved.append((place, saved, 0))
        return pattern

    def new_edges(self, origin: Origin, given: Sequence[Any], arrays: Sequence[Array], floats: Any) -> Any:
        """One for each result of a replay."""
        inputs, floats = [given[number] for number in self.given], [floats[index] for index in self.floats]
        if len(self._ends) > 1:
            return self._filled_in([*map(edge_of, inputs)], [arrays[x] for x in self.arrays], floats)
        node = ReplayedNode(origin, inputs, self.layouts)
        node.history, node.floats = self, floats
        node.saved = [(arrays[number], arrays[number].storage.version, None) for number in self.arrays]
        return [(node, 0)]

    def _filled_in(
        self, entries: Sequence[Any], arrays: Sequence[Array], floats: Sequence[Any]
    ) -> list[Edge]:
        """The results' edges, from those of the inputs."""
        edges = list(entries)
        numbers = [traced_array(x) if type(x) is Traced else number_array(float(x)) for x in floats]
        values = [*arrays, *reversed(numbers)]
        for pattern in self._nodes:
            inputs = [edges[x.node] if type(x) is _Inner else x for x in pattern.inputs]
            node = OpNode(pattern.plan, pattern.recipe, inputs, pattern.tracked)  # type: ignore[arg-type]
            node.start(pattern.origin, pattern.scope)
            node.printed = pattern.printed
            for place, saved, _ in pattern.saved:
                array = values[saved] if isinstance(saved, int) else saved
                node.saved.append((place, array, array.storage.version))
            edges.append((node, 0))
        return [edges[end.node] if type(end) is _Inner else end for end in self._ends]

    def _run_eagerly(
        self, whole: ReplayedNode, arrays: Any, floats: Any, gradients: Sequence[Any]
    ) -> list[Any]:
        found: dict[Edge, Any] = {}
        # A fresh node for each input, since one input may depend on another.
        for edge, layout in zip(whole.inputs, whole.input_layouts, strict=True):
            plan = Plan(CONVERT, (layout,), (layout,), [layout])
            node = OpNode(plan, Recipe(plan, (0,)), [edge], (0,))
            node.start(whole.origin, whole.scope)
            found[node, 0] = None
        ends, is_recorded = self._filled_in(list(found), arrays, floats), current.state.grad_enabled

        def receive(edge: Edge, gradient: Tensor, is_ours: bool) -> None:
            if edge in found:
                found[edge] = gradient if is_ours else clone(gradient)

        roots = [
            (end, gradient) for end, gradient in zip(ends, gradients, strict=True) if gradient is not None
        ]
        BackwardPass(receive, targets=found, retain_graph=True, create_graph=is_recorded).run(roots)
        return list(found.values())

    def backward(self, whole: ReplayedNode, arrays: list[Array], gradients: list[Any]) -> list[Any]:
        state = current.state
        is_heard = state.observer or (state.tracer and state.tracer.is_recording)
        if state.grad_enabled or is_heard or self._refusals:
            return self._run_eagerly(whole, arrays, whole.floats, gradients)
        given = [*arrays, *(gradient._array for gradient in gradients if gradient is not None)]
        key = (*[array.layout for array in given], *[gradient is None for gradient in gradients])
        # Taken out while it runs, so that another thread records its own.
        backward = self._backwards.pop(key, None)
        floats = backward and backward.formulas.evaluate(whole.floats)
        if backward is None or floats is None:
            backward, results = self._record(state, whole, given, gradients)
        else:
            results = self._replay(state, backward, given, floats, whole.origin)
        if len(self._backwards) >= MOST_BACKWARDS:
            self._backwards.clear()
        self._backwards[key] = backward
        return results

    def _record(
        self, state: State, whole: ReplayedNode, given: list[Array], gradients: list[Any]
    ) -> tuple[_Backward, list[Any]]:
        formulas = Formulas()
        recorder = Recorder(formulas, self._refusals.append)
        # Arrays of their own, since these may be the same one now, and differ at the next call.
        apart = [Array(array.layout, array.pointer, Storage(array.storage.owner)) for array in given]
        for array in apart:
            recorder.adopt(array)
        incoming = iter(apart[len(self.arrays) :])
        gradients = [each if each is None else wrap(next(incoming), whole.origin) for each in gradients]
        outer = state.tracer
        try:
            state.tracer = recorder
            floats = [formulas.take(value) for value in whole.floats]
            results = self._run_eagerly(whole, apart[: len(self.arrays)], floats, gradients)
        finally:
            state.tracer, formulas.is_open = outer, False
        outputs = Outputs(recorder, [], bool)
        numbers = [None if each is None else outputs.array_number(each._array) for each in results]
        outputs.forget_the_run()
        executable = executable_for(
            optimised(Program(recorder.instructions)), outputs.buffers, may_capture=False
        )
        return _Backward(formulas, executable, outputs, numbers), results

    def _replay(
        self, state: State, backward: _Backward, given: list[Array], floats: Any, origin: Origin
    ) -> Any:
        executable, memories = backward.executable, backward.outputs.allocate()
        for block, index in executable.given:
            executable.blocks[block] = given[index].pointer
        executable.run(state, memories, floats)
        arrays = backward.outputs.arrays(memories, ())
        return [None if number is None else wrap(arrays[number], origin) for number in backward.results]
