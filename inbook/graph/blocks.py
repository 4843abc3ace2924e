"""Thins the visible part of a tensor down to what a screen can show, and loses no NaN or infinity."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from inbook._tensor import Tensor
from inbook.core.array import Array
from inbook.core.dtypes import dtype
from inbook.core.state import observed_by
from inbook.core.tensor_base import made_here
from inbook.graph.elements import decoded, distinct, part_of, stored
from inbook.ops.joining import cat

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


def _extreme_on_gpu(array: Array, steps: Sequence[int], reduce: Callable[..., Tensor]) -> np.ndarray:
    """One of `_extremes`, so that only the cells' figures cross to the host."""
    cells = made_here(array, "show")
    with observed_by(None):
        for axis in sorted(range(cells.ndim), key=lambda axis: -steps[axis]):
            size, step = cells.shape[axis], steps[axis]
            if size > 1 and step > 1:
                whole, rest = cells.split([size - size % step, size % step], axis)
                pieces = (
                    [reduce(whole.unflatten(axis, (size // step, step)), axis + 1)] if size >= step else []
                )
                cells = cat(pieces + ([reduce(rest, axis, True)] if size % step else []), axis)
    return decoded(stored(cells._array), array.layout.dtype)


def read_block(array: Array, steps: Sequence[int], scans: bool) -> Block:
    """Cut an array into cells of `steps`. Unless it `scans`, it reads only each cell's first element."""
    layout, kind = array.layout, array.layout.dtype
    shape = [-(-size // step) for size, step in zip(layout.shape, steps, strict=True)]
    strides = [stride * step for stride, step in zip(layout.strides, steps, strict=True)]
    values = decoded(stored(part_of(array, shape, strides)).copy(), kind)
    if not scans or max(steps) == 1:
        return Block(values, values, values)
    if layout.on_gpu:
        ends = tuple(_extreme_on_gpu(distinct(array), steps, each) for each in (Tensor.amin, Tensor.amax))
    else:
        ends = _extremes(stored(distinct(array)), steps, kind)
    lows, highs = (np.broadcast_to(end, values.shape) for end in ends)
    return Block(np.where(np.isfinite(highs), np.where(np.isfinite(lows), values, lows), highs), lows, highs)
