"""The layers and losses as plain functions, which take their weights as arguments."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.core.dtypes import dtype
from inbook.core.errors import require_tensor, warn
from inbook.ops import activations
from inbook.ops.activations import dropout, gelu, leaky_relu, sigmoid, tanh
from inbook.ops.attention import scaled_dot_product_attention
from inbook.ops.convolution import conv1d, conv2d, conv_transpose2d
from inbook.ops.indexing import embedding
from inbook.ops.layer_norm import layer_norm, rms_norm
from inbook.ops.losses import cross_entropy, l1_loss, mse_loss, nll_loss
from inbook.ops.matmul import linear
from inbook.ops.normalisation import batch_norm
from inbook.ops.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return the elements with the negative ones set to zero."""
    return Tensor.relu_(input) if inplace else activations.relu(input)


def _chosen_dim(function: str, input: Tensor, dim: int | None) -> int:
    if dim is not None:
        return dim
    require_tensor(function, input=input)
    guess = 0 if input.ndim in (0, 1, 3) else 1
    warn(f"{function} was given no dim, and uses dim={guess}; say which one you mean")
    return guess


def softmax(input: Tensor, dim: int | None = None, *, dtype: dtype | None = None) -> Tensor:
    """Return the exponentials, scaled to sum to 1 along a dimension."""
    return activations.softmax(input, _chosen_dim("softmax", input, dim), dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: dtype | None = None) -> Tensor:
    """Return the logarithm of `softmax`, without its loss of precision."""
    return activations.log_softmax(input, _chosen_dim("log_softmax", input, dim), dtype)
