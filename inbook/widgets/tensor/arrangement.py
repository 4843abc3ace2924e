"""Which axes are drawn, and how much of each. static/tensor_data.js has the same rules for the browser."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inbook.core.array import Array
from inbook.graph.elements import part_of

Shape = Sequence[int]
Axes = dict[str, int | None]

ROLES = ("tiles", "channels", "rows", "columns")
USED_ROLES = {"heatmap": ROLES[2:], "grid": ROLES, "images": ROLES, "line": ROLES[3:], "histogram": ()}
MOST_CELLS, LONGEST_SIDE, LONGEST_LINE = 2**19, 512, 1024


def guess(shape: Shape, is_weight: bool, is_bytes: bool) -> tuple[str, Axes]:
    """The mode and the axes that a tensor of this shape most likely wants."""
    rank = len(shape)
    long = [axis for axis in range(rank) if shape[axis] > 1]

    def last(*axes: int | None) -> Axes:
        return dict(zip(ROLES, (None, None, None, None, *axes)[-4:], strict=True))

    if len(long) < 2:
        return "line" if math.prod(shape) > 32 else "heatmap", last(*(long or range(rank)[-1:]))
    *outer, rows, columns = long
    side, before = min(shape[rows], shape[columns]), shape[rows - 1] if rows else None
    if not outer:
        is_picture = side >= 16 and (is_bytes or before == 1) and not is_weight
        return "images" if is_picture else "heatmap", last(rows, columns)
    if shape[columns] in (3, 4) and min(shape[outer[-1]], shape[rows]) >= 16 and not is_weight:
        return "images", last(*outer[-2:-1], columns, outer[-1], rows)
    if before == 3 and side >= (3 if is_weight and len(outer) > 1 else 16):
        return "images", last(*outer, rows, columns)
    if len(outer) > 1 and (is_weight or max(shape[rows], shape[columns]) <= 3):
        return "grid", last(*long)
    axes = last(outer[-1], None, rows, columns)
    if before == 1 and side >= 8 and not is_weight:
        return "images", axes
    return "grid" if max(shape[rows], shape[columns]) <= 128 else "heatmap", axes


def _index(value: Any, size: int, what: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"show: {what} must be an integer, got {type(value).__name__}")
    index = operator.index(value)
    if not -size <= index < size:
        raise IndexError(f"show: {what} is {index}, which is out of range for {size:,}")
    return index % size


def _listed(value: Any, name: str, lengths: Sequence[int], wanted: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple):
        raise TypeError(f"show: {name} must be {wanted}, got {type(value).__name__}")
    if len(value) not in lengths:
        raise ValueError(f"show: {name} must be {wanted}, got {value!r}")
    return value


def checked_axes(axes: Any, shape: Shape) -> Axes:
    """Every role, with its axis or None."""
    if not isinstance(axes, Mapping):
        listed = _listed(
            axes, "axes", range(1, 5), f"a tuple of one to four axes, or a dict with keys from {ROLES}"
        )
        roles = ("tiles", "rows", "columns") if len(listed) == 3 else ROLES[-len(listed) :]
        axes = dict(zip(roles, listed, strict=True))
    for role in axes.keys() - set(ROLES):
        raise ValueError(f"show: the keys of axes are {ROLES}, got {role!r}")
    given = {
        role: _index(axis, len(shape), f"the axis for {role}")
        for role, axis in axes.items()
        if axis is not None
    }
    if len(set(given.values())) < len(given):
        raise ValueError(f"show: an axis can be drawn only once, got {given}")
    return {role: given.get(role) for role in ROLES}


def checked_position(position: Any, shape: Shape) -> tuple[int, ...]:
    """An index for every axis."""
    if not isinstance(position, Mapping):
        wanted = f"a tuple with an index for each of the {len(shape)} axes, or a dict from axis to index"
        position = dict(enumerate(_listed(position, "position", [len(shape)], wanted)))
    given = {_index(axis, len(shape), "an axis in position"): index for axis, index in position.items()}
    return tuple(
        _index(given.get(axis, 0), max(size, 1), f"the position on axis {axis}")
        for axis, size in enumerate(shape)
    )


def checked_zoom(zoom: Any) -> tuple[int, ...] | None:
    """How many rows and columns to show, or None for all."""
    if zoom is None:
        return None
    counts = _listed(zoom, "zoom", [2], "None or (rows, columns)")
    if not all(hasattr(count, "__index__") and count > 0 for count in counts):
        raise ValueError(f"show: zoom must be two positive integers, got {zoom!r}")
    return tuple(map(operator.index, counts))


class Span(NamedTuple):
    """The part of an axis that is on show. Each cell stands for `step` elements."""

    axis: int | None
    start: int
    extent: int
    step: int


def visible_spans(shape: Shape, mode: str, axes: Axes, position: Shape, zoom: Shape | None) -> list[Span]:
    """A span for each of ROLES."""
    used = [axes[role] if role in USED_ROLES[mode] else None for role in ROLES]
    if mode == "images" and used[1] is not None and shape[used[1]] not in (3, 4):
        used[1] = None
    sizes = [1 if axis is None else shape[axis] for axis in used]
    side = max(sizes[2:])
    if mode == "grid" and sizes[1] > 1:
        page = [16 if side <= 8 else 8 if side <= 32 else 4] * 2
    else:
        page = [64 if side <= 32 else 16 if side <= 128 else 8, 4]
    extents = list(map(min, sizes, [*page, *(zoom or sizes[2:])]))
    most = min(LONGEST_SIDE, math.isqrt(MOST_CELLS // (extents[0] * extents[1])))
    most = LONGEST_LINE if mode == "line" else most
    steps = [1, 1, *(-(-extent // most) for extent in extents[2:])]
    return [
        Span(axis, 0 if axis is None else min(position[axis], size - extent), extent, step)
        for axis, size, extent, step in zip(used, sizes, extents, steps, strict=True)
    ]


def visible_part(array: Array, spans: Sequence[Span], position: Shape) -> Array:
    """A view of what the spans cover, with an axis for each of ROLES."""
    strides = array.layout.strides
    starts = {span.axis: span.start for span in spans}
    offset = sum(starts.get(axis, position[axis]) * stride for axis, stride in enumerate(strides))
    own_strides = [0 if span.axis is None else strides[span.axis] for span in spans]
    return part_of(array, [span.extent for span in spans], own_strides, offset)


def subscript(shape: Shape, spans: Sequence[Span], position: Shape) -> str:
    """The visible part, as one would index it: `[3, 0:16, :, :]`."""
    parts = list(map(str, position))
    for axis, start, extent, _ in spans:
        if axis is not None:
            parts[axis] = ":" if extent == shape[axis] else f"{start}:{start + extent}"
    return f"[{', '.join(parts)}]"
