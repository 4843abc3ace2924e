"""A program made ready to run: each operand is a place in one of a few blocks of memory."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any

from inbook.backend.library import CData, KernelPlan, ffi, lib
from inbook.compiler.chains import lower_chain
from inbook.compiler.program import Buffer, Instruction, Operand, Program, Role
from inbook.core.array import memory_of
from inbook.core.errors import explained
from inbook.core.plan import failure
from inbook.core.source import describe_source
from inbook.core.state import State, observed_by

_NOWHERE, ARENA, _FLOATS, GPU_ARENA, _FIRST_RESULT = range(5)
_LAST_CHANGE, _IS_EXPORTED = operator.attrgetter("last_change"), operator.attrgetter("is_exported")


class Executable:
    """Before `run`, point `blocks` at the given arrays: `given` pairs each block with its array's index."""

    def __init__(self, program: Program, results: Collection[Buffer]) -> None:
        self.program = program
        self.block_of = {buffer: block for block, buffer in enumerate(results, _FIRST_RESULT)}
        self._results = slice(_FIRST_RESULT, _FIRST_RESULT + len(results))
        self.used_floats: list[int] = []  # the index of each of `floats`
        self._kept: list[CData] = []
        self._lay_out(program.instructions)
        self.floats = ffi.new("double[]", len(self.used_floats))
        self.blocks = ffi.new("char *[]", _FIRST_RESULT + len(self.block_of))
        self.blocks[_FLOATS] = ffi.cast("char *", self.floats)
        for buffer in self.block_of:
            if buffer.role is Role.CONSTANT and buffer.array:
                self.blocks[self.block_of[buffer]] = ffi.cast("char *", buffer.array.pointer)
        self.given = [(block, x.index) for x, block in self.block_of.items() if x.role is Role.GIVEN]
        self._relied_on = list({memory_of(array): None for array in program.relied_on})
        self._changes: list[object] = [object()] * len(self._relied_on)

    def _lay_out(self, instructions: Sequence[Instruction]) -> None:
        """Make their plans, and `_place` their operands."""
        raise NotImplementedError

    def _launch_all(self, state: State) -> tuple[int, Instruction | None]:
        """A status, and the instruction that gave it."""
        raise NotImplementedError

    def settle(self, moving_results: Collection[int]) -> None:
        """From now on, all the results but these are likely to stay where they are."""

    def _place(self, operand: Operand | None) -> tuple[int, int]:
        if operand is None:
            return _NOWHERE, 0
        buffer = operand.buffer
        if buffer.role is Role.TEMPORARY:
            return GPU_ARENA if buffer.on_gpu else ARENA, buffer.start + operand.offset
        if buffer.role is Role.FLOAT:
            self.used_floats.append(buffer.index)
            return _FLOATS, (len(self.used_floats) - 1) * buffer.nbytes
        return self.block_of.setdefault(buffer, _FIRST_RESULT + len(self.block_of)), operand.offset

    def _refresh(self, state: State) -> None:
        """Derive and pack again, if any weight that those came from may have changed."""
        changes = [*map(_LAST_CHANGE, self._relied_on)]
        if all(map(operator.is_, changes, self._changes)) and not any(map(_IS_EXPORTED, self._relied_on)):
            return
        for kept in self._kept:
            kept.packed_for = 0
        with observed_by(None):
            for buffers, compute in self.program.derivations:
                for buffer, array in zip(buffers, compute(), strict=True):
                    buffer.array, self.blocks[self.block_of[buffer]] = array, array.pointer
        self._changes = changes

    def run(self, state: State, results: list[CData], floats: Sequence[float]) -> bool:
        """Whether it ran to the end. Only a lookout stops it without an error."""
        self.blocks[self._results] = results
        for place, index in enumerate(self.used_floats):
            self.floats[place] = floats[index]
        if self._relied_on:
            self._refresh(state)
        status, instruction = self._launch_all(state)
        if not status or status == lib.IB_STOPPED:
            return not status
        if instruction is None:
            raise MemoryError("a compiled function found no memory")
        line = f"  replayed from {describe_source(instruction.site.source)}"
        outer, state.scope = state.scope, instruction.site.scope
        try:
            if instruction.error and status == lib.IB_UNMET:
                error = instruction.error(state.context)
                error.add_note(line)
                raise error
            error = failure(instruction.op, status, state.context)
            error.args = (f"{error}\n{line}",)
            raise explained(error)
        finally:
            state.scope = outer


class CpuExecutable(Executable):
    """`ib_replay` runs it from C."""

    def __init__(self, program: Program, results: Collection[Buffer]) -> None:
        self._parts: list[Any] = []  # what the C structures point into
        super().__init__(program, results)
        rows = self._rows
        instructions = ffi.new("ib_instruction[]", rows)
        operands = ffi.new("void *[]", max((row[3] + row[4] for row in rows), default=0))
        self._parts += instructions, operands
        self._whole = ffi.new(
            "ib_program *", (instructions, len(rows), self.blocks, program.arena_bytes, operands)
        )

    def _lay_out(self, instructions: Sequence[Instruction]) -> None:
        self._rows = [*map(self._row, instructions)]

    def _row(self, instruction: Instruction) -> tuple[Any, ...]:
        epilogue, extra = None, list[Operand]()
        if instruction.chain and instruction.is_elementwise:
            walks, attributes, operands = lower_chain(instruction.members)
            plan = KernelPlan("chain", walks, attributes)
        else:
            plan = KernelPlan(instruction.kernel, instruction.layouts, instruction.attributes)
            operands = [*instruction.inputs, *instruction.outputs]  # type: ignore[list-item]
            if instruction.chain:
                walks, attributes, extra = lower_chain(instruction.chain)
                epilogue = KernelPlan("chain", walks, attributes)
        places = ffi.new("ib_place[]", [*map(self._place, (*operands, *extra))])
        kept = ffi.NULL
        if instruction.keeps_packed:
            kept = ffi.gc(lib.ib_new_kept(), lib.ib_release_kept)
            self._kept.append(kept)
        self._parts += plan, epilogue, places
        after = epilogue.pointer if epilogue else ffi.NULL
        return plan.function, plan.pointer, after, len(operands), len(extra), places, kept

    def _launch_all(self, state: State) -> tuple[int, Instruction | None]:
        status = lib.ib_replay(state.context, self._whole) if state.tracer is None else self._run_timed(state)
        return status, self.program.instructions[self._whole.done] if status and self._rows else None

    def _run_timed(self, state: State) -> int:
        self._whole.times = times = ffi.new("int64_t[]", self._whole.count + 1)
        try:
            status: int = lib.ib_replay(state.context, self._whole)
        finally:
            self._whole.times = ffi.NULL
        if state.tracer and not status:
            state.tracer.on_replay(self.program.instructions, list(times))
        return status
