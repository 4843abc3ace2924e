"""Joins the recordings into one list of ops, in which whatever differs between them is `Varying`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import inbook
from inbook.core.source import Source
from inbook.onnx.exporting.recording import Entry, Recording, Ref, refusal
from inbook.onnx.exporting.sizes import merged

MOST_VARYING_ELEMENTS = 8  # of a constant, such as `torch.tensor(x.shape)`


class Unexplained(Exception):
    """What an op needs can't be written. The message follows the op's name."""


@dataclass(eq=False)
class Value:
    dtype: inbook.dtype
    shape: tuple[Any, ...]
    maker: Step
    name: str = ""  # once it has been written

    @property
    def ndim(self) -> int:
        return len(self.shape)


@dataclass(eq=False)
class Step:
    name: str
    operands: list[Any]  # a Value, a number or None
    attributes: tuple[Any, ...]
    results: list[Value]
    layer: str
    source: Source


def _joined(alike: Sequence[Any]) -> Any:
    first = alike[0]
    if isinstance(first, np.ndarray):
        if all(np.array_equal(first, each, equal_nan=first.dtype.kind == "f") for each in alike):
            return first
        if first.size > MOST_VARYING_ELEMENTS or any(each.shape != first.shape for each in alike):
            return None  # which is refused only if it is needed
        return [merged(each) for each in zip(*(x.ravel().tolist() for x in alike), strict=True)]
    if isinstance(first, tuple | list):
        if any(type(each) is not type(first) or len(each) != len(first) for each in alike):
            raise Unexplained
        parts = [_joined(each) for each in zip(*alike, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    if not all(isinstance(each, int | float) for each in alike) and any(each != first for each in alike):
        raise Unexplained
    return merged(alike)


def _needed(recording: Recording) -> list[int]:
    places = {ref.place for ref in recording.outputs}
    for place in reversed(range(len(recording.entries))):
        entry = recording.entries[place]
        if place in places:
            places.update(each.place for each in entry.operands if type(each) is Ref)
        elif entry.name == "input":
            places.add(place)
    return sorted(places)


def _renumbered(recording: Recording) -> tuple[list[Entry], list[Ref]]:
    places = {old: new for new, old in enumerate(_needed(recording))}

    def moved(operands: Sequence[Any]) -> list[Any]:
        return [Ref(places[x.place], x.output) if type(x) is Ref else x for x in operands]

    entries = [recording.entries[old] for old in places]
    return [each._replace(operands=tuple(moved(each.operands))) for each in entries], moved(recording.outputs)


def merge(recordings: Sequence[Recording], sizes: str) -> tuple[list[Step], list[Value]]:
    """The steps that the outputs need, and the outputs. `sizes` says what the recordings were made at."""
    runs = [_renumbered(each) for each in recordings]
    steps: list[Step] = []
    differs = (
        f"the model runs other ops at other sizes ({sizes}), as a loop or an `if` over a dynamic size does"
    )
    for alike in zip(*(entries for entries, _ in runs), strict=False):
        first = alike[0]
        try:
            wiring = {(x.name, *(each if type(each) is Ref else None for each in x.operands)) for x in alike}
            if len(wiring) > 1:
                raise Unexplained
            operands, attributes, results = (_joined([x[field] for x in alike]) for field in (1, 2, 3))
        except Unexplained:
            raise refusal(differs, first.source) from None
        operands = [steps[x.place].results[x.output] if type(x) is Ref else x for x in operands]
        steps.append(step := Step(first.name, operands, attributes, [], first.layer, first.source))
        step.results = [Value(dtype, shape, step) for dtype, shape in results]
    longest, outputs = max(runs, key=lambda run: len(run[0]))
    if any(len(entries) != len(longest) or ends != outputs for entries, ends in runs):
        raise refusal(differs, longest[min(len(steps), len(longest) - 1)].source)
    return steps, [steps[ref.place].results[ref.output] for ref in outputs]
