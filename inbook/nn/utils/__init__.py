"""Helpers for training: clipping gradients, padding sequences and normalising weights."""

from inbook.core.missing import refusing_others
from inbook.nn.utils import parametrizations, rnn
from inbook.nn.utils._computed_weights import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)
from inbook.nn.utils.clip_grad import clip_grad_norm_, clip_grad_value_, get_total_norm
from inbook.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "get_total_norm",
    "parameters_to_vector",
    "parametrizations",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
__getattr__ = refusing_others(__name__, __all__)
