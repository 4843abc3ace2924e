"""Which of a file's tensors are to be trained. ONNX doesn't say, so it is told from how each is used."""

from __future__ import annotations

import numpy as np

from inbook._tensor import Tensor
from inbook.nn import Parameter
from inbook.onnx.arrays import dtype_of, to_tensor
from inbook.onnx.network import Network
from inbook.onnx.operators import OPERATORS

# Some exporters give these their weights as Constant nodes.
_LAYERS = ("BatchNormalization", "Conv", "ConvTranspose", "GRU", "LSTM", "RNN")
_STATISTICS = {("BatchNormalization", 3), ("BatchNormalization", 4)}
_STATES = {("GRU", 5), ("LSTM", 5), ("LSTM", 6), ("RNN", 5)}
_FIXED = {("NegativeLogLikelihoodLoss", 2), ("SoftmaxCrossEntropyLoss", 2), ("OneHot", 2), *_STATES}


def pick_weights(network: Network, roles: dict[str, str]) -> dict[str, Tensor]:
    """Parameters and buffers, as copies. The rest stay constants. `roles` has the initializers."""
    candidates, settings, buffers = set(roles), set[str](), set[str]()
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
