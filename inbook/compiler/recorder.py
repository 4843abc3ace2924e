"""Writes down the kernel calls of an eager run. It keeps no array that the run makes alive."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inbook.backend.library import KernelPlan, allocate, ffi, lib
from inbook.compiler.program import Buffer, Instruction, Operand, Role, Site
from inbook.core.array import Array, Storage, memory_of
from inbook.core.plan import Plan
from inbook.core.source import calling_source
from inbook.core.state import current
from inbook.core.traced import Formulas
from inbook.core.tracer import Tracer
from inbook.ops.callbacks import CALL_BACK
from inbook.ops.copying import CONVERT
from inbook.ops.requiring import REQUIRE

MOST_INSTRUCTIONS = 200_000
SPARE_BYTES, SPARE_SHARE = 4 << 20, 0.06


class Recorder(Tracer):
    """`refuse` is told of anything that a replay could not repeat."""

    is_recording = True

    def __init__(self, formulas: Formulas, refuse: Callable[[str], None]) -> None:
        self.formulas, self.refuse = formulas, refuse
        self.instructions: list[Instruction] = []
        self.given: list[Buffer] = []
        self._places: weakref.WeakKeyDictionary[Array, tuple[Buffer, int]] = weakref.WeakKeyDictionary()
        self._from_numpy: weakref.WeakSet[Storage] = weakref.WeakSet()
        self._stand_ins: set[Buffer] = set()  # for hidden arrays from outside, which a replay leaves hidden
        self._peak_bytes: int = lib.ib_live_bytes() + lib.ib_cached_bytes()
        self._outer = current.state.tracer or Tracer()

    @property
    def communicates(self) -> bool:
        """If so, a replay can't be taken back: other processes have heard it."""
        return any(each.op is CALL_BACK for each in self.instructions)

    def adopt(self, array: Array) -> Buffer:
        """Take an array as the next of those that a replay is given."""
        memory = memory_of(array)
        buffer = Buffer(Role.GIVEN, array.layout.nbytes, len(self.given), on_gpu=array.layout.on_gpu)
        buffer.shared = "exported" if memory.is_exported else id(memory)
        self.given.append(buffer)
        return self._places.setdefault(array, (buffer, 0))[0]

    def place_of(self, array: Array) -> Operand | None:
        """None for an array that neither was adopted nor comes from a kernel."""
        place = self._places.get(array)
        return place and Operand(*place, array.layout)

    def is_stand_in(self, buffer: Buffer) -> bool:
        return buffer in self._stand_ins

    def _input(self, array: Any) -> Operand | None:
        layout = array.layout
        if layout is None:
            return None
        if layout.is_number:
            if self.formulas.owns(traced := array.storage.owner):
                return Operand(Buffer(Role.FLOAT, layout.nbytes, traced.index), 0, layout)
            return Operand(Buffer(Role.CONSTANT, layout.nbytes, array=array), 0, layout)
        if operand := self.place_of(array):
            return operand
        if memory_of(array) not in self._from_numpy:
            self.refuse("uses a tensor that came by no variable, attribute or item that can be checked")
            return None
        # Its values follow from what the guards check. NumPy may change them before the next use.
        memory = allocate(layout.nbytes)
        ffi.memmove(memory, array.pointer, layout.nbytes)
        return Operand(
            Buffer(Role.CONSTANT, layout.nbytes, array=Array(layout, memory, Storage(memory))), 0, layout
        )

    def _output(self, array: Array) -> Operand | None:
        if array not in self._places and not array.storage.version:  # or it was there to be written over
            self.on_new(array)
        return self._input(array)

    def note(
        self, kernel: KernelPlan, inputs: Sequence[Any], outputs: Sequence[Array], plan: Plan | None
    ) -> None:
        state, op = current.state, plan.op if plan else CONVERT
        read, made = [*map(self._input, inputs)], [*filter(None, map(self._output, outputs))]
        site = Site(state.source or calling_source(), state.scope, state.source is not None)
        instruction = Instruction(op, kernel.name, kernel.layouts, kernel.attributes, read, made, site)
        if plan:
            instruction.updated, instruction.multiply_adds = plan.written, plan.multiply_adds
            instruction.error = plan.attributes[0] if op in (REQUIRE, CALL_BACK) else None
        for operand in instruction.own_writes():
            if operand.buffer.role is Role.CONSTANT:
                self.refuse("writes to a tensor that shares a NumPy array's memory")
            elif operand.buffer in self._stand_ins:
                self.refuse("writes through a view of a convolution's result from outside")
        if kernel.name:
            self.instructions.append(instruction)
        if len(self.instructions) > MOST_INSTRUCTIONS:
            self.refuse(f"runs more than {MOST_INSTRUCTIONS:,} kernels")

    def launch(
        self, kernel: KernelPlan, inputs: Sequence[Any], outputs: Sequence[Array], plan: Plan | None
    ) -> int:
        self.note(kernel, inputs, outputs, plan)
        # The arena will take the place of this run's blocks, so idle ones should not add to its peak.
        live = lib.ib_live_bytes()
        self._peak_bytes = max(self._peak_bytes, live)
        if live + lib.ib_cached_bytes() > self._peak_bytes * (1 + SPARE_SHARE) + SPARE_BYTES:
            lib.ib_empty_cache()
        if status := self._outer.launch(kernel, inputs, outputs, plan):
            self.refuse("catches an error that depends on a tensor's values")
        return status

    def on_new(self, array: Array) -> None:
        if isinstance(array.storage.owner, np.ndarray):
            self._from_numpy.add(array.storage)
        else:
            self._places[array] = Buffer(Role.TEMPORARY, array.layout.nbytes, on_gpu=array.layout.on_gpu), 0

    def on_view(self, view: Array, whole: Array) -> None:
        if place := self._places.get(whole):
            self._places[view] = place[0], place[1] + view.address - whole.address

    def on_reveal(self, hidden: Array, plain: Array) -> None:
        if hidden in self._places:
            if self._places[hidden][0].role is Role.GIVEN:
                self._stand_ins.add(self._places[plain][0])
            self._places[hidden] = self._places[plain]

    def on_escape(self, what: str) -> None:
        self.refuse(what)
