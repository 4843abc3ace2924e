"""The backward pass: one loop over the nodes, from the newest to the oldest."""

from __future__ import annotations

import heapq
import os
import threading
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.autograd import anomaly_mode
from inbook.autograd.function import FunctionNode
from inbook.autograd.saved import check_unchanged, check_unspent
from inbook.core.autocast import NO_AUTOCAST
from inbook.core.errors import not_a_tensor
from inbook.core.layout import Layout
from inbook.core.node import Edge, Leaf, Node, OpNode
from inbook.core.op import Patch
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, wrap
from inbook.ops.copying import clone, convert, filled, moved

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# Called with the whole gradient of an output, and whether nothing else refers to its memory.
Receiver: TypeAlias = Callable[[Edge, "Tensor", bool], None]


LARGE = 1 << 16  # elements; above this, sparing a buffer is worth the checks of a write in place

# Threads may run backward into the same parameters. The child of a fork gets a lock that nobody holds.
_accumulating = [threading.RLock()]
os.register_at_fork(after_in_child=lambda: _accumulating.__setitem__(0, threading.RLock()))


class BackwardPass:
    """Sends gradients back through a history, handing each finished one to `receive`.

    With `targets`, it goes only where one of those can be reached, and no further.
    """

    def __init__(
        self,
        receive: Receiver,
        *,
        targets: Collection[Edge] | None = None,
        retain_graph: bool = False,
        create_graph: bool = False,
        run_hooks: bool = True,
    ) -> None:
        self.receive, self.targets = receive, targets
        self.retain_graph, self.create_graph, self.run_hooks = retain_graph, create_graph, run_hooks
        self.totals: dict[Edge, tuple[Tensor, bool]] = {}  # the sum so far, and whether it is ours alone
        self.queue: list[tuple[int, Node]] = []
        self.queued: set[Node] = set()

    def run(self, roots: Sequence[tuple[Edge, Tensor]]) -> None:
        useful = None if self.targets is None else _leading_to(self.targets, (edge[0] for edge, _ in roots))
        state = current.state
        outer = state.grad_enabled, state.autocast, state.source, state.scope
        try:
            # A gradient takes its precision from the forward pass, whose casts are in the history.
            state.grad_enabled, state.autocast = self.create_graph, NO_AUTOCAST
            for edge, gradient in roots:
                self._send(edge, gradient, edge[0].output_layouts[edge[1]], False)
            while self.queue:
                node = heapq.heappop(self.queue)[1]
                state.source, state.scope = node.origin[1], node.scope
                gradients = [self._collect((node, 0))]
                for output in range(1, node.differentiable_outputs):
                    gradients.append(self._collect((node, output)))
                wanted = (
                    node.tracked
                    if useful is None
                    else [p for p in node.tracked if node.inputs[p][0] in useful]
                )
                if wanted:
                    self._step(node, gradients, wanted)
                del gradients  # before the next node's hooks and copies allocate
        finally:
            state.grad_enabled, state.autocast, state.source, state.scope = outer
            state.cast_weights.clear()  # so that the next pass shares no history with this one

    def _collect(self, edge: Edge) -> Tensor | None:
        if edge not in self.totals:
            return None
        gradient, is_ours = self.totals.pop(edge)
        node, output = edge
        if node.hooks and self.run_hooks:
            for hook in list(node.hooks.get(output, {}).values()):
                gradient, is_ours = _after_hook(hook, gradient), False
        self.receive(edge, gradient, is_ours)
        return gradient

    def _step(self, node: Node, gradients: list[Any], wanted: Sequence[int]) -> None:
        check_unspent(node)
        incoming: object  # None if a result may share memory with anything
        if isinstance(node, FunctionNode):
            results, incoming = node.input_gradients(gradients), node if node.gives_new_memory else None
        else:
            assert isinstance(node, OpNode)
            incoming = gradients[0]._array.storage
            if self.create_graph and node.plan.op.decomposition:
                results, incoming = _through_decomposition(node, gradients[0], wanted), None
            else:
                results = self._by_rules(node, gradients[0], wanted)
        if anomaly_mode.is_on:
            anomaly_mode.check_gradients(node, results, wanted)
        if not self.retain_graph:
            node.release()
        for position in wanted:
            result = results[position]
            if type(result) is Patch:
                self._send_patch(node.inputs[position], result, node.input_layouts[position])
            elif result is not None:
                # A rule's result is new, unless it passes the incoming gradient on, or a view of it.
                is_ours = incoming is not None and result._array.storage is not incoming
                self._send(node.inputs[position], result, node.input_layouts[position], is_ours)

    def _by_rules(self, node: OpNode, gradient: Tensor, wanted: Sequence[int]) -> Any:
        recipe, joint = node.recipe, node.plan.op.joint_gradient
        values = _saved_values(node, recipe.for_rules, self.create_graph)
        values[-1] = gradient
        if joint:
            return joint(*recipe.joint(values))
        results = {}
        for position in wanted:
            rule, arguments = recipe.rules[position]
            results[position] = rule(*arguments(values))
        return results

    def _send(self, edge: Edge, gradient: Tensor, layout: Layout, is_ours: bool) -> None:
        if gradient._array.layout is not layout:
            given, gradient = gradient, fitted(gradient, layout)
            is_ours = is_ours or gradient._array.storage is not given._array.storage
        if edge in self.totals:
            total, may_write = self.totals[edge]
            in_place = (
                may_write
                and not self.create_graph
                and layout.numel > LARGE
                and total._array.layout is layout
                and layout.is_dense
            )
            gradient, is_ours = total.add_(gradient) if in_place else total + gradient, True
        self._keep(edge, gradient, is_ours)

    def _send_patch(self, edge: Edge, patch: Patch, layout: Layout) -> None:
        total, is_ours = self.totals.get(edge) or (filled(layout.reported.like(), 0), True)
        if not is_ours or total._array.layout.repeats_elements or (self.create_graph and edge in self.totals):
            total = clone(total)
        patch.add_to(total)
        self._keep(edge, total, True)

    def _keep(self, edge: Edge, gradient: Tensor, is_ours: bool) -> None:
        self.totals[edge] = gradient, is_ours
        node = edge[0]
        if node not in self.queued:
            self.queued.add(node)
            heapq.heappush(self.queue, (-node.sequence, node))


