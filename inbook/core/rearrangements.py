"""The small changes to one operand that are worth trying as mends, worked out on shapes alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from inbook.core.layout import MAX_RANK, Shape


class Change(NamedTuple):
    why: str
    call: str
    shape: Shape


Changes: TypeAlias = Callable[[Shape], Iterator[Change]]


def transposed(shape: Shape) -> Iterator[Change]:
    if len(shape) >= 2:
        call = ".T" if len(shape) == 2 else ".transpose(-2, -1)"
        yield Change("Swap the last two dimensions", call, (*shape[:-2], shape[-1], shape[-2]))


def batch_swapped(shape: Shape) -> Iterator[Change]:
    if len(shape) > 2:
        yield Change("Swap the first two dimensions", ".transpose(0, 1)", (shape[1], shape[0], *shape[2:]))


def _permuted(why: str, shape: Shape, *order: int) -> Change:
    return Change(why, f".permute{order}", tuple(shape[d] for d in order))


def last_to_second(shape: Shape, what: str = "channels") -> Iterator[Change]:
    if (last := len(shape) - 1) > 1:
        yield _permuted(f"Move the {what} from last to second", shape, 0, last, *range(1, last))


def last_to_first(shape: Shape) -> Iterator[Change]:
    if (last := len(shape) - 1) > 1:
        yield _permuted("Move the channels from last to first", shape, last, *range(last))


def second_to_last(shape: Shape) -> Iterator[Change]:
    if len(shape) > 3:
        yield _permuted("Move the channels from second to last", shape, 0, *range(2, len(shape)), 1)


def flattened(shape: Shape) -> Iterator[Change]:
    if len(shape) > 2:
        yield Change("Flatten each example", ".flatten(1)", (shape[0], math.prod(shape[1:])))


def squeezed(shape: Shape) -> Iterator[Change]:
    for d in reversed(range(len(shape))):
        if shape[d] == 1:
            yield Change("Drop a dimension of size 1", f".squeeze({d})", shape[:d] + shape[d + 1 :])


def unsqueezed(shape: Shape) -> Iterator[Change]:
    for d in range(len(shape) + 1) if len(shape) < MAX_RANK else ():
        yield Change("Add a dimension of size 1", f".unsqueeze({d})", (*shape[:d], 1, *shape[d:]))


def spread_out(shape: Shape, goal: Shape) -> Iterator[Change]:
    """With dimensions of size 1 put in, so that each size stands under the same size of `goal`."""
    for places in itertools.combinations(range(-1, -len(goal) - 1, -1), len(shape)) if shape else ():
        sizes = dict(zip(places, reversed(shape), strict=True))
        if any(goal[d] not in (size, -1) for d, size in sizes.items()):
            continue
        span = range(places[-1], 0)
        added, result = [d - span[0] for d in span if d not in sizes], tuple(sizes.get(d, 1) for d in span)
        if len(added) == 1:
            yield Change("Add a dimension of size 1", f".unsqueeze({added[0]})", result)
        elif added:
            index = ", ".join(":" if d in sizes else "None" for d in span)
            yield Change("Add dimensions of size 1", f"[{index}]", result)
