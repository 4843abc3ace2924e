"""`apply`: every op passes through here, to be planned, run, recorded and observed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.backend.library import ffi
from inbook.core.array import Array, number_array, traced_array
from inbook.core.dtypes import int64
from inbook.core.errors import explained, not_a_tensor
from inbook.core.layout import Layout
from inbook.core.node import OpNode, Recipe
from inbook.core.op import Op
from inbook.core.plan import Plan, build_plan
from inbook.core.source import Cut, Origin, calling_source, cut_origin
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, wrap
from inbook.core.traced import Traced

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_PLANS_PER_OP = 2048


class _Absent:
    layout = None
    pointer = ffi.NULL


_ABSENT: Any = _Absent()


def apply(
    op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...] = (), into: Array | None = None
) -> Tensor:
    """Run an op, and return its first result."""
    return apply_all(op, inputs, attributes, into)[0]


def apply_all(
    op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...] = (), into: Array | None = None
) -> list[Tensor]:
    """Run an op on tensors, Python numbers and Nones. `into` is for inbook.ops.in_place alone."""
    state = current.state
    key: list[Any] = [attributes]
    arrays: list[Any] = []
    pointers = []
    needs_gradient, cut = False, None
    for operand in inputs:
        if isinstance(operand, TensorBase):
            array = operand._array
            if operand._base is not None and operand._base._edge is not operand._base_edge:
                operand._follow_base()
            if operand._edge is not None:
                needs_gradient = True
            elif type(operand._origin) is Cut:
                cut = operand._origin
        elif operand is None:
            array = _ABSENT
        elif type(operand) is float:
            array = number_array(operand)
        elif type(operand) is Traced:
            array = traced_array(operand)
        else:
            array = number_array(_as_number(op, len(arrays), operand))
        layout, pointer = array.layout, array.pointer  # in one step: another thread may reveal() the array
        key.append(layout)
        arrays.append(array)
        pointers.append(pointer)

    origin = (op.name, state.source or calling_source())
    plan = op.plans.get(tuple(key)) or _new_plan(op, inputs, key)
    node = (
        _new_node(plan, inputs) if needs_gradient and state.grad_enabled and plan.is_differentiable else None
    )
    if node is None:
        if needs_gradient and into is None:
            origin = cut_origin(origin, "integer" if state.grad_enabled else "no_grad", origin[1])
        elif cut is not None:
            origin = cut_origin(origin, cut.reason, cut.source)
    values = arrays if into is None else _prepare_write(plan, node, inputs, arrays, into, origin)
    for position in plan.written:
        _mark_written(arrays[position], origin)
    try:
        outputs = plan.run(state, arrays, pointers, into)
    except (RuntimeError, MemoryError) as error:
        raise _with_operands(error, op, inputs) from None

    results = []
    for output in outputs:
        results.append(wrap(output, origin))
    if node is not None:
        node.start(origin, state.scope)
        values += outputs
        for place in node.recipe.kept:
            if (array := values[place]) is not _ABSENT:
                node.saved.append((place, array, array.storage.version))
        results[0]._edge = (node, 0)
    if op.is_view and (node is not None or not needs_gradient):
        base = inputs[0] if inputs[0]._base is None else inputs[0]._base
        results[0]._base, results[0]._base_edge = base, base._edge
    if state.observer is not None:
        state.observer(op, inputs, attributes, results)
    elif state.listener is not None:
        # With no observer, a listener is told only what the history leaves out.
        if node is not None:
            for position in node.recipe.untracked:
                tape, operand = state.listener.tape, inputs[position]
                # What has just been written over can only be had by making it again.
                tape.data[node.sequence, position] = operand if into is None else tape.refer(operand)
        elif outputs and outputs[0].layout.dtype is not int64:  # counters and indices hold no NaN
            state.listener.tape.note(op, inputs, attributes, results)
    return results


def _as_number(op: Op, position: int, operand: object) -> Any:
    if type(operand) in (float, int, bool):
        return operand
    for kinds, plain in (((bool, np.bool_), bool), ((int, np.integer), int), ((float, np.floating), float)):
        if isinstance(operand, kinds):
            return plain(operand)
    wanted = "a Tensor or a number" if "#" in op.declared(position) else "a Tensor"
    raise not_a_tensor(op.name, op.input_name(position), operand, wanted)


def _with_operands(error: Exception, op: Op, inputs: Sequence[Any]) -> Exception:
    return explained(error, **{op.input_name(position): operand for position, operand in enumerate(inputs)})


def _new_plan(op: Op, inputs: Sequence[Any], key: list[Any]) -> Plan:
    attributes, *layouts = key
    for position, layout in enumerate(layouts):
        mark = "?" if layout is None else "#" if layout.is_number else ""
        if mark not in op.declared(position):
            raise not_a_tensor(op.name, op.input_name(position), inputs[position])
    try:
        plan = build_plan(op, layouts, attributes)
    except (RuntimeError, ValueError, IndexError, TypeError, OverflowError) as error:
        error.args = (f"{op.name}: {error}",)
        raise _with_operands(error, op, inputs) from None
    if len(op.plans) >= MOST_PLANS_PER_OP:
        op.plans.clear()
    op.plans[tuple(key)] = plan
    return plan


def history_entries(inputs: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """A node's `inputs` and `tracked`."""
    entries: list[Any] = []
    tracked = []
    for operand in inputs:
        if not isinstance(operand, TensorBase):
            entries.append(operand)
        elif operand._edge is None:
            entries.append(operand._origin)
        else:
            tracked.append(len(entries))
            entries.append(operand._edge)
    return entries, tuple(tracked)


def _new_node(plan: Plan, inputs: Sequence[Any]) -> OpNode:
    entries, tracked = history_entries(inputs)
    recipe = plan.recipes.get(tracked) or plan.recipes.setdefault(tracked, Recipe(plan, tracked))
    return OpNode(plan, recipe, entries, tracked)


def _mark_written(array: Array, origin: Origin) -> None:
    """Every write to existing memory is announced here, before it happens."""
    storage = array.storage
    if storage.is_read_only:
        raise RuntimeError(
            f"{origin[0]}: this tensor shares a read-only NumPy array; write to a clone() of it"
        )
    if before_write := current.state.before_write:
        before_write(array)
    storage.version += 1
    storage.last_write = (storage.original or storage).last_change = origin


def misfit(result: Layout, target: Layout) -> str | None:
    """Why a result can't be written in place, if it can't."""
    if result.shape != target.shape:
        return f"a result of shape {result.shape} can't be written into shape {target.shape}"
    if result.dtype.category > target.dtype.category:
        return f"a {result.dtype.name} result can't be written into {target.dtype.name}"
    if result.on_gpu and not target.on_gpu:
        return "a result on the GPU can't be written into a tensor on the CPU; move one with .to()"
    return None


def _prepare_write(
    plan: Plan, node: OpNode | None, inputs: Sequence[Any], arrays: list[Any], into: Array, origin: Origin
) -> list[Any]:
    """Announce the write, and return the inputs as backward must have them."""
    if fault := misfit(plan.results[0], into.layout):
        raise _with_operands(RuntimeError(f"{plan.op.name}: {fault}"), plan.op, inputs)
    values = arrays.copy()
    for place in node.recipe.kept if node else ():
        if place < len(arrays) and arrays[place] is not _ABSENT and arrays[place].storage is into.storage:
            values[place] = arrays[place].converted(arrays[place].layout.like())
    _mark_written(into, origin)
    return values