def ancestors(roots: Iterable[Node], oldest: int = 0, known: Container[Node] = ()) -> list[Node]:
    """The nodes of a history, oldest first, back as far as those that are `known`."""
    found = set(roots)
    waiting = list(found)
    while waiting:
        node = waiting.pop()
        for position in node.tracked:
            parent = node.inputs[position][0]
            if parent not in found and parent.sequence >= oldest and parent not in known:
                found.add(parent)
                waiting.append(parent)
    return sorted(found, key=lambda node: node.sequence)


def _leading_to(targets: Collection[Edge], roots: Iterable[Node]) -> set[Node]:
    useful = {node for node, _ in targets}
    for node in ancestors(roots, oldest=min(node.sequence for node in useful)):
        if any(node.inputs[position][0] in useful for position in node.tracked):
            useful.add(node)
    return useful


def fitted(gradient: Tensor, layout: Layout) -> Tensor:
    """A gradient summed back over whatever was broadcast, in its tensor's dtype and on its device."""
    shape = gradient._array.layout.shape
    if shape != layout.shape:
        added = len(shape) - layout.ndim
        stretched = [d + added for d, size in enumerate(layout.shape) if size != shape[d + added]]
        gradient = gradient.sum((*range(added), *stretched))
        if stretched:
            gradient = gradient.view(layout.shape)
    gradient = moved(gradient, layout.on_gpu)
    have = gradient._array.layout
    # Once into a convolution's memory order here, or else once in each of its rules.
    if have.dtype is not layout.dtype or (layout.hidden and not have.serves_as(layout)):
        return convert(gradient, layout if layout.hidden else have.like(layout.dtype))
    return gradient


