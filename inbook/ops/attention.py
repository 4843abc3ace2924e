"""Scaled dot-product attention."""

from __future__ import annotations

import math
import struct
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply, apply_all
from inbook.core.clash import clash_of, with_clash
from inbook.core.errors import explained, require_tensor
from inbook.core.layout import Layout, Shape, Walk, contiguous, in_order
from inbook.core.mends import attention_clash
from inbook.core.op import Call, Kind, Op
from inbook.ops.activations import softmax
from inbook.ops.arguments import (
    broadcast_shapes,
    check_expands,
    check_floating,
    check_same_dtype,
    real_number,
)
from inbook.ops.autocasting import in_lower_precision
from inbook.ops.comparison import where
from inbook.ops.creation import arange
from inbook.ops.dropout import dropout
from inbook.ops.matmul import product_dtype

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _batch_shape(query: Layout, key: Layout, value: Layout, mask: Layout | None) -> Shape:
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise RuntimeError("expected a query, key and value of shape (..., length, features)")
    try:
        if query.shape[-1] != key.shape[-1]:
            raise RuntimeError(
                f"expected keys with the queries' {query.shape[-1]} features, got shape {key.shape}"
            )
        if key.shape[-2] != value.shape[-2]:
            raise RuntimeError(f"expected a value for each of {key.shape[-2]} keys, got shape {value.shape}")
        batch = broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    except RuntimeError as error:
        with_clash(error, attention_clash(query.shape, key.shape, value.shape))
        raise
    check_same_dtype(query=query, key=key, value=value)
    check_floating("input", query)
    if mask:
        check_expands(mask.shape, (*batch, query.shape[-2], key.shape[-2]), "mask")
    return batch


def _readable(layout: Layout) -> Layout:
    working = product_dtype(layout)
    return layout if layout.dtype is working else layout.like(working)


def _writable(like: Layout, shape: Shape) -> Layout:
    """In an input's memory order, so that merging the heads again needs no copy."""
    keeps_order = like.ndim == len(shape) and like.order[-1] == like.ndim - 1
    return in_order(product_dtype(like), shape, like.order if keeps_order else range(len(shape)))


def _infer(
    scale: Layout, query: Layout, key: Layout, value: Layout, mask: Layout | None, *others: Any
) -> Call:
    *incoming, causal, steady_scale = others
    attributes = [bool(causal), *struct.unpack("q", struct.pack("d", steady_scale))]
    batch, working = _batch_shape(query, key, value, mask), product_dtype(query)
    of_scores = dtypes.working_dtype(working)
    queries, keys = query.shape[-2], key.shape[-2]
    read = [
        _readable(query),
        _readable(key),
        _readable(value),
        mask and (mask if mask.dtype is of_scores else mask.like(of_scores)),
    ]
    shapes = [
        (*batch, *sides) for sides in (query.shape[-2:], key.shape[-2:], value.shape[-2:], (queries, keys))
    ]
    out = _writable(query, (*batch, queries, value.shape[-1]))
    walks: list[Layout | Walk] = [
        Walk(layout.dtype, shape, layout.broadcast_strides(shape))
        for layout, shape in zip((x or contiguous(of_scores, ()) for x in read), shapes, strict=True)
    ]
    if not incoming:
        return Call(
            f"attention_{working.name}",
            [out],
            [None, *read],
            [*walks, out],
            attributes,
            [out.like(query.dtype)],
        )
    gradient = out if steady_scale else _readable(incoming[0])  # cuDNN wants the output's own order
    outputs = list(map(_writable, (query, key, value), shapes))
    return Call(
        f"attention_gradient_{working.name}",
        outputs,
        [None, *read, gradient],
        [*walks, gradient, *outputs],
        attributes,
    )


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, scale: float, causal: bool) -> Tensor:
    """The whole matrix of weights, in plain ops. A query that may see no key gets zeros."""
    scores = (query * scale) @ key.mT
    if mask is not None:
        scores = scores + mask.to(scores.dtype)
    if causal:
        queries, keys = (arange(size, device=scores.device) for size in scores.shape[-2:])
        scores = where(queries[:, None] >= keys, scores, -math.inf)
    if mask is None:
        return softmax(scores, -1)
    is_blind = (scores == -math.inf).all(-1, keepdim=True)
    return where(is_blind, 0, softmax(where(is_blind, 0, scores), -1))


