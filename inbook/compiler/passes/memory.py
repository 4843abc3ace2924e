"""Lays the temporaries out in one arena for each device. Two share memory if their lifetimes don't meet."""

import bisect

from inbook.compiler.program import Buffer, Program, Role

ALIGNMENT, GPU_ALIGNMENT = 64, 256  # as the allocators give


def room_for(buffer: Buffer) -> int:
    # The spare line keeps arrays of one size from lying a power of two apart, in the same cache sets.
    unit = GPU_ALIGNMENT if buffer.on_gpu else ALIGNMENT
    return (buffer.nbytes // unit + 1) * unit


class _Arena:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order, none touching the next

    def take(self, size: int) -> int:
        """The start of the smallest gap that is large enough."""
        fitting = [
            (end - start, place) for place, (start, end) in enumerate(self._gaps) if end - start >= size
        ]
        if fitting:
            start, end = self._gaps.pop(place := min(fitting)[1])
            if start + size < end:
                self._gaps.insert(place, (start + size, end))
            return start
        start = self._gaps.pop()[0] if self._gaps and self._gaps[-1][1] == self.size else self.size
        self.size = start + size
        return start

    def give_back(self, start: int, end: int) -> None:
        place = bisect.bisect(self._gaps, (start, end))
        if place < len(self._gaps) and self._gaps[place][0] == end:
            end = self._gaps.pop(place)[1]
        if place and self._gaps[place - 1][1] == start:
            start = self._gaps.pop(place := place - 1)[0]
        self._gaps.insert(place, (start, end))


def plan_memory(program: Program) -> None:
    uses, arenas = program.uses(), (_Arena(), _Arena())
    for place, instruction in enumerate(program.instructions):
        temporaries = [buffer for buffer in instruction.buffers() if buffer.role is Role.TEMPORARY]
        for buffer in temporaries:
            if uses[buffer][0] == place:
                buffer.start = arenas[buffer.on_gpu].take(room_for(buffer))
        for buffer in temporaries:
            if uses[buffer][-1] == place:
                arenas[buffer.on_gpu].give_back(buffer.start, buffer.start + room_for(buffer))
    program.arena_bytes, program.gpu_arena_bytes = (arena.size for arena in arenas)
