"""Products, softmax, normalisation, dropout and losses."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import inbook
from inbook import Tensor
from inbook.core.errors import warn
from inbook.nn import functional as F
from inbook.onnx.arrays import DTYPES
from inbook.onnx.operators.shapes import flatten
from inbook.onnx.operators.signatures import Node, axis_of

Reduction: TypeAlias = Literal["none", "sum", "mean"]
StashType: TypeAlias = Literal[1, 10, 11, 16]  # the floating types. inbook's norms work in float32 at least
_NO_CLASS = -(2**62)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    return inbook.matmul(input, other)


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if b.ndim != 2:
        raise RuntimeError(f"expected a matrix as the second input, got shape {tuple(b.shape)}")
    a, weight = a.mT if transA and a.ndim > 1 else a, b if transB else b.T
    if alpha == 1 and (c is None or (beta == 1 and c.shape == weight.shape[:1])):
        return F.linear(a, weight, c)
    out = F.linear(a, weight) * alpha
    return (out if c is None or beta == 0 else out + c * beta).to(a.dtype)


def einsum(*inputs: Tensor, equation: str) -> Tensor:
    return inbook.einsum(equation, *inputs).to(inputs[0].dtype)


def along_rows(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def apply(input: Tensor, *, axis: int | None = None, node: Node) -> Tensor:
        axis = axis_of((-1 if node.opset >= 13 else 1) if axis is None else axis, input.ndim)
        if node.opset >= 13 or axis == input.ndim - 1:
            return function(input, axis)
        return function(flatten(input, axis=axis), 1).reshape(input.shape)

    return apply


def batch_norm(
    input: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    node: Node,
) -> tuple[Tensor, ...]:
    images = input[:, None] if input.ndim == 1 else input
    if not node.training:
        out = F.batch_norm(images, mean.detach(), var.detach(), scale, bias, False, 0, epsilon)
        return out if images is input else out[:, 0], mean, var
    # A momentum of 1 leaves the batch's own figures. ONNX keeps the biased variance.
    own, count = [inbook.zeros_like(mean), inbook.zeros_like(var)], images.numel() // max(len(mean), 1)
    out = F.batch_norm(images, own[0], own[1], scale, bias, True, 1, epsilon)
    with inbook.no_grad():
        new = own[0].lerp(mean, momentum), (own[1] * ((count - 1) / count)).lerp(var, momentum)
        for old, values, is_held in zip((mean, var), new, node.held[3:], strict=True):
            if is_held:
                old.copy_(values)
    return out if images is input else out[:, 0], *new


def instance_norm(input: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(input, input.shape[1], scale, bias, epsilon)


def group_norm(
    input: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float = 1e-5,
    num_groups: int,
    stash_type: StashType = 1,
    node: Node,
) -> Tensor:
    if node.opset < 21:  # which has one of each for a group
        scale, bias = (each.repeat_interleave(input.shape[1] // num_groups) for each in (scale, bias))
    return F.group_norm(input, num_groups, scale, bias, epsilon)


def layer_norm(
    input: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: StashType = 1,
    node: Node,
) -> Any:
    shape = input.shape[axis_of(axis, input.ndim) :]
    if scale.shape == shape and (bias is None or bias.shape == shape):
        out = F.layer_norm(input, shape, scale, bias, epsilon)
    else:
        out = F.layer_norm(input, shape, eps=epsilon) * scale
        out = out if bias is None else out + bias
    if not node.wants(1):
        return out
    var, mean = inbook.var_mean(input.to(DTYPES[stash_type]), tuple(range(-len(shape), 0)), False, True)
    return out, mean, (var + epsilon).rsqrt()


def rms_norm(
    input: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: StashType = 1
) -> Tensor:
    shape = input.shape[axis_of(axis, input.ndim) :]
    if scale.shape == shape and scale.dtype is input.dtype:
        return F.rms_norm(input, shape, scale, epsilon)
    return F.rms_norm(input, shape, eps=epsilon).to(scale.dtype) * scale


def dropout(
    data: Tensor,
    ratio: float | None = None,
    training_mode: bool | None = None,
    *,
    seed: int | None = None,
    node: Node,
) -> Any:
    ratio = 0.5 if ratio is None else ratio
    training = node.training if training_mode is None else training_mode
    if training and ratio and seed is not None:
        warn("the seed of an ONNX Dropout would repeat one mask, so masks follow manual_seed instead")
    if not node.wants(1):
        return F.dropout(data, ratio, training)
    scales = F.dropout(inbook.ones_like(data), ratio, training)
    return data * scales, scales != 0


def negative_log_likelihood(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
) -> Tensor:
    return F.nll_loss(input, target.long(), weight, ignore_index=ignore_index, reduction=reduction)


def softmax_cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
    node: Node,
) -> Any:
    loss = F.cross_entropy(scores, labels.long(), weights, ignore_index=ignore_index, reduction=reduction)
    return (loss, scores.log_softmax(1)) if node.wants(1) else loss
