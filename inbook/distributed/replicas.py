"""Keeps the ranks' copies of a model alike, and notices when they are not."""

from __future__ import annotations

import math
from collections.abc import Iterable

import inbook
from inbook._tensor import Tensor
from inbook.distributed.engine import ReduceOp
from inbook.distributed.packing import flat, in_groups, spread
from inbook.distributed.world import Drift, World

LEAST_DRIFT = 1e-4  # rounding on different processors stays well below
CHECK_EVERY = 64  # steps; and at each power of two before that


def copy_from(world: World, source: int, tensors: Iterable[Tensor]) -> None:
    for group in in_groups(tensors):
        spread(world.broadcast(flat(group), source)(), group)


def average(world: World, tensors: Iterable[Tensor]) -> None:
    for group in in_groups(each for each in tensors if each.is_floating_point()):
        spread(world.reduce(flat(group) / world.size, ReduceOp.SUM)(), group)


def is_check_due(step: int) -> bool:
    return step > 0 and (step % CHECK_EVERY == 0 or step.bit_count() == 1)


def fingerprint(weights: Iterable[Tensor]) -> float:
    return math.fsum(float(each.sum(dtype=inbook.float64).nan_to_num()) / 2**32 for each in weights)


def measure_drift(world: World, step: int, weights: dict[str, Tensor]) -> Drift | None:
    """The furthest that any rank's weight is from rank 0's. All the ranks call this, and find the same."""
    distances = []
    for weight in weights.values():
        first = world.broadcast(weight.detach().clone(), 0)().double()
        size = max(float(first.norm()), float(weight.double().norm()))
        distances.append(float((weight - first).norm()) / size if size else 0)
    table = world.gather(inbook.tensor(distances, dtype=inbook.float64).nan_to_num(0))()
    rank, place = divmod(int(table.argmax()), len(weights))
    return Drift(step, rank, list(weights)[place], float(table.max())) if table.max() > LEAST_DRIFT else None