def _saved_values(node: OpNode, places: Collection[int], with_history: bool) -> list[Any]:
    values, count = node.recipe.values.copy(), len(node.inputs)
    for place, array, version in node.saved:
        if place not in places:
            continue
        if array.layout.is_number:
            traced = array.storage.owner
            values[place] = array.pointer[0] if traced is None else traced
            continue
        if array.storage.version != version:
            check_unchanged(node, array, version)
        edge = None
        if with_history:
            edge = node.inputs[place] if place in node.tracked else (node, 0) if place == count else None
        values[place] = wrap(array, node.origin, edge)
    return values


def _through_decomposition(node: OpNode, gradient: Tensor, wanted: Sequence[int]) -> dict[int, Tensor | None]:
    """Differentiate a fused op's plain form, which leaves a history for the second derivative."""
    values = _saved_values(node, node.recipe.for_decomposition, with_history=True)
    for position in wanted:
        # A fresh node for each, since two inputs may be one tensor, or one may depend on another.
        values[position] = values[position].view(values[position].shape)
    decomposition = node.plan.op.decomposition
    assert decomposition is not None
    root = decomposition(*node.recipe.decomposition(values))._edge
    found = gradients_at(
        [(root, gradient)], [values[p]._edge for p in wanted], retain_graph=True, create_graph=True
    )
    return dict(zip(wanted, found, strict=True))


def gradients_at(
    roots: Sequence[tuple[Edge, Tensor]], targets: Sequence[Edge], retain_graph: bool, create_graph: bool
) -> list[Tensor | None]:
    found: dict[Edge, Tensor | None] = dict.fromkeys(targets)

    def receive(edge: Edge, gradient: Tensor, _: bool) -> None:
        if edge in found:
            found[edge] = gradient

    BackwardPass(receive, targets=found, retain_graph=retain_graph, create_graph=create_graph).run(roots)
    return [found[edge] for edge in targets]


def _after_hook(hook: Callable[..., Any], gradient: Tensor) -> Tensor:
    state = current.state
    source, state.source = state.source, None  # the hook's ops belong to its own lines
    try:
        replacement = hook(gradient)
    finally:
        state.source = source
    if replacement is None:
        return gradient
    if not isinstance(replacement, TensorBase):
        raise not_a_tensor("register_hook", "a hook's result", replacement, "a Tensor or None")
    was, now = gradient._array.layout, replacement._array.layout
    if (was.shape, was.dtype) != (now.shape, now.dtype):
        raise RuntimeError(
            f"a hook changed a gradient from {was.shape} {was.dtype.name} to {now.shape} {now.dtype.name}"
        )
    if was.on_gpu is not now.on_gpu:
        raise RuntimeError(f"a hook moved a gradient off {gradient.device}, where it must stay")
    return replacement  # type: ignore[return-value]


def accumulate(edge: Edge, gradient: Tensor, is_ours: bool) -> None:
    """Add a gradient to the `.grad` of a leaf, or of a tensor that asked to retain it."""
    node, output = edge
    if type(node) is Leaf:
        tensor = node.variable
    elif node.retained and output in node.retained:
        tensor, is_ours = node.retained[output](), False
    else:
        return
    if tensor is not None and tensor._edge is not None:
        add_to_grad(tensor, gradient, is_ours)


def add_to_grad(tensor: Tensor, gradient: Tensor, is_ours: bool) -> None:
    with _accumulating[0]:
        _add_to_grad(tensor, gradient, is_ours)


def _add_to_grad(tensor: Tensor, gradient: Tensor, is_ours: bool) -> None:
    layout, have, recording = tensor._array.layout, gradient._array.layout, current.state.grad_enabled
    if have.shape != layout.shape:
        raise RuntimeError(
            f"a tensor's .data went from shape {have.shape} to {layout.shape} since its forward pass"
        )
    if have.on_gpu is not layout.on_gpu:  # its model has moved since
        gradient = moved(gradient, layout.on_gpu)
    if tensor._grad is None:
        is_ready = is_ours and not recording and have is layout and layout.is_dense
        tensor._grad = (
            wrap(gradient._array, gradient._origin) if is_ready else convert(gradient, layout.like())
        )
    elif recording:
        tensor._grad = tensor._grad + gradient
    else:
        tensor._grad.add_(gradient)
