"""Adds kernel calls up as they come, and keeps the latest of them one by one. Times are in nanoseconds."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from inbook.compiler.program import Instruction
from inbook.compiler.sheet import is_internal, is_optimizers, phases_of
from inbook.core.layout import Layout, Shape
from inbook.core.op import Kind
from inbook.core.plan import Plan
from inbook.core.source import Source
from inbook.core.state import Scope
from inbook.profiling.layers import Layer, Layers, calls_in
from inbook.profiling.work import Work, arena_bytes, work_of, works_of

MOST_EVENTS, MOST_SITES = 50_000, 10_000
MOST_UNDECIDED = 4096
PHASES = ("forward", "backward", "update")
TOOLS = "(watch and views)"


class Live(NamedTuple):
    """The bytes that tensors hold."""

    on_host: int
    on_gpu: int


@dataclass(eq=False, slots=True)
class Site:
    """The calls of one op, on one line, in one layer and phase, with the same shapes."""

    op: str
    phase: str  # "forward", "backward", "update" or "other"
    layers: tuple[Layer, ...]
    source: Source | None
    shapes: tuple[Shape, ...]
    is_compiled: bool
    calls: int = 0
    time: int = 0
    flops: int = 0
    moved: int = 0
    allocated: int = 0
    peak: int = 0
    gpu_peak: int = 0


class Event(NamedTuple):
    site: Site
    start: int
    end: int
    live: int  # bytes
    gpu_live: int
    shared: int  # how many of its layers are in the same calls as for the event before
    starts_step: bool


class Launch(NamedTuple):
    """An eager kernel call, as the tracer heard it."""

    plan: Plan | None  # None for a copy between layouts
    inputs: list[Layout | None]
    outputs: list[Layout]
    is_in_place: bool
    has_gradients: bool
    phase: str  # "forward" stands for an update too
    scope: Scope
    source: Source
    start: int
    end: int
    live: Live


class _Replayed(NamedTuple):
    """What every replay of a program has in common."""

    kernels: list[tuple[int, Site, Work, int]]  # each with its place, and its `Event.shared`
    arena: int
    has_backward: bool


def _name_of_copy(source: Layout, target: Layout) -> str:
    return "copy" if source.on_gpu is target.on_gpu else "upload" if target.on_gpu else "download"


def _shared_calls(calls: Sequence[Any], earlier: Sequence[Any]) -> int:
    return sum([call is other for call, other in zip(calls, earlier, strict=False)])


class Tallies:
    def __init__(self, live: Live) -> None:
        self.sites: dict[object, Site] = {}
        self.events: deque[Event] = deque(maxlen=MOST_EVENTS)
        self.layers = Layers()
        self.time = self.steps = 0
        self.live_at_start = live
        self.has_merged_sites = self.uses_gpu = False
        self._phase = ""  # the latest, apart from "other"
        self._calls: list[Any] = []
        # An update runs from the end of backward to the last write in place, before any layer runs. So
        # only a later kernel tells whether these are part of one.
        self._undecided: list[Launch] = []
        self._may_update = False
        self._programs: weakref.WeakKeyDictionary[Instruction, _Replayed] = weakref.WeakKeyDictionary()

    def _site(self, work: Work, phase: str, scope: Scope, source: Source, is_compiled: bool) -> Site:
        if phase == "other":
            return self.sites.setdefault(TOOLS, Site(TOOLS, phase, (), None, (), False))
        layers = self.layers.of(scope)
        coarse = work.op, phase, is_compiled, bool(work.flops)
        # A place's identity is quicker to hash than its code, and the site keeps that alive.
        keys = (
            (*coarse, layers, id(source[0]), source[1], work.shapes),
            (*coarse, layers, id(source[0]), source[1]),
        )
        if site := self.sites.get(keys[0]):
            return site
        if len(self.sites) < MOST_SITES:
            return self.sites.setdefault(
                keys[0], Site(work.op, phase, layers, source, work.shapes, is_compiled)
            )
        self.has_merged_sites = True
        if keys[1] in self.sites or len(self.sites) < 2 * MOST_SITES:
            return self.sites.setdefault(keys[1], Site(work.op, phase, layers, source, (), is_compiled))
        return self.sites.setdefault(coarse, Site(work.op, phase, (), None, (), is_compiled))

    def _count(self, work: Work, event: Event) -> None:
        site = event.site
        site.calls += 1
        site.time += event.end - event.start
        site.flops += work.flops
        site.moved += work.moved
        site.allocated += work.allocated
        site.peak, site.gpu_peak = max(site.peak, event.live), max(site.gpu_peak, event.gpu_live)
        self.events.append(event)

    def _enter(self, phase: str) -> bool:
        """Returns whether a step starts here."""
        if phase == "other":
            return False
        earlier, self._phase = self._phase, phase
        self.steps += phase == "backward" != earlier
        return phase == "forward" != earlier

    def _add(self, launch: Launch, phase: str) -> None:
        plan, read = launch.plan, [layout for layout in launch.inputs if layout]
        updated = [layout for place in (plan.written if plan else ()) if (layout := launch.inputs[place])]
        self.uses_gpu = self.uses_gpu or any(layout.on_gpu for layout in (*read, *launch.outputs))
        work = work_of(
            plan.op.name if plan else _name_of_copy(read[0], launch.outputs[0]),
            read,
            [*updated, *launch.outputs],
            plan.multiply_adds if plan and phase != "other" else 0,
            0 if launch.is_in_place else sum([layout.nbytes for layout in launch.outputs]),
        )
        site = self._site(work, phase, launch.scope, launch.source, False)
        calls = calls_in(launch.scope)
        shared, self._calls = _shared_calls(calls, self._calls), calls
        self._count(work, Event(site, launch.start, launch.end, *launch.live, shared, self._enter(phase)))

    def settle(self, phase: str = "forward") -> None:
        undecided, self._undecided = self._undecided, []
        for launch in undecided:
            self._add(launch, phase if launch.phase == "forward" else launch.phase)

    def expect_update(self) -> None:
        self._may_update = True

    def add_launch(self, launch: Launch) -> None:
        op = launch.plan and launch.plan.op
        is_forward = launch.scope is not None or (launch.has_gradients and op and op.kind is Kind.PRODUCT)
        if len(self._undecided) >= MOST_UNDECIDED:
            self.settle()
        if launch.phase == "backward" or (is_forward and launch.phase == "forward"):
            self.settle()
            self._may_update = launch.phase == "backward"
        self._undecided.append(launch)
        if launch.phase == "backward" or not self._may_update:
            self.settle("update" if op and is_optimizers(op) else "forward")
        elif launch.phase == "forward" and (launch.is_in_place or (op and is_optimizers(op))):
            self.settle("update")

    def _read_program(self, instructions: Sequence[Instruction]) -> _Replayed:
        kernels, earlier = [], list[Any]()
        phases = phases_of(instructions)
        self.uses_gpu |= any(buffer.on_gpu for each in instructions for buffer in each.buffers())
        for place, (each, work) in enumerate(zip(instructions, works_of(instructions), strict=True)):
            if not is_internal(each):
                site = self._site(work, phases[place], each.site.scope, each.site.source, True)
                calls = calls_in(each.site.scope)
                kernels.append((place, site, work, _shared_calls(calls, earlier)))
                earlier = calls
        return _Replayed(kernels, arena_bytes(instructions), "backward" in phases)

    def add_replay(self, instructions: Sequence[Instruction], times: Sequence[int], live: Live) -> None:
        """`live` leaves out the host's arena, which has been given back by now. The GPU's is kept."""
        if all(map(is_internal, instructions)):
            return
        self.settle()
        if instructions[0] not in self._programs:
            self._programs[instructions[0]] = self._read_program(instructions)
        kernels, arena, has_backward = self._programs[instructions[0]]
        starts_step = self._enter(kernels[0][1].phase)
        live = live._replace(on_host=live.on_host + arena)
        for place, site, work, shared in kernels:
            self._count(work, Event(site, times[place], times[place + 1], *live, shared, starts_step))
            starts_step = False
        if has_backward:
            self._enter("backward")
        self._phase, self._calls = kernels[-1][1].phase, []
        self._may_update = self._phase != "forward"
