"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.clash import Clash
from inbook.core.errors import explained, require_tensor
from inbook.core.lineups import ANY_DIMS, Dim
from inbook.core.mends import layer_clash
from inbook.core.rearrangements import batch_swapped, squeezed, transposed
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.linear import Linear
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device
from inbook.nn.parameter import Parameter
from inbook.ops.attention import attention_weights
from inbook.ops.comparison import where
from inbook.ops.creation import empty
from inbook.ops.joining import cat

__all__ = ["MultiheadAttention"]


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear`, under the name that PyTorch prints for an attention layer's last projection."""


def _mistake(
    kind: type[Exception], message: str, clash: Clash | None = None, /, **operands: Tensor
) -> Exception:
    # Several of these are AssertionErrors because PyTorch's are.
    return explained(kind(f"MultiheadAttention: {message}"), clash, **operands)


def _additive(name: str, mask: Tensor, shapes: list[tuple[int, ...]], error: type[Exception]) -> Tensor:
    """Return what `mask` adds to the scores, if it has one of these shapes."""
    require_tensor("MultiheadAttention", **{name: mask})
    if mask.shape not in shapes:
        forms = [[Dim("", size) for size in shape] for shape in shapes]
        clash = layer_clash(name, tuple(mask.shape), forms, transposed, squeezed)
        raise _mistake(
            error, f"{name} must have shape {' or '.join(map(str, shapes))}", clash, **{name: mask}
        )
    if mask.dtype is dtypes.bool:
        return where(mask, -math.inf, 0.0)
    if not mask.is_floating_point():
        raise _mistake(AssertionError, f"{name} must be bool or floating-point", **{name: mask})
    return mask


def _with_zeros(tensor: Tensor, dim: int, count: int) -> Tensor:
    shape = list(tensor.shape)
    shape[dim] = count
    return cat([tensor, tensor.new_zeros(shape)], dim)


class MultiheadAttention(Module):
    """Lets each query gather the values whose keys it matches, in `num_heads` separate ways.

    Inputs are (length, batch, features), or (batch, length, features) with `batch_first`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise _mistake(ValueError, f"{embed_dim=} and {num_heads=} must both be at least 1")
        if embed_dim % num_heads:
            raise _mistake(AssertionError, f"{embed_dim=} must be divisible by {num_heads=}")
        self.embed_dim = embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.add_zero_attn = add_zero_attn
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.batch_first = batch_first
        options: dict[str, Any] = {"device": device, "dtype": dtype}

        def add(name: str, is_wanted: bool, *shape: int) -> None:
            self.register_parameter(name, Parameter(empty(shape, **options)) if is_wanted else None)

        is_packed = self.kdim == self.vdim == embed_dim
        add("in_proj_weight", is_packed, 3 * embed_dim, embed_dim)
        add("q_proj_weight", not is_packed, embed_dim, embed_dim)
        add("k_proj_weight", not is_packed, embed_dim, self.kdim)
        add("v_proj_weight", not is_packed, embed_dim, self.vdim)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, **options)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name in ("bias_k", "bias_v"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output, and the weights that each query gave to the keys.

        A boolean mask is true where a key is hidden; any other is added to the scores. A query that sees no
        key gathers zeros. `is_causal` promises that `attn_mask` hides exactly the later keys.
        `need_weights=False` is faster, since the weights are then never held whole.
        """
        self._check_inputs(query, key, value)
        if is_causal and attn_mask is None:
            raise _mistake(
                RuntimeError,
                "is_causal only describes attn_mask, so pass one: "
                "nn.Transformer.generate_square_subsequent_mask(length)",
            )
        length_dim = 1 if self.batch_first and query.ndim == 3 else 0
        query, key, value = (
            each.unflatten(-1, (self.num_heads, self.head_dim)).movedim(length_dim, -2)
            for each in self._project(query, key, value)
        )  # now (batch, heads, length, head_dim)
        mask = self._merged_mask(attn_mask, key_padding_mask, query, key)
        given_keys = key.shape[-2]
        key, value = self._extended(key, self.bias_k), self._extended(value, self.bias_v)
        extra_keys = key.shape[-2] - given_keys
        if mask is not None and extra_keys:
            mask = _with_zeros(mask, -1, extra_keys)

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights = F.dropout(attention_weights(query, key, mask, self.head_dim**-0.5, False), dropout)
            gathered = weights @ value
            weights = weights.mean(-3) if average_attn_weights else weights
        elif is_causal and key_padding_mask is None and not extra_keys:
            gathered = F.scaled_dot_product_attention(query, key, value, None, dropout, is_causal=True)
        else:
            gathered = F.scaled_dot_product_attention(query, key, value, mask, dropout)
        return self.out_proj(gathered.movedim(-2, length_dim).flatten(-2)), weights

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        inputs = {"query": query, "key": key, "value": value}
        require_tensor("MultiheadAttention", **inputs)
        if not (query.ndim in (2, 3) and query.ndim == key.ndim == value.ndim):
            raise _mistake(AssertionError, "expected inputs of 3 dimensions, or 2 without a batch", **inputs)
        if query.shape[-1] != self.embed_dim:
            form = [ANY_DIMS, Dim("features", self.embed_dim)]
            clash = layer_clash(
                "query", tuple(query.shape), [form], transposed, setting="embed_dim", step=self.num_heads
            )
            if not (
                query is key is value and self.in_proj_weight is not None
            ):  # the others would need mending too
                clash = clash._replace(mends=())
            raise _mistake(
                AssertionError, f"expected embed_dim={self.embed_dim} features", clash, query=query
            )
        if key.shape[:-1] != value.shape[:-1]:
            form = [*(Dim("", size) for size in key.shape[:-1]), Dim("features", self.vdim)]
            clash = layer_clash("value", tuple(value.shape), [form], batch_swapped, transposed)
            raise _mistake(AssertionError, "expected one value for each key", clash, key=key, value=value)
        batch_dim = 0 if self.batch_first else 1
        if query.ndim == 3 and query.shape[batch_dim] != key.shape[batch_dim]:
            message = f"the batch sizes differ (dimension {batch_dim}, as batch_first={self.batch_first})"
            form = [Dim("length"), Dim("features", self.embed_dim)]
            form.insert(batch_dim, Dim("batch", key.shape[batch_dim]))
            clash = layer_clash("query", tuple(query.shape), [form], batch_swapped)
            raise _mistake(RuntimeError, message, clash, query=query, key=key)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return tuple(F.linear(query, packed, bias).chunk(3, -1))
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = separate if packed is None else packed.chunk(3)
        return tuple(
            map(F.linear, (query, key, value), weights, [None] * 3 if bias is None else bias.chunk(3))
        )

    def _extended(self, heads: Tensor, learned: Tensor | None) -> Tensor:
        """Append the positions that `add_bias_kv` and `add_zero_attn` ask for."""
        if learned is not None:
            position = learned.view(self.num_heads, 1, self.head_dim)
            heads = cat([heads, position.expand(*heads.shape[:-2], 1, self.head_dim)], -2)
        return _with_zeros(heads, -2, 1) if self.add_zero_attn else heads

    def _merged_mask(
        self, mask: Tensor | None, padding: Tensor | None, query: Tensor, key: Tensor
    ) -> Tensor | None:
        """Return one mask that broadcasts to (batch, heads, queries, keys)."""
        batch, sides = query.shape[:-3], (query.shape[-2], key.shape[-2])
        if mask is not None:
            shapes: list[tuple[int, ...]] = [sides, (math.prod(batch) * self.num_heads, *sides)]
            mask = _additive("attn_mask", mask, shapes, RuntimeError)
            mask = mask if mask.ndim == 2 else mask.unflatten(0, (*batch, self.num_heads))
        if padding is None:
            return mask
        padding = _additive("key_padding_mask", padding, [(*batch, sides[1])], AssertionError)
        return padding[..., None, None, :] if mask is None else mask + padding[..., None, None, :]
