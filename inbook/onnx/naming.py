"""Gives each weight and node its place in a tree of modules, from the names in the file."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from inbook.nn import Module
from inbook.onnx.network import Path, Step

DEEPEST = 32  # longer paths are joined at the end
_RESERVED = {*dir(Module), *vars(Module()), "cut", "input_names", "output_names", "value_names"}
_RESERVED |= {
    "__slotnames__",
    "_as_written",
    "_calls",
    "_conversions",
    "_group_at",
    "_inputs",
    "_memo",
    "_network",
    "_step",
    "_stored",
    "_weights_by_user",
}


def _path(parts: Sequence[str]) -> Path:
    if len(parts) > DEEPEST:
        parts = [*parts[: DEEPEST - 1], "_".join(parts[DEEPEST - 1 :])]
    return tuple(f"{part}_" if part in _RESERVED or not part else part for part in parts)


def _parents(paths: Iterable[Path]) -> set[Path]:
    return {path[:depth] for path in paths for depth in range(1, len(path))}


def _node_parts(step: Step) -> list[str]:
    parts, outer = list[str](), None
    for scope in filter(None, step.name.split("/")):
        # PyTorch names the child "0" of "layer1" as "/layer1/layer1.0".
        parts += filter(None, (scope.removeprefix(f"{outer}.") if outer else scope).split("."))
        outer = scope
    return parts or [step.operator]


class _Free:
    """Hands out paths. One that is taken gets a number."""

    def __init__(self, taken: set[Path]) -> None:
        self.taken, self.counts = taken, collections.Counter[Path]()

    def like(self, wanted: Path) -> Path:
        path = wanted
        while path in self.taken:
            self.counts[wanted] += 1
            path = (*wanted[:-1], f"{wanted[-1]}_{self.counts[wanted]}")
        self.taken.add(path)
        return path


def weight_paths(names: Iterable[str]) -> dict[str, Path]:
    """Split at the dots, so that a state dict's keys are the file's names."""
    wanted = {name: _path(name.split(".")) for name in names}
    free = _Free(_parents(wanted.values()))
    return {name: free.like(path) for name, path in wanted.items()}


def place_steps(steps: Sequence[Step], weights: Iterable[Path]) -> None:
    taken = set(weights)
    for step in steps:
        step.path = ()
        for part in _path(_node_parts(step)):
            while (*step.path, part) in taken:
                part += "_"
            step.path += (part,)
    free = _Free(taken | _parents(step.path for step in steps))
    for step in steps:
        step.path = free.like(step.path)
