"""Which of a file's tensors are to be trained. ONNX doesn't say, so it is told from how each is used."""

from __future__ import annotations

import numpy as np

from inbook._tensor import Tensor
from inbook.nn import Parameter
from inbook.onnx.arrays import DTYPES, dtype_of, to_tensor
from inbook.onnx.network import Network
from inbook.onnx.operators import OPERATORS

# Some exporters give these their weights as Constant nodes.
_LAYERS = ("BatchNormalization", "Conv", "ConvTranspose", "GRU", "LSTM", "RNN")
_STATISTICS = {("BatchNormalization", 3), ("BatchNormalization", 4)}
_STATES = {("GRU", 5), ("LSTM", 5), ("LSTM", 6), ("RNN", 5)}
_FIXED = {("NegativeLogLikelihoodLoss", 2), ("SoftmaxCrossEntropyLoss", 2), ("OneHot", 2), *_STATES}
_PICKING = {"Expand", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_WITHOUT_GRADIENTS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Shape", "Size"}


def _learning(network: Network) -> set[str]:
    """The values that a gradient can reach, unlike a mask that is only compared with 0."""
    found = set(network.outputs)
    for step in reversed(network.steps):
        is_cast_away = step.operator == "Cast" and not DTYPES[step.attributes["to"]].is_floating_point
        if (
            step.operator not in _WITHOUT_GRADIENTS
            and not is_cast_away
            and not found.isdisjoint(step.outputs)
        ):
            found.update(filter(None, step.inputs))
    return found


def _compared(network: Network) -> set[str]:
    """A model that ends in a comparison still has weights, so what passes through a layer is left out."""
    found, learning = set[str](), _learning(network)
    for step in reversed(network.steps):
        if step.operator in _WITHOUT_GRADIENTS or step.operator == "Cast":
            found.update(step.inputs)
        elif step.operator in _PICKING and not found.isdisjoint(step.outputs):
            found.add(step.inputs[0])
    return found - learning


def pick_weights(network: Network, roles: dict[str, str]) -> dict[str, Tensor]:
    """Parameters and buffers, as copies. The rest stay constants. `roles` has the initializers."""
    candidates, settings, buffers = set(roles), set[str](), _compared(network)
    for step in reversed(network.steps):
        is_setting = not settings.isdisjoint(step.outputs) and step.operator not in ("Shape", "Size")
        for position, name in enumerate(step.inputs):
            use = step.operator, position
            if name and (is_setting or OPERATORS[step.operator].reads_values(position)):
                settings.add(name)
            if use in _STATISTICS or use in _FIXED:
                buffers.add(name)
            if step.operator in _LAYERS and position and use not in _STATES:
                candidates.add(name)
    weights: dict[str, Tensor] = {}
    for name, values in network.constants.items():
        role, is_float = roles.get(name), dtype_of(values).is_floating_point
        if not role and name in candidates and name not in settings and is_float and values.ndim:
            # A mask holds infinities.
            role = "buffer" if name in buffers or not np.isfinite(values).all() else "parameter"
        if role in ("parameter", "buffer"):
            copy = to_tensor(values).clone()
            weights[name] = Parameter(copy, is_float) if role == "parameter" else copy
    return weights
