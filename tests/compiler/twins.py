"""Runs one scenario twice, eagerly and compiled, and compares every bit."""

import numpy as np

import inbook
from inbook.compiler.rehearsal import compiled_part, latest_outcome


def values(nest):
    if isinstance(nest, inbook.Tensor):
        wide = nest.detach().double() if nest.is_floating_point() else nest
        return str(nest.dtype), nest.requires_grad, tuple(nest.shape), np.array(wide.tolist()).tobytes()
    if isinstance(nest, dict):
        return {key: values(part) for key, part in nest.items()}
    return [values(part) for part in nest] if isinstance(nest, tuple | list) else nest


def both_ways(scenario):
    """`scenario(compile)` yields results. Returns the functions that it compiled."""
    compiled = []

    def compile(function, **settings):
        compiled.append(inbook.compile(function, **settings))
        return compiled[-1]

    runs = []
    for prepare in (lambda function, **_: function, compile):
        inbook.manual_seed(0)
        runs.append([*map(values, scenario(prepare)), values(inbook.rand(2))])
    for number, (eager, replayed) in enumerate(zip(*runs, strict=True)):
        assert replayed == eager, f"result {number} differs"
    return compiled


def program_of(compiled):
    return latest_outcome(compiled_part(compiled)[0])
