"""Replays a program that uses the GPU. Each run of its GPU kernels is captured as one CUDA graph.

A graph has its addresses built in. So an array that is somewhere else at each call, such as a batch or a
result, is given a fixed stand-in, and copied to it or from it. The host's numbers are copied in likewise.
"""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from inbook._settings import are_deterministic_algorithms_enabled
from inbook.backend import gpu
from inbook.backend.library import CData, KernelPlan, allocate, ffi, lib
from inbook.backends import cudnn
from inbook.compiler.chains import lower_chain
from inbook.compiler.executable import ARENA, GPU_ARENA, CpuExecutable, Executable
from inbook.compiler.program import Buffer, Instruction, Operand, Program, Role
from inbook.core.plan import accuser
from inbook.core.state import State
from inbook.ops.requiring import unmet_accuser

NUMBER_BYTES = 8


class _Arena:
    """A thread's programs take turns, and so share the largest arena that any of them holds."""

    _latest = threading.local()

    def __init__(self, size: int) -> None:
        self.size, self.memory = size, gpu.machine.runtime().allocate(size)

    @classmethod
    def of(cls, size: int) -> _Arena:
        arena: _Arena | None = getattr(cls._latest, "arena", lambda: None)()
        if arena is None or arena.size < size:
            cls._latest.arena = weakref.ref(arena := cls(size))
        return arena


def _library_settings() -> tuple[object, ...]:
    """These choose among cuBLAS's and cuDNN's kernels, and so are built into a graph too."""
    is_deterministic = cudnn.deterministic or are_deterministic_algorithms_enabled()
    return gpu.allows_tf32[0], cudnn.enabled, cudnn.allow_tf32, is_deterministic


class _Launch(NamedTuple):
    instruction: Instruction
    kernel: KernelPlan
    places: list[tuple[int, int]]
    numbers: dict[int, int]  # the size of each operand that the host must send before a launch


def _launch(state: State, launch: _Launch, pointers: Sequence[CData]) -> int:
    outer, state.source = state.source, launch.instruction.site.source
    try:
        return int(launch.kernel.function(state.context, launch.kernel.pointer, pointers))
    finally:
        state.source = outer


class _Segment:
    """GPU kernels that follow one another."""

    def __init__(self, launches: list[_Launch]) -> None:
        self.launches, runtime = launches, gpu.machine.runtime()
        numbers = {(x.places[operand], size): None for x in launches for operand, size in x.numbers.items()}
        self._slots = {number: NUMBER_BYTES * slot for slot, number in enumerate(numbers)}
        size = NUMBER_BYTES * len(numbers)
        self._on_host, self._on_gpu, self._sent = ffi.new("char[]", size), runtime.allocate(size), b""
        self._upload = gpu.GpuKernel(runtime, "upload", (), [size])
        self.graph: Any = None
        self._held: list[object] = []  # what the graph points to, besides the program's arrays

    def send_numbers(self, state: State, blocks: CData) -> None:
        for ((block, offset), size), slot in self._slots.items():
            ffi.memmove(self._on_host + slot, blocks[block] + offset, size)
        if (numbers := ffi.buffer(self._on_host)[:]) != self._sent:
            self._upload.function(state.context, self._upload.pointer, (self._on_host, self._on_gpu))
            self._sent = numbers

    def pointers(self, launch: _Launch, blocks: CData) -> list[CData]:
        found = [blocks[block] + offset for block, offset in launch.places]
        for operand, size in launch.numbers.items():
            found[operand] = self._on_gpu + self._slots[launch.places[operand], size]
        return found

    def capture(self, state: State, blocks: CData) -> None:
        runtime, context, held = gpu.machine.runtime(), state.context, list[object]()
        stream = runtime.take_stream()
        stream.begin_capture()
        try:
            context.stream = ffi.cast("void *", stream.ptr)
            for launch in self.launches:
                _launch(state, launch, self.pointers(launch, blocks))
                held.append(runtime.accusers.get(context.ticket))
        finally:
            context.stream = ffi.NULL
            held += runtime.thread.scratch, *runtime.thread.outgrown
            runtime.thread.outgrown.clear()
            graph = stream.end_capture()
        runtime.idle_streams.append(stream)
        self.graph, self._held = graph, held


