"""The layers and losses as plain functions, which take their weights as arguments."""

from __future__ import annotations

from typing import Any, NoReturn

from inbook._tensor import Tensor
from inbook.core.dtypes import dtype
from inbook.core.errors import require_tensor, warn
from inbook.core.missing import no_such_name
from inbook.ops import activations
from inbook.ops.activations import gelu, gumbel_softmax, leaky_relu, sigmoid, tanh
from inbook.ops.attention import scaled_dot_product_attention
from inbook.ops.categories import embedding_bag, one_hot
from inbook.ops.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from inbook.ops.cross_entropy import cross_entropy, nll_loss
from inbook.ops.dropout import dropout, dropout1d, dropout2d, dropout3d
from inbook.ops.indexing import embedding
from inbook.ops.layer_norm import layer_norm, rms_norm
from inbook.ops.likelihoods import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    gaussian_nll_loss,
    kl_div,
    multilabel_soft_margin_loss,
    poisson_nll_loss,
)
from inbook.ops.losses import huber_loss, l1_loss, mse_loss, smooth_l1_loss
from inbook.ops.matmul import linear
from inbook.ops.normalisation import batch_norm, group_norm, instance_norm, local_response_norm
from inbook.ops.padding import pad
from inbook.ops.patches import fold, pixel_shuffle, pixel_unshuffle, unfold
from inbook.ops.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
    max_unpool1d,
    max_unpool2d,
)
from inbook.ops.rectifiers import (
    celu,
    elu,
    glu,
    hardshrink,
    hardsigmoid,
    hardswish,
    hardtanh,
    logsigmoid,
    mish,
    prelu,
    relu6,
    selu,
    silu,
    softplus,
    softshrink,
    softsign,
    tanhshrink,
    threshold,
)
from inbook.ops.resizing import interpolate
from inbook.ops.similarity import (
    bilinear,
    cosine_embedding_loss,
    cosine_similarity,
    hinge_embedding_loss,
    margin_ranking_loss,
    normalize,
    pairwise_distance,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from inbook.ops.volumes import adaptive_avg_pool3d, avg_pool3d, conv3d, max_pool3d
from inbook.ops.warping import affine_grid, grid_sample

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "bilinear",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_embedding_loss",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "elu",
    "embedding",
    "embedding_bag",
    "fold",
    "gaussian_nll_loss",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hinge_embedding_loss",
    "huber_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "leaky_relu_",
    "linear",
    "local_response_norm",
    "log_softmax",
    "logsigmoid",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "mish",
    "mse_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
    "poisson_nll_loss",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
    "unfold",
    "upsample",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Return the elements with the negative ones set to zero."""
    return Tensor.relu_(input) if inplace else activations.relu(input)


def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return relu(input, inplace=True)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu`, in place."""
    return leaky_relu(input, negative_slope, inplace=True)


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


def softmin(input: Tensor, dim: int | None = None, *, dtype: dtype | None = None) -> Tensor:
    """Return the `softmax` of minus the input."""
    require_tensor("softmin", input=input)
    return activations.softmax(-input, _chosen_dim("softmin", input, dim), dtype)


def upsample(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    warn("upsample is outdated: write interpolate")
    return interpolate(input, size, scale_factor, mode, align_corners)


def __getattr__(name: str) -> NoReturn:
    raise no_such_name(__name__, name, __all__)
