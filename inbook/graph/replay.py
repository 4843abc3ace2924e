"""Finds the values in a history. Backward saves only some, so the rest are computed again from the leaves."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from inbook.autograd.grad_mode import no_grad
from inbook.backend import gpu
from inbook.core.apply import apply_all
from inbook.core.node import Leaf, Node, OpNode
from inbook.core.plan import Plan
from inbook.core.tensor_base import wrap
from inbook.graph.builder import GraphBuilder
from inbook.graph.clock import when_done
from inbook.graph.names import key_of, untracked_key
from inbook.graph.statistics import Statistics, measure
from inbook.ops.copying import clone

if TYPE_CHECKING:
    from inbook._tensor import Tensor

CHANGED = "A weight or an input has changed since the forward pass, so the values in between are unknown."
RUINED = "A weight now holds NaN or infinity, so the values of the forward pass can't be worked out again."


def _key(node: Node, position: int) -> Any:
    entry, layout = node.inputs[position], node.input_layouts[position]
    return entry if position in node.tracked else untracked_key(entry, layout)


def _saved_tensors(nodes: list[Node], is_intact: bool) -> dict[object, Tensor]:
    """What backward is keeping, and nothing has written over. A checkpoint computes its own afresh."""
    return {
        _key(node, place) if place < len(node.inputs) else (node, place - len(node.inputs)): wrap(
            array, node.origin
        )
        for node in nodes
        if isinstance(node, OpNode) and (is_intact or isinstance(node.saved, list))
        for place, array, version in node.saved
        if not array.layout.is_number and array.storage.version == version
    }


def _run_again(node: Node, known: dict[object, Tensor]) -> Tensor | None:
    # A user's Function may have side effects, and a write through a view has no kernel.
    if not isinstance(node, OpNode) or type(node.plan) is Plan:
        return None
    plan, operands = node.plan, list(node.inputs)
    for position, layout in enumerate(plan.inputs):
        if layout is None or layout.is_number:
            continue
        tensor = known.get(_key(node, position))
        if position in plan.written and "?" in plan.op.declared(position):
            operands[position] = None  # running statistics, which the result doesn't depend on
        elif (
            tensor is None
            or (tensor.shape, tensor.dtype) != (layout.shape, layout.dtype)
            or (plan.op.is_view and tensor._array.layout.reported is not layout.reported)
        ):
            return None
        else:
            operands[position] = clone(tensor) if position in plan.written else tensor
    try:
        result = apply_all(plan.op, operands, plan.attributes)[0]
        gpu.machine.wait()
        return result
    except RuntimeError:  # an index that has changed since
        return None


def _is_finite(figures: Statistics | None) -> bool:
    return figures is None or not (figures.nans or figures.infinities)


def _forget_unproven(
    builder: GraphBuilder, replayed: set[Node], held: dict[object, Tensor], can_compare: bool
) -> None:
    """Keep a replayed value only if the replay went on from it to a tensor that is still held, and agrees."""
    proven: set[Node] = set()
    for node in reversed(builder.places):
        if node not in replayed:
            continue
        value = builder.value((node, 0))
        actual = measure(held[node, 0]) if (node, 0) in held else None
        if can_compare and (repr(actual) == repr(value.data) if actual else node in proven):
            proven.update(node.inputs[position][0] for position in node.tracked)
        else:
            value.data = actual


@no_grad()
def fill_values(builder: GraphBuilder, result: Tensor, is_intact: bool) -> list[str]:
    """Give each value its statistics and each op its time, as far as they can be had. Returns any notes.

    `is_intact` says that backward could still run, so nothing that it saved has changed.
    """
    nodes = list(builder.places)
    saved = _saved_tensors(nodes, is_intact)
    known = {key: named.tensor for key, named in builder.names.items()} | saved
    uses = Counter(node.inputs[position] for node in nodes for position in node.tracked)
    held, replayed, again = known | {key_of(result): result}, set[Node](), None
    for node in nodes:
        start = when_done()
        again = node.variable if isinstance(node, Leaf) else _run_again(node, known)
        vertex = builder.vertices[builder.places[node]]
        if again is not None:
            known[node, 0] = again
        if again is not None and not isinstance(node, Leaf):
            vertex.forward_seconds = when_done() - start
            replayed.add(node)
        for output, value in enumerate(vertex.outputs):
            if (node, output) in known:
                value.data = measure(known[node, output])
        for position in node.tracked:
            uses[edge := node.inputs[position]] -= 1
            if not uses[edge]:
                known.pop(edge, None)
    for key, edge in builder.untracked.items():
        if key in saved:
            builder.vertices[edge.vertex].outputs[0].data = measure(saved[key])

    # Kernels give the same bits each time, so the same result shows that the leaves are as they were.
    # One NaN is like another, though, and a step after a NaN loss spreads them to the weights.
    root, actual = builder.value(key_of(result)), measure(result)  # type: ignore[arg-type]
    has_changed = again is not None and repr(root.data) != repr(actual)
    leaves = (builder.value((node, 0)).data for node in nodes if isinstance(node, Leaf))
    is_ruined = not (is_intact or _is_finite(actual) or all(map(_is_finite, leaves)))
    if has_changed or not is_intact:
        _forget_unproven(builder, replayed, held, can_compare=not is_ruined)
    root.data = actual
    return [CHANGED] if has_changed else [RUINED] if is_ruined else []
