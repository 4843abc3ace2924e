"""An op made ready for particular layouts and attributes. Plans are built once, and cached."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.backend.library import CData, KernelPlan, allocate, lib, out_of_memory
from inbook.core.array import Array, Storage
from inbook.core.errors import BadIndexError
from inbook.core.layout import Layout
from inbook.core.op import Call, Kind, Op, View

if TYPE_CHECKING:
    from inbook.core.node import Recipe
    from inbook.core.state import State


class Plan:
    def __init__(self, op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], results: Sequence[Layout]):
        self.op, self.inputs, self.attributes, self.results = op, inputs, attributes, results
        self.is_differentiable = op.is_differentiable and results[0].dtype.is_floating_point
        self.written = [p for p, layout in enumerate(inputs) if layout and op.writes and op.writes(p)]
        self.recipes: dict[tuple[int, ...], Recipe] = {}

    @functools.cached_property
    def multiply_adds(self) -> int:
        count = self.op.multiply_adds
        return count(self.results[0], *self.inputs) if count else 0

    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        """Compute the results. With `into`, the only result is that array."""
        raise NotImplementedError


class ViewPlan(Plan):
    def __init__(self, op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], view: View):
        super().__init__(op, inputs, attributes, [view.layout])
        self.view = view

    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        layout, offset, steps = self.view
        for place, step in enumerate(steps, 1):
            offset += step * pointers[place][0]
        arrays[0].reveal()
        view = arrays[0].view(layout, offset if layout.numel else 0)
        if state.tracer is not None:
            state.tracer.on_view(view, arrays[0])
        return [view]


class DirectPlan(Plan):
    """One kernel call, on the operands as they are."""

    def __init__(self, op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], call: Call):
        super().__init__(op, inputs, attributes, call.results or call.outputs)
        self.outputs = call.outputs
        has_work = not call.outputs or any(layout.numel for layout in call.outputs)
        self.kernel = KernelPlan(call.kernel if has_work else "", call.layouts, call.attributes)

    @functools.cached_property
    def _over_first_input(self) -> KernelPlan | None:
        """An elementwise kernel can write along any strides, and so into a slice that it reads."""
        if self.op.kind is not Kind.ELEMENTWISE or self.inputs[0].dtype is not self.outputs[0].dtype:
            return None
        *read, _ = self.kernel.layouts
        return KernelPlan(self.kernel.name, [*read, read[0]], self.kernel.attributes)

    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        outputs, kernel = [], self.kernel
        if into is not None:
            if into.layout.serves_as(self.outputs[0]):
                outputs.append(into)
            elif into is arrays[0] and self._over_first_input:
                outputs, kernel = [into], self._over_first_input
        if outputs:
            pointers.append(outputs[0].pointer)
        else:
            for layout in self.outputs:
                memory = allocate(layout.nbytes)
                outputs.append(Array(layout, memory, Storage(memory)))
                pointers.append(memory)
        if state.tracer is None:
            status = kernel.function is not None and kernel.function(state.context, kernel.pointer, pointers)
        else:
            status = state.tracer.launch(kernel, arrays, outputs, self)
        if status:
            raise failure(self.op, status, state.context)
        if into is not None and outputs[0] is not into:
            into.assign(outputs[0])
            return [into]
        return outputs


def failure(op: Op, status: int, context: CData) -> Exception:
    if status == lib.IB_OUT_OF_MEMORY:
        return out_of_memory(context.fault_value)
    if status == lib.IB_ZERO_DIVISOR:
        return RuntimeError(f"{op.name}: ZeroDivisionError, since an integer divisor is zero")
    index, size = context.fault_value, context.fault_limit
    return BadIndexError(f"{op.name}: {op.bad_index.format(index=index, size=size, last=size - 1)}")


class StagedPlan(DirectPlan):
    """A kernel call with copies around it, to and from the dtypes and orders that the kernel needs."""

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Any],
        attributes: tuple[Any, ...],
        call: Call,
        staged: dict[int, Layout],
    ):
        super().__init__(op, inputs, attributes, call)
        self.staged = staged

    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        read = arrays.copy()
        for position, layout in self.staged.items():
            read[position] = copy = arrays[position].converted(layout)
            pointers[position] = copy.pointer
        outputs = super().run(state, read, pointers, into)
        for position in self.written:
            if position in self.staged:
                arrays[position].assign(read[position])
        if into is not None:
            return outputs
        return [
            output if output.layout is layout else output.converted(layout)
            for output, layout in zip(outputs, self.results, strict=True)
        ]


def build_plan(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...]) -> Plan:
    call = op.infer(inputs[0].reported if op.is_view else inputs[0], *inputs[1:], *attributes)
    if isinstance(call, View):
        return ViewPlan(op, inputs, attributes, call)
    staged = {
        position: wanted
        for position, (given, wanted) in enumerate(zip(inputs, call.inputs, strict=False))
        if given and wanted and not given.serves_as(wanted)
    }
    if staged or (call.results and list(call.results) != list(call.outputs)):
        return StagedPlan(op, inputs, attributes, call, staged)
    return DirectPlan(op, inputs, attributes, call)
