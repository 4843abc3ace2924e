"""Runs the written graph at the smallest sizes, whose recordings differ too much to be merged."""

from __future__ import annotations

import warnings

from onnx import ModelProto

import inbook
from inbook import Tensor
from inbook.graph.undoing import tensors_in
from inbook.onnx.exporting.probing import Example, Sizes
from inbook.onnx.loading import load

TOLERANCE = 0.02  # of the largest value: well above rounding, even in bfloat16


def _differs(got: Tensor, wanted: Tensor) -> bool:
    if got.shape != wanted.shape:
        return True
    if not (wanted.is_floating_point() and wanted.numel()):  # rounding may change which is the argmax
        return False
    got, wanted = got.to(wanted.device).double(), wanted.double()
    is_finite = wanted.isfinite()
    allowed = TOLERANCE * (inbook.where(is_finite, wanted, 0).abs().max() + TOLERANCE)
    return bool((is_finite & ~((got - wanted).abs() <= allowed)).any())


def wrong_sizes(example: Example, written: ModelProto) -> list[Sizes]:
    """Where the model and the graph both run, but disagree. The graph takes the weights as inputs."""
    given = example.sizes()
    if not given or any(node.op_type == "Dropout" for node in written.graph.node):
        return []
    try:
        loaded = load(written)
    except NotImplementedError:  # such as random draws
        return []
    tried = [given | {symbol: size} for symbol in given for size in (1, 2, 3) if size <= given[symbol]]
    tried.append(dict.fromkeys(given, 1))
    wrong = []
    for sizes in {tuple(each.values()): each for each in tried}.values():
        try:
            with warnings.catch_warnings(action="ignore"), inbook.no_grad():
                inputs, wanted = example.run(sizes)
                offered = {**example.weights, **inputs}
                got = tensors_in(loaded(**{name: offered[name] for name in loaded.input_names}))
        except Exception:  # whatever the model raises at a size that it doesn't take
            continue
        if len(got) != len(wanted) or any(map(_differs, got, wanted)):
            wrong.append(sizes)
    return wrong
