"""A recorded step as plain data: kernel calls over buffers. The passes rewrite it, and know nothing else."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inbook.core.array import Array
from inbook.core.layout import Layout
from inbook.core.op import Kind, Op
from inbook.core.source import Source
from inbook.core.state import Scope


class Role(enum.Enum):
    GIVEN = enum.auto()  # an array from outside: an argument, a weight, an optimiser's state
    CONSTANT = enum.auto()
    FLOAT = enum.auto()  # a Python float that may differ at each call
    DERIVED = enum.auto()  # worked out from steady arrays, and again only when one of those changes
    RESULT = enum.auto()  # outlives the call, so each call makes it afresh
    TEMPORARY = enum.auto()  # lies in the arena
    REGISTER = enum.auto()  # lies within one chain, and never reaches memory


@dataclass(eq=False, repr=False)
class Buffer:
    role: Role
    nbytes: int
    index: int = 0  # among the given arrays, or the floats
    array: Array | None = None  # of a constant, and of whatever is steady
    is_steady: bool = False  # it is likely to hold the same values at the next call
    shared: object = None  # what it has in common with any other buffers that it may overlap
    start: int = 0  # in its device's arena
    on_gpu: bool = False

    @property
    def memory(self) -> object:
        return self if self.shared is None else self.shared


class Operand(NamedTuple):
    buffer: Buffer
    offset: int  # in bytes
    layout: Layout

    @property
    def is_whole(self) -> bool:
        return self.layout.is_dense and self.layout.nbytes == self.buffer.nbytes


class Site(NamedTuple):
    source: Source
    scope: Scope
    is_backward: bool


@dataclass(eq=False, repr=False)
class Instruction:
    op: Op
    kernel: str
    layouts: Sequence[Any]  # these and the attributes are the kernel's plan
    attributes: Sequence[int]
    inputs: list[Operand | None]
    outputs: list[Operand]
    site: Site
    updated: Sequence[int] = ()  # the inputs that it writes to
    multiply_adds: int = 0
    chain: list[Instruction] = field(default_factory=list)  # the elementwise ones that are fused after it
    folded: list[Instruction] = field(default_factory=list)  # those that its weights now stand for
    keeps_packed: bool = False
    error: Callable[[Any], Exception] | None = None  # of a check of values, from the kernel's context

    @property
    def is_elementwise(self) -> bool:
        return self.op.kind is Kind.ELEMENTWISE

    @property
    def is_transfer(self) -> bool:
        return self.kernel in ("upload", "download")

    @functools.cached_property
    def is_for_gpu(self) -> bool:
        return not self.is_transfer and any(x.layout.on_gpu for x in (*self.own_reads(), *self.outputs))

    @property
    def members(self) -> list[Instruction]:
        return [self, *self.chain]

    def own_reads(self) -> list[Operand]:
        return [operand for operand in self.inputs if operand is not None]

    def own_writes(self) -> list[Operand]:
        return [*(operand for place in self.updated if (operand := self.inputs[place])), *self.outputs]

    def reads(self) -> Iterator[Operand]:
        return (operand for member in self.members for operand in member.own_reads())

    def writes(self) -> Iterator[Operand]:
        return (operand for member in self.members for operand in member.own_writes())

    def buffers(self) -> dict[Buffer, None]:
        return dict.fromkeys(operand.buffer for operand in (*self.reads(), *self.writes()))


class Derivation(NamedTuple):
    buffers: Sequence[Buffer]
    compute: Callable[[], Sequence[Array]]


@dataclass(eq=False, repr=False)
class Program:
    instructions: list[Instruction]
    derivations: list[Derivation] = field(default_factory=list)
    relied_on: list[Array] = field(default_factory=list)  # by the derivations and the packed weights
    arena_bytes: int = 0
    gpu_arena_bytes: int = 0
    dropped: int = 0  # instructions that the passes found to be needless

    @property
    def uses_gpu(self) -> bool:
        return any(each.is_for_gpu or each.is_transfer for each in self.instructions)

    def keep(self, instructions: list[Instruction]) -> None:
        self.dropped += len(self.instructions) - len(instructions)
        self.instructions = instructions

    def uses(self) -> dict[Buffer, list[int]]:
        """The places of the instructions that read or write each buffer, in order."""
        found: dict[Buffer, list[int]] = {}
        for place, instruction in enumerate(self.instructions):
            for buffer in instruction.buffers():
                found.setdefault(buffer, []).append(place)
        return found

    def rename(self, new_names: dict[Buffer, Buffer]) -> None:
        def renamed(operand: Any) -> Any:
            if operand is None or (buffer := operand.buffer) not in new_names:
                return operand
            while buffer in new_names:
                buffer = new_names[buffer]
            new_names[operand.buffer] = buffer  # so that a long trail is followed once
            return Operand(buffer, operand.offset, operand.layout)

        for instruction in reversed(self.instructions):
            for member in instruction.members:
                member.inputs, member.outputs = (
                    [*map(renamed, member.inputs)],
                    [*map(renamed, member.outputs)],
                )
