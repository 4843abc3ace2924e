"""Each family's rule for shapes, as a `Lineup`. These run only after a call has failed."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from inbook.core.clash import Lineup, Row
from inbook.core.layout import Shape

Shapes: TypeAlias = Mapping[str, Shape]  # by operand
# A dimension's name, or its place counted from the end of those that broadcast.
Label: TypeAlias = str | int


def _by_label(
    rule: str,
    heads: Mapping[Label, str],
    operands: Mapping[str, Mapping[Label, int]],
    stretching: Collection[Label],
) -> Lineup:
    rows = tuple(Row(name, tuple(map(sizes.get, heads))) for name, sizes in operands.items())
    clashing = (
        at
        for at, label in enumerate(heads)
        if len({row.sizes[at] for row in rows} - {None, 1 if label in stretching else None}) > 1
    )
    return Lineup(rule, tuple(heads.values()), rows, tuple(clashing))


def _ending_in(shape: Shape, *labels: str) -> dict[Label, int]:
    return dict(zip((*range(len(labels) - len(shape), 0), *labels), shape, strict=True))


def _batch_heads(shapes: Shapes) -> dict[Label, str]:
    return dict.fromkeys(range(2 - max(map(len, shapes.values())), 0), "batch")


def broadcast(shapes: Shapes) -> Lineup:
    heads: dict[Label, str] = {d: f"dim {d}" for d in range(-max(map(len, shapes.values())), 0)}
    rule = "Shapes line up at their ends. Sizes must match, or be 1."
    return _by_label(rule, heads, {name: _ending_in(shape) for name, shape in shapes.items()}, heads)


def stretch(shapes: Shapes, fixed: str) -> Lineup:
    """Broadcasting to the shape of one operand. A size of -1 in that is `expand`'s "as it is"."""
    lineup = broadcast(shapes)
    goals = next(row.sizes for row in lineup.rows if row.name == fixed)
    others = [row.sizes for row in lineup.rows if row.name != fixed]

    def fits(size: object, goal: object) -> bool:
        if goal == -1:
            return size is not None
        return size is None or (goal is not None and size in (1, goal))

    clashing = (at for at, goal in enumerate(goals) if not all(fits(sizes[at], goal) for sizes in others))
    whose = "those of the tensor written to" if fixed == "self" else f"the {fixed} ones"
    rule = f"Shapes line up at their ends. Sizes must match {whose}, or be 1."
    return lineup._replace(rule=rule, clashing=tuple(clashing))


def product(shapes: Shapes, ranks: Shape = ()) -> Lineup:
    """With `ranks`, the operands must have those, and nothing broadcasts."""
    (left_name, left), (right_name, right) = shapes.items()
    operands = {
        left_name: _ending_in(left, *("rows", "inner")[-len(left) :]),
        right_name: _ending_in(right, *("inner", "columns")[: len(right)]),
    }
    batch = _batch_heads(shapes)
    named = [label for label in ("rows", "inner", "columns") if any(label in x for x in operands.values())]
    heads = batch | {label: label for label in named}
    rule = "The inner sizes must match."
    if batch:
        rule = f"The inner sizes must match, and batch sizes {'too' if ranks else 'match or be 1'}."
    lineup = _by_label(rule, heads, operands, () if ranks else batch)
    if ranks and ranks != (len(left), len(right)):
        rule = f"The operands must have {ranks[0]} and {ranks[1]} dimensions."
        return lineup._replace(rule=rule, clashing=tuple(range(len(batch) or len(heads))))
    return lineup


def contraction(shapes: Shapes, subscripts: Sequence[Sequence[Label]]) -> Lineup:
    heads = {label: label if isinstance(label, str) else "..." for labels in subscripts for label in labels}
    operands = {
        name: dict(zip(labels, shape, strict=True))
        for (name, shape), labels in zip(shapes.items(), subscripts, strict=True)
    }
    return _by_label("Sizes under one subscript must match, or be 1.", heads, operands, heads)


def attention(shapes: Shapes) -> Lineup:
    labels = {"query": ("queries", "features"), "key": ("keys", "features"), "value": ("keys", "outputs")}
    batch = _batch_heads(shapes)
    heads = batch | {label: label for label in ("queries", "keys", "features", "outputs")}
    operands = {name: _ending_in(shape, *labels[name]) for name, shape in shapes.items()}
    return _by_label("Keys need the queries' features, and one value each.", heads, operands, batch)


