"""Thins the visible part of a tensor down to what a screen can show, and loses no NaN or infinity."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inbook.core.array import Array
from inbook.core.dtypes import dtype
from inbook.graph.elements import decoded, distinct, stored

MOST_AT_ONCE = 2**20  # bounds the temporary memory


class Block(NamedTuple):
    """For each cell: its first element, or else a NaN or infinity from inside it; and its extremes."""

    values: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def _extremes(part: np.ndarray, steps: Sequence[int], kind: dtype) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's least and greatest element. A NaN takes over both."""
    slowest_first = sorted(range(part.ndim), key=lambda axis: -part.strides[axis])
    if part.size <= MOST_AT_ONCE:
        lows = highs = decoded(part, kind)
        for axis in reversed(slowest_first):
            if steps[axis] > 1:
                starts = np.arange(0, part.shape[axis], steps[axis])
                lows, highs = (
                    np.minimum.reduceat(lows, starts, axis),
                    np.maximum.reduceat(highs, starts, axis),
                )
        return lows, highs
    axis = next(axis for axis in slowest_first if part.shape[axis] > 1)
    size, step = part.shape[axis], steps[axis]
    cut = max(size // step // 2, 1) * step if size > step else size // 2
    lows, highs = zip(*(_extremes(half, steps, kind) for half in np.split(part, [cut], axis)), strict=True)
    if size > step:
        return np.concatenate(lows, axis), np.concatenate(highs, axis)
    return np.minimum(*lows), np.maximum(*highs)


def read_block(array: Array, steps: Sequence[int], scans: bool) -> Block:
    """Cut an array into cells of `steps`. Unless it `scans`, it reads only each cell's first element."""
    kind = array.layout.dtype
    values = decoded(stored(array)[tuple(slice(None, None, step) for step in steps)].copy(), kind)
    if not scans or max(steps) == 1:
        return Block(values, values, values)
    lows, highs = (
        np.broadcast_to(end, values.shape) for end in _extremes(stored(distinct(array)), steps, kind)
    )
    return Block(np.where(np.isfinite(highs), np.where(np.isfinite(lows), values, lows), highs), lows, highs)
