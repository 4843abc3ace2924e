"""The things that the graph view draws: cards, and boxes that hold more of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

ABSENT = -1  # in place of an op that one repeat of a loop lacks
ENTRY, EXIT = -1, -2  # in a link, these stand for the enclosing box itself


class Port(NamedTuple):
    child: int  # a place among a box's children, or ENTRY or EXIT
    number: int


class Output(NamedTuple):
    """A tensor that leaves an item."""

    op: int  # where its op stands, as `Item.first` counts; -1 for a leaf or a bundle
    output: int
    label: str
    is_tracked: bool


class Row(NamedTuple):
    """A line of a card, under its title."""

    kind: Literal["weight", "numbers", "note", "cut"]
    text: str = ""
    detail: str = ""
    which: int = 0  # a weight's position among the op's inputs, or which row of the numbers


class Target(NamedTuple):
    node: int
    port: int
    channel: int


class Trunk(NamedTuple):
    """One tensor's wires within a box. Nodes are the children, then the entries, then the exits."""

    node: int
    port: int
    turn: int  # the row above which it first turns
    channel: int
    lane: int | None  # the track that it follows from there, if it goes further
    targets: list[Target]
    is_tracked: bool


class Grid(NamedTuple):
    """Where things stand in an open box, whatever their sizes."""

    cells: list[tuple[int, int]]  # each node's row and track
    trunks: list[Trunk]
    channels: list[int]  # for each row, how many wires turn above it
    breaks: list[int]  # rows that may start a new column


@dataclass(eq=False, slots=True)
class Item:
    """A loop's repeats are equally long, so an op's place in the root's `ops` says which card shows it."""

    kind: Literal["op", "leaf", "module", "loop", "part"]
    title: str
    ops: list[int]  # the vertices of all its repeats
    path: str = ""  # of its module
    vertex: int = -1  # of a card
    children: list[Item] = field(default_factory=list)  # of a loop, those of one whole repeat
    count: int = 1
    repeat: int = 0  # which that is
    paths: list[str] = field(default_factory=list)  # `path` in each repeat of its loop, where that changes
    likeness: tuple[int, int] = (0, 0)  # see folding.py
    code: int = 0  # of an op: the same each time that one layer runs it from one place

    id: int = 0
    first: int = -1  # where it starts in the root's ops, in the first repeat of the loops around it
    parent: Item | None = None
    place: int = 0  # among its parent's children
    inputs: dict[object, int] = field(default_factory=dict)  # the port of each tensor that comes in
    outputs: dict[object, int] = field(default_factory=dict)
    leaving: list[Output] = field(default_factory=list)  # by port
    links: dict[Port, dict[Port, None]] = field(default_factory=dict)
    tracked: set[Port] = field(default_factory=set)  # the links' sources that have a gradient
    returns: dict[tuple[int, int], None] = field(
        default_factory=dict
    )  # from an exit to the next repeat's entry
    grid: Grid | None = None

    names: list[str] = field(default_factory=list)  # shown after the title: one, or one for each repeat
    model: str = ""  # the variable that holds an outermost module
    closed_name: str = ""  # of a loop over layers
    rows: list[Row] = field(default_factory=list)
    stretched: list[int] = field(default_factory=list)  # the ports whose tensors are broadcast
    main_port: int = 0  # the input that stands in the middle
    width: int = 0
    height: int = 0

    @property
    def stride(self) -> int:
        return len(self.ops) // self.count

    @property
    def input_ports(self) -> int:
        return max(self.inputs.values(), default=-1) + 1

    def walk(self) -> Iterator[Item]:
        yield self
        for child in self.children:
            yield from child.walk()

    def lineage(self) -> list[Item]:
        """From the root down to this."""
        return [*self.parent.lineage(), self] if self.parent else [self]
