"""Decides, from `map_location`, which device each block of a file goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from inbook._tensor import Tensor
from inbook.backend import gpu
from inbook.core.array import Array
from inbook.core.devices import device, wants_gpu
from inbook.core.tensor_base import made_here

MapLocation: TypeAlias = (
    str | device | Mapping[str, str | device] | Callable[[Tensor, str], Tensor | None] | None
)


def placer(map_location: MapLocation) -> Callable[[Array, str], Array]:
    """A function from a row of elements on the host, and the device it was saved from, to the row to use."""
    if not (isinstance(map_location, Mapping) or callable(map_location)):
        wants_gpu(map_location)  # so that a bad one is refused before the file is read

    def place(row: Array, saved_on: str) -> Array:
        target = None
        if isinstance(map_location, Mapping):
            target = map_location.get(saved_on)
        elif not callable(map_location):
            target = map_location
        elif (chosen := map_location(made_here(row, "load"), saved_on)) is not None:
            return _standing_for(row, chosen)
        goes_back = target is None and saved_on.startswith("cuda") and gpu.machine.count() > 0
        return row.converted(row.layout.on(True)) if wants_gpu(target, goes_back) else row

    return place


def _standing_for(row: Array, chosen: object) -> Array:
    array = chosen._array if isinstance(chosen, Tensor) else None
    if array is None or array.layout.on(False) is not row.layout or array.storage.is_read_only:
        raise RuntimeError(
            "load: map_location must return the storage that it is given, its .cuda(), or None"
        )
    return array
