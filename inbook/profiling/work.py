"""How much a kernel call computes, moves and allocates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from inbook.compiler.program import Buffer, Instruction, Role
from inbook.compiler.sheet import fused_name
from inbook.core.layout import Layout, Shape

MOST_SHAPES = 3
# These touch only the elements that their indices name. How many the last two write depends on the values.
_LOOKUPS, _SCATTERS = ("index", "gather", "embedding"), ("index_put", "scatter")


class Work(NamedTuple):
    op: str
    shapes: tuple[Shape, ...]  # of its first inputs, or else of its result
    flops: int
    moved: int  # bytes read and written; 0 if unknown
    allocated: int


def _size(layout: Layout) -> int:
    return min(layout.nbytes, layout.numel * layout.dtype.itemsize)


def work_of(
    op: str, read: Sequence[Layout], written: Sequence[Layout], multiply_adds: int, allocated: int
) -> Work:
    tensors = [layout for layout in read if not layout.is_number]
    sizes = [*map(_size, (*tensors, *written))]
    if op in _LOOKUPS:
        sizes[0] = min(sizes[0], sizes[-1])
    shapes = tuple([layout.shape for layout in (tensors or written)[:MOST_SHAPES]])
    return Work(op, shapes, 2 * multiply_adds, 0 if op in _SCATTERS else sum(sizes), allocated)


def works_of(instructions: Sequence[Instruction]) -> list[Work]:
    """A compiled program allocates nothing as it goes, so each buffer is put down to the first to use it."""
    seen: set[Buffer] = set()
    works = []
    for instruction in instructions:
        read: dict[tuple[Buffer, int], Layout] = {}
        written: dict[tuple[Buffer, int], Layout] = {}
        for member in instruction.members:
            read |= {x[:2]: x.layout for x in member.own_reads() if x[:2] not in written}
            written |= {x[:2]: x.layout for x in member.own_writes()}
        stored = [layout for (buffer, _), layout in written.items() if buffer.role is not Role.REGISTER]
        fresh = [
            x for x in instruction.buffers() if x.role in (Role.TEMPORARY, Role.RESULT) and x not in seen
        ]
        seen.update(fresh)
        name = fused_name([member.op.name for member in instruction.members])
        allocated = sum(buffer.nbytes for buffer in fresh)
        works.append(work_of(name, list(read.values()), stored, instruction.multiply_adds, allocated))
    return works


def arena_bytes(instructions: Sequence[Instruction]) -> int:
    """Of the host's arena."""
    buffers = (buffer for instruction in instructions for buffer in instruction.buffers())
    return max((x.start + x.nbytes for x in buffers if x.role is Role.TEMPORARY and not x.on_gpu), default=0)