def _padded(sizes: Sequence[int | str | None], length: int) -> tuple[int | str | None, ...]:
    return (*sizes, *[None] * (length - len(sizes)))


def alike(shapes: Shapes, joined: int | None = None) -> Lineup:
    """One shape for all, but for the dimension that they are joined along."""
    rank = max(map(len, shapes.values()))
    rows = tuple(Row(name, _padded(shape, rank)) for name, shape in shapes.items())
    free = None if joined is None else joined + rank * (joined < 0)
    columns = [{row.sizes[at] for row in rows} for at in range(rank)]
    clashing = (at for at, sizes in enumerate(columns) if None in sizes or (len(sizes) > 1 and at != free))
    if free is None:
        rule = "The shapes must be the same."
    else:
        rule = f"The shapes must be the same, except in dimension {free}, where they are joined."
        clashing = clashing if 0 <= free < rank else (at for at in range(rank))
    return Lineup(rule, tuple(f"dim {d}" for d in range(rank)), rows, tuple(clashing))


def classes(shapes: Shapes) -> Lineup:
    scores, target = shapes["input"], shapes["target"]
    place = min(1, len(scores) - 1)
    given = (*_padded(target[:place], place), None, *target[place:])
    width = max(len(scores), len(given))
    rows = Row("input", _padded(scores, width)), Row("target", _padded(given, width))
    heads = (*("batch", "classes")[1 - place :], *[""] * (width - place - 1))
    clashing = (at for at in range(width) if at != place and rows[0].sizes[at] != rows[1].sizes[at])
    rule = "The target holds class indices, so it has the input's shape without the classes."
    return Lineup(rule, heads, rows, tuple(clashing))


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = list(zip(first, second, strict=False))
    return next((at for at, (one, other) in enumerate(pairs) if one != other), len(pairs))


def reshape(shape: Shape, wanted: Shape) -> Lineup:
    """The sizes that the two shapes share at each end stand together, and the rest must multiply alike."""
    start = _shared_length(shape, wanted)
    end = _shared_length(shape[start:][::-1], wanted[start:][::-1])
    width = max(len(shape), len(wanted))

    def row(name: str, sizes: Shape) -> Row:
        count = math.prod(size for size in sizes if size != -1)
        note = f"a multiple of {count:,}" if -1 in sizes else f"{count:,} element{'s' * (count != 1)}"
        cut = len(sizes) - end
        return Row(name, (*_padded(sizes[:cut], width - end), *sizes[cut:]), note)

    fits = math.prod(shape) == math.prod(wanted) and min(wanted, default=0) >= 0
    rows = row("input", shape), row("wanted", wanted)
    clashing = () if fits else tuple(range(start, width - end))
    return Lineup("The number of elements must stay the same.", ("",) * width, rows, clashing)


class Dim(NamedTuple):
    """What a layer asks of one dimension. The label "..." stands for any number of dimensions."""

    label: str
    size: int | None = None
    least: int = 0

    def admits(self, size: int) -> bool:
        return size >= self.least and self.size in (None, size)

    @property
    def shown(self) -> int | str:
        return self.size if self.size is not None else f">={self.least}" if self.least > 1 else "any"


Form: TypeAlias = Sequence[Dim]
ANY_DIMS = Dim("...")


def form_for(shape: Shape, forms: Sequence[Form]) -> list[Dim]:
    """The form that has this shape's rank, or else the first."""
    spelled = [
        [
            each
            for dim in form
            for each in ([Dim("")] * (len(shape) - len(form) + 1) if dim is ANY_DIMS else [dim])
        ]
        for form in forms
    ]
    return next((form for form in spelled if len(form) == len(shape)), spelled[0])


def expected(name: str, shape: Shape, forms: Sequence[Form]) -> Lineup:
    form = form_for(shape, forms)
    width = max(len(shape), len(form))
    rows = Row(name, _padded(shape, width)), Row("expected", _padded([dim.shown for dim in form], width))
    clashing = (
        at for at in range(width) if at >= min(len(shape), len(form)) or not form[at].admits(shape[at])
    )
    heads = (*(dim.label for dim in form), *[""] * (width - len(form)))
    if len(form) != len(shape):
        rule = f"The {name} must have {len(form)} dimension{'s' * (len(form) != 1)}, and has {len(shape)}."
    else:
        rule = f"The {name} must have the expected sizes."
    return Lineup(rule, heads, rows, tuple(clashing))
