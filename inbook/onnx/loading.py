"""`load`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from inbook.onnx.model import Model, names_in
from inbook.onnx.naming import place_steps, weight_paths
from inbook.onnx.reading import File, read
from inbook.onnx.weights import pick_weights


def load(f: File, *, outputs: str | Sequence[str] | None = None) -> Model:
    """Read an ONNX model from a path, a binary file or a `ModelProto`, as a module with trainable weights.

    It is in the mode that the file was saved in, which is nearly always `eval()`. With `outputs`, only the
    part that makes those values is loaded, and the rest may hold operators that inbook lacks.
    """
    try:
        whole, roles = read(f, None if outputs is None else names_in("outputs", outputs))
    except (ValueError, NotImplementedError) as error:
        if isinstance(f, str | os.PathLike):
            error.args = (f"{os.fspath(f)}: {error}",)
        raise
    network = replace(whole.between(None, whole.outputs), inputs=whole.inputs)
    weights = pick_weights(network, roles)
    constants = {name: values for name, values in network.constants.items() if name not in weights}
    network = replace(network, constants=constants, weights=weight_paths(weights))
    place_steps(network.steps, network.weights.values())
    stored = {each.dtype for each in weights.values() if each.is_floating_point()}
    return Model(network, weights, stored.pop() if len(stored) == 1 else None)
