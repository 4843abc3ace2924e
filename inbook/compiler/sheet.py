"""What `show_graph` tells of a program, as plain data that holds no arrays."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inbook.compiler.program import Buffer, Instruction, Operand, Program, Role
from inbook.core.layout import Layout, Shape
from inbook.core.op import Kind, Op
from inbook.core.source import LayerNames, Source, place_and_text


class Member(NamedTuple):
    """One of the recorded ops that a kernel does the work of."""

    op: str
    layer: str  # its path
    kind: str
    place: str
    code: str


class Kernel(NamedTuple):
    members: list[Member]  # the first is the head, and the rest are fused after it
    folded: list[Member]
    phase: str
    shape: Shape | None  # of its first result
    flops: int
    keeps_packed: bool
    reads: list[int]  # among the temporaries
    writes: list[int]

    @property
    def name(self) -> str:
        return fused_name([member.op for member in self.members])


class Temporary(NamedTuple):
    start: int  # in the arena
    nbytes: int
    first: int  # the kernels that it lives from and to
    last: int
    shape: Shape
    dtype: str


@dataclass
class Sheet:
    kernels: list[Kernel] = field(default_factory=list)
    temporaries: list[Temporary] = field(default_factory=list)
    dropped: int = 0
    arena_bytes: int = 0
    result_bytes: int = 0

    @property
    def fused(self) -> int:
        return sum(len(kernel.members) - 1 for kernel in self.kernels)

    @property
    def folded(self) -> int:
        return sum(len(kernel.folded) for kernel in self.kernels)

    @property
    def recorded(self) -> int:
        return len(self.kernels) + self.fused + self.folded + self.dropped

    @property
    def temporary_bytes(self) -> int:
        return sum(each.nbytes for each in self.temporaries)

    @property
    def ideal_bytes(self) -> int:
        """The most that is alive at once, which no arena can be smaller than."""
        changes = [0] * (len(self.kernels) + 1)
        for each in self.temporaries:
            changes[each.first] += each.nbytes
            changes[each.last + 1] -= each.nbytes
        return max(itertools.accumulate(changes))


def fused_name(ops: Sequence[str]) -> str:
    """Such as "conv2d + relu", or "mul ×3 + add"."""
    runs = [(op, len(list(run))) for op, run in itertools.groupby(ops)]
    return " + ".join(op if count == 1 else f"{op} ×{count}" for op, count in runs)


def is_internal(instruction: Instruction) -> bool:
    return instruction.kernel == "lookout"


def is_optimizers(op: Op) -> bool:
    return op.kind is Kind.UPDATE and op.name not in ("seed", "lookout")


def _writes_outside(instruction: Instruction) -> bool:
    is_draw = instruction.op.kind is Kind.CREATION and bool(instruction.updated)  # of a generator's state
    return not is_draw and any(operand.buffer.role is Role.GIVEN for operand in instruction.writes())


def _is_first_gradient(instruction: Instruction) -> bool:
    """The 1 that backward starts from, which is made before any node runs."""
    return instruction.op.name == "full" and instruction.site.scope is None


def phases_of(instructions: Sequence[Instruction]) -> list[str]:
    """An update runs from the end of backward to the last write to a given array, before any layer runs."""
    phases: list[str] = []
    undecided_from = None
    for place, instruction in enumerate(instructions):
        phases.append("update" if is_optimizers(instruction.op) else "forward")
        if instruction.site.is_backward:
            phases[place], undecided_from = "backward", place + 1
            if place and _is_first_gradient(instructions[place - 1]):
                phases[place - 1] = "backward"
        elif instruction.site.scope is not None:
            undecided_from = None
        elif undecided_from is not None and _writes_outside(instruction):
            phases[undecided_from:] = ["update"] * (place + 1 - undecided_from)
            undecided_from = place + 1
    return phases


class _Members:
    def __init__(self) -> None:
        self._layer_names = LayerNames()
        self._lines: dict[tuple[int, int], tuple[str, str]] = {}

    def _line(self, source: Source) -> tuple[str, str]:
        if (key := (id(source[0]), source[1])) not in self._lines:
            self._lines[key] = place_and_text(source, os.path.basename)
        return self._lines[key]

    def __call__(self, instruction: Instruction) -> Member:
        layers = self._layer_names(instruction.site.scope)
        layer = layers[-1] if layers else ("", "")
        return Member(instruction.op.name, *layer, *self._line(instruction.site.source))


def _inputs_of(instruction: Instruction) -> list[Operand]:
    """What its members read, apart from one another's results."""
    made: set[Buffer] = set()
    inputs = []
    for member in instruction.members:
        inputs += [operand for operand in member.own_reads() if operand.buffer not in made]
        made.update(operand.buffer for operand in member.outputs)
    return inputs


def read_sheet(program: Program) -> Sheet:
    sheet = Sheet(dropped=program.dropped, arena_bytes=max(program.arena_bytes, program.gpu_arena_bytes))
    instructions = [each for each in program.instructions if not is_internal(each)]
    uses = Program(instructions).uses()
    sheet.result_bytes = sum(buffer.nbytes for buffer in uses if buffer.role is Role.RESULT)
    numbers = {buffer: at for at, buffer in enumerate(x for x in uses if x.role is Role.TEMPORARY)}
    layouts: dict[Buffer, Layout] = {}  # the largest that each is used in
    member_of = _Members()

    def numbered(operands: Sequence[Operand]) -> list[int]:
        for buffer, _, layout in operands:
            if layout.nbytes > layouts.setdefault(buffer, layout).nbytes:
                layouts[buffer] = layout
        return list(dict.fromkeys(numbers[x.buffer] for x in operands if x.buffer in numbers))

    for instruction, phase in zip(instructions, phases_of(instructions), strict=True):
        sheet.kernels.append(
            Kernel(
                [*map(member_of, instruction.members)],
                [*map(member_of, instruction.folded)],
                phase,
                instruction.outputs[0].layout.shape if instruction.outputs else None,
                2 * instruction.multiply_adds,
                instruction.keeps_packed,
                numbered(_inputs_of(instruction)),
                numbered(list(instruction.writes())),
            )
        )
    for buffer in numbers:
        places, layout = uses[buffer], layouts[buffer]
        sheet.temporaries.append(
            Temporary(buffer.start, buffer.nbytes, places[0], places[-1], layout.shape, layout.dtype.name)
        )
    return sheet
