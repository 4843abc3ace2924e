"""An ONNX graph as plain data: what is left of a file once it has been read and checked."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from inbook.core.dtypes import dtype

Path: TypeAlias = tuple[str, ...]  # from the model down to a module or a weight

SHAPE_READERS = ("Shape", "Size")
_RANDOM = ("Dropout",)


class Port(NamedTuple):
    """An input, as the file declares it. A size may be a symbol."""

    dtype: dtype | None = None
    shape: tuple[int | str, ...] | None = None


@dataclass(slots=True, eq=False)
class Step:
    """One node. An empty name stands for an input or an output that is left out."""

    name: str
    operator: str
    opset: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    trains: bool = False  # the file has it in training mode
    path: Path = ()


# With slots, a compiled step doesn't guard what this holds. None of it changes.
@dataclass(slots=True, eq=False)
class Network:
    """A value is *known* if it follows from constants and shapes alone, and otherwise *live*.

    Known values are worked out aside, so they are in no history, and a compiled step can reshape by them.
    """

    steps: list[Step]
    inputs: dict[str, Port]
    outputs: tuple[str, ...]
    constants: dict[str, np.ndarray]
    weights: dict[str, Path]
    known_makers: dict[str, Step] = field(init=False)
    live_steps: list[Step] = field(init=False)

    def __post_init__(self) -> None:
        self.known_makers, self.live_steps = {}, []
        for step in self.steps:
            has_known_inputs = all(self.is_known(name) for name in step.inputs if name)
            if step.operator in SHAPE_READERS or (has_known_inputs and step.operator not in _RANDOM):
                self.known_makers |= dict.fromkeys(filter(None, step.outputs), step)
            else:
                self.live_steps.append(step)

    def is_known(self, name: str) -> bool:
        return name in self.constants or name in self.known_makers

    def is_activation(self, name: str) -> bool:
        return bool(name) and not self.is_known(name) and name not in self.weights

    def value_names(self) -> list[str]:
        made = (name for step in self.live_steps for name in step.outputs if name)
        return [*self.inputs, *made]

    def between(self, inputs: Sequence[str] | None, outputs: Sequence[str]) -> Network:
        """The part that the outputs need. With `inputs`, it starts from just those values."""
        self._check_names([*(inputs or ()), *outputs])
        starts, needed, steps = set(inputs or ()), set(outputs), []
        for step in reversed(self.steps):
            kept = tuple(name if name in needed and name not in starts else "" for name in step.outputs)
            if any(kept):
                steps.append(replace(step, outputs=kept))
                needed.update(step.inputs)
        ports = {name: port for name, port in self.inputs.items() if name in needed}
        if inputs is not None:
            if lacking := [name for name in ports if name not in starts]:
                raise ValueError(f"these outputs also depend on {lacking}; add them to the inputs")
            ports = {name: self.inputs.get(name, Port()) for name in inputs}
        needed -= starts
        constants = {name: values for name, values in self.constants.items() if name in needed}
        weights = {name: path for name, path in self.weights.items() if name in needed}
        return Network(steps[::-1], ports, tuple(outputs), constants, weights)

    def _check_names(self, names: Iterable[str]) -> None:
        offered = self.value_names()
        others = {*offered, *self.constants, *self.known_makers, *self.weights}
        for name in names:
            if name not in others:
                alike = [each for step in self.steps if step.name == name for each in step.outputs if each]
                alike = alike or difflib.get_close_matches(name, offered, 3)
                advice = f"did you mean {' or '.join(map(repr, alike))}?" if alike else "see value_names"
                raise KeyError(f"the model has no value {name!r}; {advice}")