class _Copies:
    """Between some blocks and their stand-ins, in one launch."""

    def __init__(self, stand_ins: dict[int, CData], sizes: Sequence[int]) -> None:
        self.blocks, self.stand_ins = list(stand_ins), list(stand_ins.values())
        self._kernel = gpu.GpuKernel(gpu.machine.runtime(), "copy_blocks", (), [len(sizes), *sizes])

    def run(self, state: State, sources: list[CData], targets: list[CData]) -> None:
        if sources:
            self._kernel.function(state.context, self._kernel.pointer, sources + targets)


class GpuExecutable(Executable):
    """Without `may_capture`, it launches the kernels one by one, which suits one whose arrays all move."""

    def __init__(self, program: Program, results: Collection[Buffer], may_capture: bool) -> None:
        super().__init__(program, results)
        self._may_capture, self._has_settled = may_capture, False
        self._on_gpu = {block: buffer for buffer, block in self.block_of.items() if buffer.on_gpu}
        self._written = {operand.buffer for each in program.instructions for operand in each.writes()}
        self._addresses, self._settings = b"", _library_settings()  # at the last call
        self._set_moving({block for block, buffer in self._on_gpu.items() if buffer.role is Role.RESULT})

    def _lay_out(self, instructions: Sequence[Instruction]) -> None:
        launches = itertools.chain.from_iterable(map(self._launches_of, instructions))
        self._parts_in_order: list[_Segment | _Launch] = []
        for is_for_gpu, group in itertools.groupby(launches, lambda each: each.instruction.is_for_gpu):
            run = list(group)
            self._parts_in_order += [_Segment(run)] if is_for_gpu else run

    def _launches_of(self, instruction: Instruction) -> Iterator[_Launch]:
        links = instruction.members if instruction.is_elementwise and instruction.chain else instruction.chain
        if not (instruction.is_elementwise and links):
            operands = [*instruction.inputs, *instruction.outputs]
            yield self._prepared(
                instruction, instruction.kernel, instruction.layouts, instruction.attributes, operands
            )
        if links:
            yield self._prepared(instruction, "chain", *lower_chain(links))

    def _prepared(
        self,
        instruction: Instruction,
        name: str,
        layouts: Sequence[Any],
        attributes: Sequence[int],
        operands: Sequence[Operand | None],
    ) -> _Launch:
        places, runtime = [*map(self._place, operands)], gpu.machine.runtime()
        if not instruction.is_for_gpu:
            kind = functools.partial(gpu.GpuKernel, runtime) if instruction.is_transfer else KernelPlan
            return _Launch(instruction, kind(name, layouts, attributes), places, {})
        on_host = {at: x for at, x in enumerate(operands) if x is not None and not x.layout.on_gpu}
        fixed = [at for at, operand in on_host.items() if operand.buffer.role is Role.CONSTANT]
        error, op = instruction.error, instruction.op
        accuse = functools.partial(unmet_accuser, error) if error else functools.partial(accuser, op)
        kernel = gpu.GpuKernel(runtime, name, layouts, attributes, fixed, accuse)
        numbers = {at: operand.layout.dtype.itemsize for at, operand in on_host.items() if at not in fixed}
        return _Launch(instruction, kernel, places, numbers)

    def _set_moving(self, moving: set[int]) -> None:
        buffers = {block: self._on_gpu[block] for block in sorted(moving)}
        memories = [buffer.memory for buffer in self._on_gpu.values()]
        written = {buffer.memory for buffer in self._written}
        if any(each.memory in written and memories.count(each.memory) > 1 for each in buffers.values()):
            self._may_capture = False  # stand-ins would not overlap as these arrays may
        if not self._may_capture:
            buffers = {}
        self._stand_ins = {block: gpu.machine.runtime().allocate(x.nbytes) for block, x in buffers.items()}
        incoming = [block for block, buffer in buffers.items() if buffer.role is Role.GIVEN]
        outgoing = [block for block, buffer in buffers.items() if buffer in self._written]
        self._incoming, self._outgoing = (
            _Copies({x: self._stand_ins[x] for x in blocks}, [buffers[x].nbytes for x in blocks])
            for blocks in (incoming, outgoing)
        )
        self._host_blocks = [block for buffer, block in self.block_of.items() if not buffer.on_gpu]
        self._forget_graphs()

    def _forget_graphs(self) -> None:
        for part in self._parts_in_order:
            if isinstance(part, _Segment):
                part.graph = None

    def settle(self, moving_results: Collection[int]) -> None:
        if not self._has_settled:  # once, or a step whose results do move would be captured again and again
            results = [*range(len(self.blocks))][self._results]
            moving = {*self._incoming.blocks, *(results[number] for number in moving_results)}
            self._has_settled, self._addresses = True, b""
            self._set_moving(moving & self._on_gpu.keys())

    def _gpu_addresses(self) -> CData:
        """The blocks as a graph has them, which is with none of the host's."""
        blocks = ffi.new("char *[]", len(self.blocks))
        ffi.memmove(blocks, self.blocks, ffi.sizeof(blocks))
        for block in (ARENA, *self._host_blocks):
            blocks[block] = ffi.NULL
        for block, stand_in in self._stand_ins.items():
            blocks[block] = stand_in
        return blocks

    def _follow_moves(self) -> bool:
        """Whether enough is known of the addresses to capture."""
        before, now = self._addresses, ffi.buffer(self._gpu_addresses())[:]
        if before and before != now:
            old, new = (memoryview(each).cast("P") for each in (before, now))
            moved = {
                x
                for x, buffer in self._on_gpu.items()
                if old[x] != new[x] and buffer.role is not Role.DERIVED
            }
            self._set_moving({*self._stand_ins, *moved})
            now = ffi.buffer(self._gpu_addresses())[:]
        # Other settings may have a library start up or compile a kernel, which is not for a capture to do.
        if has_changed := (settings := _library_settings()) != self._settings:
            self._forget_graphs()
        self._addresses, self._settings = now, settings
        return bool(before) and self._may_capture and not has_changed

    def _launch_all(self, state: State) -> tuple[int, Instruction | None]:
        blocks, self._arena = self.blocks, _Arena.of(self.program.gpu_arena_bytes)
        blocks[GPU_ARENA] = self._arena.memory
        blocks[ARENA] = _held = allocate(self.program.arena_bytes)
        if state.tracer is not None or not (self._may_capture and self._follow_moves()):
            return self._one_by_one(state)
        sources, targets = ([blocks[x] for x in each.blocks] for each in (self._incoming, self._outgoing))
        self._incoming.run(state, sources, self._incoming.stand_ins)
        for block, stand_in in self._stand_ins.items():
            blocks[block] = stand_in
        try:
            for part in self._parts_in_order:
                if isinstance(part, _Segment):
                    if part.graph is None:
                        part.capture(state, blocks)
                    part.send_numbers(state, blocks)
                    part.graph.launch(gpu.machine.runtime().cupy.cuda.Stream.null)
                elif status := _launch(
                    state, part, [blocks[block] + offset for block, offset in part.places]
                ):
                    return status, part.instruction
        finally:
            for block, pointer in zip(self._incoming.blocks, sources, strict=True):
                blocks[block] = pointer
        self._outgoing.run(state, self._outgoing.stand_ins, targets)
        return 0, None

    def _one_by_one(self, state: State) -> tuple[int, Instruction | None]:
        """A tracer is given each instruction's own time, and so waits for each."""
        blocks, runtime, tracer = self.blocks, gpu.machine.runtime(), state.tracer
        starts: dict[Instruction | None, int] = {}

        def note_start(instruction: Instruction | None) -> None:
            if tracer is not None and instruction not in starts:
                runtime.wait()
                starts[instruction] = lib.ib_clock()

        for part in self._parts_in_order:
            if isinstance(part, _Segment):
                part.send_numbers(state, blocks)
                for launch in part.launches:
                    note_start(launch.instruction)
                    _launch(state, launch, part.pointers(launch, blocks))
                continue
            note_start(part.instruction)
            if status := _launch(state, part, [blocks[block] + offset for block, offset in part.places]):
                return status, part.instruction
        note_start(None)
        if tracer is not None:
            tracer.on_replay(self.program.instructions, list(starts.values()))
        return 0, None


def executable_for(program: Program, results: Collection[Buffer], may_capture: bool) -> Executable:
    return (
        GpuExecutable(program, results, may_capture) if program.uses_gpu else CpuExecutable(program, results)
    )