def _gradients(
    grad: Tensor,
    scale: float,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    steady_scale: float,
) -> list[Tensor | None]:
    inputs = scale, query, key, value, mask, grad
    return [None, *apply_all(ATTENTION_GRADIENT, inputs, (causal, steady_scale))]


def _multiply_adds(out: Layout, _: Layout, query: Layout, key: Layout, value: Layout, *__: object) -> int:
    return math.prod(out.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])


ATTENTION = Op(
    "attention",
    Kind.FUSED,
    "scale# query key value mask?",
    "causal steady_scale",
    infer=_infer,
    multiply_adds=_multiply_adds,
    joint_gradient=_gradients,
    decomposition=lambda scale, query, key, value, mask, causal: (
        attention_weights(query, key, mask, scale, causal) @ value
    ),
    printed="ScaledDotProductFlashAttentionForCpuBackward0",
)
ATTENTION_GRADIENT = Op(
    "attention_gradient",
    Kind.FUSED,
    "scale# query key value mask? incoming",
    "causal steady_scale",
    outputs="query_gradient key_gradient value_gradient",
    infer=_infer,
    multiply_adds=lambda *layouts: 2 * _multiply_adds(*layouts),  # leaving out the scores, which it redoes
)


def _shared_by_groups(keys: Tensor, heads: int) -> Tensor:
    if keys.ndim < 3 or not keys.shape[-3] or heads % keys.shape[-3]:
        raise explained(RuntimeError(f"attention: {heads} query heads can't be shared out evenly"), key=keys)
    before, (own, *after) = keys.shape[:-3], keys.shape[-3:]
    return keys.unsqueeze(-3).expand(*before, own, heads // own, *after).flatten(-4, -3)


@in_lower_precision
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Return `softmax(query @ key.mT * scale + mask) @ value`, for inputs of shape (..., length, features).

    A boolean mask is true where a query may see a key. The matrix of scores is never held whole, except
    with dropout or a mask that requires grad.
    """
    mask = attn_mask
    require_tensor(
        "attention", query=query, key=key, value=value, **({} if mask is None else {"attn_mask": mask})
    )
    if mask is not None and mask.dtype is dtypes.bool:
        mask = where(mask, 0.0, -math.inf)
    elif mask is not None and not mask.is_floating_point():
        raise explained(RuntimeError("attention: the mask must be bool or floating-point"), attn_mask=mask)
    if enable_gqa and query.ndim > 2:
        key, value = (_shared_by_groups(each, query.shape[-3]) for each in (key, value))
    features = query.shape[-1] if query.ndim else 1
    scale = max(features, 1) ** -0.5 if scale is None else real_number("scale", scale)
    if (
        dropout_p
        or (mask is not None and mask.requires_grad)
        or not (query.numel() and key.numel() and value.numel())
    ):
        try:
            _batch_shape(
                query._array.layout,
                key._array.layout,
                value._array.layout,
                None if mask is None else mask._array.layout,
            )
        except RuntimeError as error:
            operands = {"query": query, "key": key, "value": value, "mask": attn_mask}
            raise explained(RuntimeError(f"attention: {error}"), clash_of(error), **operands) from None
        return dropout(attention_weights(query, key, mask, scale, bool(is_causal)), dropout_p) @ value
    # cuDNN builds the scale into its plan, so it can't serve one that a compiled step follows as it changes.
    layout = query._array.layout
    suits_cudnn = layout.on_gpu and layout.dtype.itemsize == 2 and mask is None and type(scale) is float
    steady_scale = scale if suits_cudnn and scale > 0 else 0.0
    return apply(ATTENTION, (scale, query, key, value, mask), (bool(is_causal), steady_scale))
