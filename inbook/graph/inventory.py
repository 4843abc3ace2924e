"""A model's layers as a tree of plain data: what each holds, and what it cost in one run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inbook.graph.structure import Line

Shapes = tuple[tuple[int, ...], ...]  # of all the tensors that a call took, or gave
# An "idle" layer did nothing. One that is "borrowed" was never called, but another layer read its parameters.
State = Literal["ran", "group", "borrowed", "idle", "unfinished", "failed"]


class Held(NamedTuple):
    """One of a layer's own parameters."""

    name: str
    shape: tuple[int, ...] | None  # None while it is lazy
    elements: int
    bytes: int
    is_trainable: bool
    first_name: str  # the full name that it goes by where the table first lists it
    is_repeat: bool  # it is listed further up too


class Totals(NamedTuple):
    """Each parameter counts once, however many layers share it."""

    parameters: int
    trainable: int
    frozen: int
    shared: int  # listed under several layers
    parameter_bytes: int
    flops: int
    activation_bytes: int


class Failure(NamedTuple):
    message: str
    line: Line


@dataclass(eq=False)
class Entry:
    """A module at one place in the model, or the ops of one kind that a module runs between its layers."""

    path: str
    name: str
    kind: str  # the module's class; empty for ops
    settings: str = ""
    children: list[Entry] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    state: State = "idle"
    calls: int = 0
    # Ordered sets, since a layer may be called with other shapes each time.
    inputs: dict[Shapes, None] = field(default_factory=dict)
    outputs: dict[Shapes, None] = field(default_factory=dict)
    flops: int = 0  # these two leave out the children's
    activation_bytes: int = 0

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Entry]]:
        """This entry and all within it, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)

    def totals(self) -> Totals:
        entries = [entry for _, entry in self.walk()]
        held = [each for entry in entries for each in entry.held]
        distinct = {each.first_name: each for each in held}.values()
        everything = sum(each.elements for each in distinct)
        trainable = sum(each.elements for each in distinct if each.is_trainable)
        return Totals(
            everything,
            trainable,
            everything - trainable,
            sum({each.first_name: each.elements for each in held if each.is_repeat}.values()),
            sum(each.bytes for each in distinct),
            sum(entry.flops for entry in entries),
            sum(entry.activation_bytes for entry in entries),
        )


@dataclass
class Inventory:
    root: Entry
    has_run: bool
    failure: Failure | None
    notes: list[str]
