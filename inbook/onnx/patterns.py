"""Finds a layer that an exporter spelt out, and runs it as one node: quicker, and with less rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from inbook.onnx.network import Network, Step

# An operator and its inputs' patterns; a name for any value; or a number, for a constant.
Pattern: TypeAlias = tuple[Any, ...] | str | float
# What each name stands for. "axis" is that of all the reductions.
Match: TypeAlias = dict[str, Any]
Fused: TypeAlias = tuple[str, tuple[str, ...], dict[str, Any]]

_COMMUTING = ("Add", "Mul")
_OPSET = 20

_CENTRED = ("Sub", "x", ("ReduceMean", "x"))
_NORMAL = ("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean", ("Pow", _CENTRED, 2)), "epsilon")))
_GATE = ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1)


class _Matcher:
    def __init__(self, network: Network) -> None:
        self.constants = network.constants
        self.makers = {step.outputs[0]: step for step in network.live_steps}

    def number(self, name: str) -> Any:
        values = self.constants.get(name)
        return values.item() if values is not None and values.ndim == 0 else None

    def _kept_axis(self, step: Step) -> Any:
        given = self.constants.get(step.inputs[1]) if step.inputs[1:] else step.attributes.get("axes")
        is_single = given is not None and getattr(given, "shape", (len(given),)) == (1,)
        return (
            int(given[0]) if given is not None and is_single and step.attributes.get("keepdims", 1) else None
        )

    def matches(self, pattern: Pattern, name: str, found: Match) -> Iterator[Match]:
        if isinstance(pattern, str):
            if found.get(pattern, name) == name:
                yield found | {pattern: name}
        elif not isinstance(pattern, tuple):
            if math.isclose(self.number(name) or 0, pattern, rel_tol=1e-7):
                yield found
        elif (step := self.makers.get(name)) and step.operator == pattern[0]:
            if step.operator.startswith("Reduce"):
                if (axis := self._kept_axis(step)) is None or found.get("axis", axis) != axis:
                    return
                found = found | {"axis": axis}
            for inputs in [step.inputs, step.inputs[::-1]][: 1 + (step.operator in _COMMUTING)]:
                for first in self.matches(pattern[1], inputs[0], found):
                    yield from self.matches(pattern[2], inputs[1], first) if pattern[2:] else [first]


def _layer_norm(found: Match, matcher: _Matcher) -> Fused | None:
    if found["axis"] != -1 or (epsilon := matcher.number(found["epsilon"])) is None:
        return None
    return "LayerNormalization", (found["x"], found["scale"], found["bias"]), {"epsilon": float(epsilon)}


def _gelu(found: Match, _: _Matcher) -> Fused:
    return "Gelu", (found["x"],), {}


def _log_softmax(found: Match, _: _Matcher) -> Fused:
    return "LogSoftmax", (found["x"],), {"axis": found["axis"]}


_PATTERNS: list[tuple[Pattern, Callable[[Match, _Matcher], Fused | None]]] = [
    (("Add", ("Mul", _NORMAL, "scale"), "bias"), _layer_norm),
    (("Mul", ("Mul", "x", _GATE), 0.5), _gelu),
    (("Mul", ("Mul", "x", 0.5), _GATE), _gelu),
    (("Sub", "x", ("Log", ("ReduceSum", ("Exp", "x")))), _log_softmax),
]


def fused(network: Network) -> Network:
    """A layer takes the place and name of its last node. The others stay if something else needs them."""
    matcher = _Matcher(network)

    def rewritten(step: Step) -> Step:
        for pattern, build in _PATTERNS:
            for found in matcher.matches(pattern, step.outputs[0], {}):
                if layer := build(found, matcher):
                    return replace(
                        step, operator=layer[0], inputs=layer[1], attributes=layer[2], opset=_OPSET
                    )
        return step

    whole = replace(network, steps=list(map(rewritten, network.steps)))
    return replace(whole.between(None, network.outputs), inputs=network.inputs)
