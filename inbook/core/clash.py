"""A clash of shapes as plain data: the operands' dimensions lined up, and what would mend them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

E = TypeVar("E", bound=BaseException)


class Row(NamedTuple):
    name: str  # an operand's, or "expected"
    sizes: tuple[int | str | None, ...]  # one for each column; None where it lacks that dimension
    note: str = ""


class Lineup(NamedTuple):
    """Shapes in columns, so that the sizes that must agree stand one above another."""

    rule: str
    heads: tuple[str, ...]
    rows: tuple[Row, ...]
    clashing: tuple[int, ...]  # the columns that break the rule


class Setting(NamedTuple):
    """An argument of the running layer's constructor."""

    name: str
    old: Any
    new: Any


class Mend(NamedTuple):
    why: str
    after: Lineup
    code: str = ""  # with each operand's name in braces, such as "{input}.flatten(1)"
    setting: Setting | None = None


class Clash(NamedTuple):
    lineup: Lineup
    mends: tuple[Mend, ...] = ()


def with_clash(error: E, clash: Clash | None) -> E:
    """For an `infer` to raise. `apply` then adds what only it knows: where the operands came from."""
    vars(error)["_clash"] = clash
    return error


def clash_of(error: BaseException) -> Clash | None:
    return vars(error).get("_clash")


def lineup_lines(lineup: Lineup) -> list[str]:
    """The columns as text, with carets under those that clash."""
    table = [("", *lineup.heads)]
    table += [(row.name, *("" if size is None else str(size) for size in row.sizes)) for row in lineup.rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.append(("", *("^" * width * (at in lineup.clashing) for at, width in enumerate(widths[1:]))))
    notes = ["", *(row.note for row in lineup.rows), ""]
    lines = (
        "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), note]).rstrip()
        for (name, *cells), note in zip(table, notes, strict=True)
    )
    return [line for line in lines if line]
