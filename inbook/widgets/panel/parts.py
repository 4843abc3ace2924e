"""A panel's words and geometry, worked out once. The browser and the picture both paint from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inbook.widgets.view import to_json


class Tile(NamedTuple):
    figure: str
    title: str
    detail: str


@dataclass(slots=True)
class Block:
    start: float  # on the chart's axis
    end: float
    top: float  # in pixels
    height: float
    tone: str  # a phase, or "memory"
    is_strong: bool
    label: str
    tip: str


@dataclass(slots=True)
class Chart:
    title: str
    extent: float  # of the axis, which starts at 0
    unit: str  # empty where the axis counts
    height: float
    blocks: list[Block]
    levels: list[tuple[float, str]]  # labels down the left side, each with its height
    legend: Sequence[tuple[str, str]]  # tones and their meanings


@dataclass(slots=True)
class Row:
    name: str
    detail: str
    cells: list[str]
    selection: dict[str, Any]
    facts: list[tuple[str, str]]  # shown while it is selected
    lit: list[int]  # the blocks that stand out meanwhile
    tags: list[str] = field(default_factory=list)
    bar: list[tuple[str, float]] = field(default_factory=list)  # tones, and their shares of the room
    order: list[float] = field(default_factory=list)  # sorts by each cell


@dataclass(slots=True)
class Table:
    label: str  # on its button
    heading: str  # over the names
    headings: Sequence[str]
    rows: list[Row]
    words: int = 0  # how many of the cells come before the numbers
    spare: Sequence[int] = ()  # the cells that a narrow view leaves out
    left_out: int = 0  # rows
    is_code: bool = False  # whether the rows' details are source code


@dataclass(slots=True)
class Panel:
    tiles: list[Tile]
    notes: list[str]
    chart: Chart | None = None
    tables: dict[str, Table] = field(default_factory=dict)
    hint: str = ""

    def packed(self) -> str:
        return to_json(_plain(self))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        return {name: _plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return float(f"{value:.7g}") if isinstance(value, float) else value
