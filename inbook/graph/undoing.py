"""Runs a model for a look, then puts back whatever the run changed."""

from __future__ import annotations

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from inbook.core.array import Array, Storage
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase
from inbook.ops.generator import default_generator


class Journal:
    """Copies each array just before it is first written to. Random states are arrays too."""

    def __init__(self) -> None:
        self.fresh: set[int] = set()  # ids of storages that the run made itself, and keeps alive
        self._copies: dict[int, tuple[Array, Array, int, Any]] = {}
        self._changes: dict[Storage, Any] = {}
        self._gradients: dict[int, tuple[Any, Any]] = {}

    def note(self, array: Array) -> None:
        storage = array.storage
        if id(storage) not in self.fresh and id(array) not in self._copies:
            # A hidden layout may be revealed meanwhile, and an expanded one has elements that coincide.
            kept = array.converted(array.layout.reported.like())
            self._copies[id(array)] = array, kept, storage.version, storage.last_write
            self._changes.setdefault(whole := storage.original or storage, whole.last_change)

    def note_gradient(self, tensor: Any) -> None:
        """The run may call backward() or zero_grad() itself."""
        self._gradients.setdefault(id(tensor), (tensor, tensor._grad))

    def undo(self) -> None:
        for tensor, gradient in self._gradients.values():
            tensor._grad = gradient
        for array, kept, version, last_write in reversed(self._copies.values()):
            array.assign(kept)
            array.storage.version, array.storage.last_write = version, last_write
        for storage, change in self._changes.items():
            storage.last_change = change


def _tensors_in(values: Any) -> Iterator[TensorBase]:
    if isinstance(values, TensorBase):
        yield values
    elif isinstance(values, tuple | list | dict):
        for value in values.values() if isinstance(values, dict) else values:
            yield from _tensors_in(value)


def tensors_in(*values: Any) -> list[Any]:
    """The tensors in any nest of tuples, lists and dicts."""
    return list(_tensors_in(values))


def is_lazy(tensor: Any) -> bool:
    return hasattr(tensor, "materialize")


def modules_of(model: Any) -> list[Any]:
    """A module and all within it. A bound method stands for its module, and a plain function has none."""
    return list(getattr(getattr(model, "__self__", model), "modules", list)())


def ready_to_run(model: Any) -> Any:
    """The model, or a copy if a run would fix the sizes of its lazy layers."""
    has_lazy = any(getattr(module, "has_uninitialized_params", bool)() for module in modules_of(model))
    return copy.deepcopy(model) if has_lazy else model


_FIELDS = ("_array", "_origin", "_edge", "_base")


@contextmanager
def undone_afterwards(model: Any, inputs: Any) -> Iterator[Journal]:
    """Puts back writes to any tensor, the random states, and the modules' attributes, lists and dicts."""
    attributes = [vars(module) for module in modules_of(model)]
    containers = [
        *attributes,
        *(x for each in attributes for x in each.values() if isinstance(x, dict | list)),
    ]
    contents = [(container, container.copy()) for container in containers]
    tensors = [
        (x, [getattr(x, name) for name in _FIELDS]) for x in tensors_in(inputs, attributes) if not is_lazy(x)
    ]
    seeds = random.getstate(), np.random.get_state(), default_generator._ready_state()
    state, journal = current.state, Journal()
    for tensor, _ in tensors:
        journal.note_gradient(tensor)
    outer, state.before_write = state.before_write, journal.note
    try:
        yield journal
    finally:
        state.before_write = outer
        journal.undo()
        for container, before in contents:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(before)
        for tensor, fields in tensors:
            for name, value in zip(_FIELDS, fields, strict=True):
                setattr(tensor, name, value)
        random.setstate(seeds[0])
        np.random.set_state(seeds[1])
        default_generator._state = seeds[2]
