"""Nests a network's steps as calls of modules: each run of neighbours under one name is one call."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from inbook.onnx.network import Network, Step


@dataclass(slots=True, eq=False)
class Call:
    child: str
    inputs: tuple[str, ...]  # the activations that come from outside
    outputs: tuple[str, ...]  # and those that are used outside
    dying: tuple[str, ...]  # nothing reads these afterwards
    step: Step | None  # a node has a step, and a group has a body
    body: list[Call]


def nest(network: Network) -> Call:
    steps = network.live_steps
    last_uses: dict[str, float] = {name: place for place, step in enumerate(steps) for name in step.inputs}
    last_uses |= dict.fromkeys(network.outputs, math.inf)

    def call_of(child: str, places: list[int], depth: int) -> Call:
        made = dict.fromkeys(name for place in places for name in steps[place].outputs if name)
        read = dict.fromkeys(name for place in places for name in steps[place].inputs)
        inputs = tuple(name for name in read if network.is_activation(name) and name not in made)
        dying = tuple(name for name in (*inputs, *made) if last_uses.get(name, 0) <= places[-1])
        if places and len(steps[places[0]].path) == depth:
            return Call(child, inputs, tuple(made), dying, steps[places[0]], [])
        runs = itertools.groupby(places, lambda place: steps[place].path[depth])
        body = [call_of(name, list(run), depth + 1) for name, run in runs]
        outputs = tuple(name for name in made if last_uses.get(name, 0) > places[-1])
        return Call(child, inputs, outputs, dying, None, body)

    return call_of("", list(range(len(steps))), 0)
