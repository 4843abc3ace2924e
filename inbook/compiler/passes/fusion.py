"""Joins each elementwise op to the instruction that it waits for, so that its input is still in the cache.

Elementwise ops that follow one another become a chain. After a heavier kernel, the chain is its epilogue.
"""

import math
from collections.abc import Sequence

from inbook.compiler.chains import can_link, fit_in_a_chain, is_flat, runs_of
from inbook.compiler.program import Instruction, Program, Role

# The kernels that call `finish`; see kernels/cpu/chain.h.
_TAKE_EPILOGUES = (
    "matmul_f",
    "convolution_float",
    "convolution_input_gradient",
    "batch_norm_",
    "max_pool_",
    "avg_pool_",
)


def _go_in_step(links: Sequence[Instruction]) -> bool:
    """Whether one pass can do them all: memory that one writes, any other must visit in the same order."""
    if len({(link.attributes[0], math.prod(link.layouts[-1].shape)) for link in links}) > 1:
        return False
    written = {run[0].memory: run for run in (runs_of(link)[-1] for link in links)}
    return all(written.get(run[0].memory, run) == run for link in links for run in runs_of(link))


def _can_follow(head: Instruction, links: Sequence[Instruction]) -> bool:
    """Whether the links can run on each part of a kernel's first output, while other parts are unfinished."""
    out = head.outputs[0]
    written = {operand.buffer.memory for operand in head.own_writes()}
    read = {operand.buffer.memory for operand in head.own_reads()}
    if (
        not out.is_whole
        or out.buffer.memory in read
        or math.prod(links[0].layouts[-1].shape) != out.layout.numel
    ):
        return False
    for link in links:
        if link.outputs[0].buffer.memory in read:
            return False
        for buffer, offset, walk in runs_of(link):
            if buffer.memory in written and not (buffer is out.buffer and not offset and is_flat(walk)):
                return False
    return True


def _can_join(earlier: Instruction, later: Instruction) -> bool:
    is_chain = can_link(earlier)
    takes_epilogues = earlier.kernel.startswith(_TAKE_EPILOGUES) and not earlier.is_for_gpu
    if not (is_chain or takes_epilogues) or earlier.is_for_gpu != later.is_for_gpu:
        return False
    links = [*(earlier.members if is_chain else earlier.chain), *later.members]
    if not (fit_in_a_chain(links) and _go_in_step(links)):
        return False
    return is_chain or _can_follow(earlier, links)


class _Schedule:
    """Instructions in order, with the last to read and the last to write each piece of memory."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._read: dict[object, int] = {}
        self._written: dict[object, int] = {}
        self._barrier = -1

    def awaited_by(self, instruction: Instruction) -> int:
        """The place of the last one that it must come after."""
        written = [operand.buffer.memory for operand in instruction.writes()]
        touched = [*written, *(operand.buffer.memory for operand in instruction.reads())]
        places = [*map(self._written.get, touched), *map(self._read.get, written)]
        return max([self._barrier, *(place for place in places if place is not None)])

    def put(self, instruction: Instruction, place: int) -> None:
        for table, operands in ((self._read, instruction.reads()), (self._written, instruction.writes())):
            for operand in operands:
                table[operand.buffer.memory] = max(place, table.get(operand.buffer.memory, place))
        if instruction.kernel in ("call_back", "lookout", "require"):
            self._barrier = place


def fuse(program: Program) -> None:
    schedule = _Schedule()
    fused = schedule.instructions
    for instruction in program.instructions:
        place = schedule.awaited_by(instruction) if can_link(instruction) else -1
        if place >= 0 and _can_join(fused[place], instruction):
            schedule.put(instruction, place)
            fused[place].chain.append(instruction)
        else:
            schedule.put(instruction, len(fused))
            fused.append(instruction)
    program.instructions = fused
    for buffer, places in program.uses().items():
        group = fused[places[0]]
        if buffer.role is Role.TEMPORARY and len(places) == 1 and group.chain:
            links = group.members if group.is_elementwise else group.chain
            first = next((link for link in links if buffer in _own_buffers(link)), None)
            is_heads = not group.is_elementwise and buffer in _own_buffers(group)
            if first and not is_heads and all(operand.buffer is not buffer for operand in first.own_reads()):
                buffer.role = Role.REGISTER


def _own_buffers(instruction: Instruction) -> set[object]:
    return {operand.buffer for operand in (*instruction.own_reads(), *instruction.outputs)}
