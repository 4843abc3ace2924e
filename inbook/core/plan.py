"""An op made ready for particular layouts and attributes. Plans are built once, and cached."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from inbook.backend import gpu
from inbook.backend.library import CData, KernelPlan, lib, out_of_memory
from inbook.core.array import Array, Storage, allocator
from inbook.core.devices import device_of
from inbook.core.errors import BadIndexError
from inbook.core.layout import Layout
from inbook.core.op import Call, Kind, Op, View
from inbook.core.source import calling_source, describe_source
from inbook.core.state import State, current

if TYPE_CHECKING:
    from inbook.core.node import Recipe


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

    def __init__(
        self, op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], call: Call, on_gpu: bool = False
    ):
        super().__init__(op, inputs, attributes, call.results or call.outputs)
        self.outputs, self.on_gpu, self._allocate = call.outputs, on_gpu, allocator(on_gpu)
        has_work = not call.outputs or any(layout.numel for layout in call.outputs)
        self.kernel = self._kernel(call.kernel if has_work else "", call.layouts, call.attributes)

    def _kernel(self, name: str, layouts: Sequence[Any], attributes: Sequence[int]) -> KernelPlan:
        if not self.on_gpu:
            return KernelPlan(name, layouts, attributes)
        on_host = [place for place, layout in enumerate(self.inputs) if layout and not layout.on_gpu]
        accuse = functools.partial(accuser, self.op)
        return gpu.GpuKernel(gpu.machine.runtime(), name, layouts, attributes, on_host, accuse)

    @functools.cached_property
    def _over_first_input(self) -> KernelPlan | None:
        """An elementwise kernel can write along any strides, and so into a slice that it reads."""
        if self.op.kind is not Kind.ELEMENTWISE or self.inputs[0].dtype is not self.outputs[0].dtype:
            return None
        *read, _ = self.kernel.layouts
        return self._kernel(self.kernel.name, [*read, read[0]], self.kernel.attributes)

    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        outputs, kernel = [], self.kernel
        if into is not None:
            if into.layout.serves_as(self.outputs[0]) and into.layout.on_gpu is self.on_gpu:
                outputs.append(into)
            elif into is arrays[0] and self._over_first_input:
                outputs, kernel = [into], self._over_first_input
        if outputs:
            pointers.append(outputs[0].pointer)
        else:
            for layout in self.outputs:
                memory = self._allocate(layout.nbytes)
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


def accuser(op: Op) -> gpu.Accuser:
    """A GPU finds a fault after its op has returned, so the error must tell where that was called."""
    source = current.state.source or calling_source()

    def accuse(status: int, value: int, limit: int) -> Exception:
        error = failure(op, status, SimpleNamespace(fault_value=value, fault_limit=limit))
        error.args = (f"{error}\n  the GPU found this after it was called at {describe_source(source)}",)
        return error

    return accuse


class TransferPlan(Plan):
    def run(self, state: State, arrays: list[Any], pointers: list[CData], into: Array | None) -> list[Array]:
        return [arrays[0].converted(self.results[0])]


class StagedPlan(DirectPlan):
    """A kernel call with copies around it, to and from the dtypes and orders that the kernel needs."""

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Any],
        attributes: tuple[Any, ...],
        call: Call,
        staged: dict[int, Layout],
        on_gpu: bool = False,
    ):
        super().__init__(op, inputs, attributes, call, on_gpu)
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


def _check_devices(op: Op, inputs: Sequence[Any]) -> None:
    """One value on the CPU may join the GPU's tensors, as a Python number may."""
    for place, layout in enumerate(inputs):
        if layout is None or layout.on_gpu or layout.is_number:
            continue
        takes_numbers = op.kind is Kind.ELEMENTWISE or "#" in op.declared(place)
        if layout.ndim or not takes_numbers or (op.writes and op.writes(place)):
            other = next((op.input_name(at) for at, x in enumerate(inputs) if x and x.on_gpu), "the result")
            raise RuntimeError(
                f"expected all tensors to be on the same device, but {other} is on {device_of(True)} and "
                f"{op.input_name(place)} is on the CPU; move one with .to()"
            )


def _calling(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...], call: Call, on_gpu: bool) -> Plan:
    staged = {
        position: wanted.on(given.on_gpu)
        for position, (given, wanted) in enumerate(zip(inputs, call.inputs, strict=False))
        if given and wanted and not given.serves_as(wanted)
    }
    if staged or (call.results and list(call.results) != list(call.outputs)):
        return StagedPlan(op, inputs, attributes, call, staged, on_gpu)
    return DirectPlan(op, inputs, attributes, call, on_gpu)


def _by_way_of_the_host(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...]) -> Plan:
    copies = [x.like().on(False) if x and x.on_gpu else x for x in inputs]
    call = op.infer(*copies, *attributes)
    assert isinstance(call, Call)
    wanted = itertools.zip_longest(copies, call.inputs[: len(copies)])
    read = {at: (needed or x).on(False) for at, (x, needed) in enumerate(wanted) if x}
    staged = {at: layout for at, layout in read.items() if not layout.is_number}
    results = [each.on(True) for each in call.results or call.outputs]
    call = call._replace(outputs=[each.on(False) for each in call.outputs], results=results)
    return StagedPlan(op, inputs, attributes, call, staged)


def build_plan(op: Op, inputs: Sequence[Any], attributes: tuple[Any, ...]) -> Plan:
    """`infer` need know nothing of devices: results are put where the inputs are."""
    deciding = attributes if op.kind is Kind.CREATION else inputs
    on_gpu = any(type(each) is Layout and each.on_gpu for each in deciding)
    if on_gpu:
        _check_devices(op, inputs)
    call = op.infer(inputs[0].reported if op.is_view else inputs[0], *inputs[1:], *attributes)
    if isinstance(call, View):
        return ViewPlan(op, inputs, attributes, call._replace(layout=call.layout.on(on_gpu)))
    if call.kernel == "transfer":
        return TransferPlan(op, inputs, attributes, call.outputs)
    if on_gpu and call.kernel and not gpu.machine.runtime().has_kernel(call.kernel):
        return _by_way_of_the_host(op, inputs, attributes)
    outputs, results = ([each.on(on_gpu) for each in part] for part in (call.outputs, call.results))
    return _calling(op, inputs, attributes, call._replace(outputs=outputs, results=results), on_gpu)
