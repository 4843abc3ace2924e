"""Finding how far to go along a direction: algorithms 3.5 and 3.6 of Nocedal and Wright."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inbook._tensor import Tensor

# The strong Wolfe conditions: the share of the promised fall in the loss that a step must deliver,
# and the share of the starting slope that may remain.
_FALL, _FLATNESS = 1e-4, 0.9
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    """What was measured `step` along the direction."""

    step: float
    loss: float
    slope: float
    gradient: Tensor


def _cubic_minimum(first: Point, second: Point, least: float, most: float) -> float:
    """Where the cubic with these points' losses and slopes is lowest, within bounds."""
    left, right = (first, second) if first.step <= second.step else (second, first)
    width = np.float64(right.step - left.step)
    with np.errstate(all="ignore"):  # a straight line's minimum is at infinity, and some cubics have none
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        root = np.sqrt(bend**2 - left.slope * right.slope)
        step = right.step - width * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root))
    return (least + most) / 2 if math.isnan(step) else min(max(float(step), least), most)


def _lower_first(first: Point, second: Point) -> tuple[Point, Point]:
    return (second, first) if second.loss < first.loss else (first, second)


def strong_wolfe(
    measure: Callable[[float], Point], start: Point, step: float, retries: int, longest_component: float
) -> Point:
    """Return a point that is lower and flatter than `start`, or the best that `retries` allow."""

    def falls_enough(point: Point) -> bool:
        return point.loss <= start.loss + _FALL * point.step * start.slope

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_FLATNESS * start.slope

    # Stride outwards until a minimum lies between the last two points.
    previous, point = start, measure(step)
    for strides in range(retries):
        if not falls_enough(point) or (strides > 1 and point.loss >= previous.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        least = point.step + 0.01 * (point.step - previous.step)
        previous, point = point, measure(_cubic_minimum(previous, point, least, 10 * point.step))
    else:
        return _lower_first(start, point)[0]

    # Then close in on it.
    low, high = _lower_first(previous, point)
    was_near_an_end = False
    for _ in range(retries - strides):
        least, most = sorted((low.step, high.step))
        if (most - least) * longest_component < _SMALLEST_MOVE:
            break
        step, margin = _cubic_minimum(low, high, least, most), 0.1 * (most - least)
        is_near_an_end = min(step - least, most - step) < margin
        if is_near_an_end and (was_near_an_end or step in (least, most)):  # it would barely narrow
            step, is_near_an_end = min(max(step, least + margin), most - margin), False
        was_near_an_end = is_near_an_end

        point = measure(step)
        if not falls_enough(point) or point.loss >= low.loss:
            low, high = _lower_first(low, point)
        elif is_flat(point):
            return point
        else:
            low, high = point, low if point.slope * (high.step - low.step) >= 0 else high
    return low
