"""The encoder and decoder of "Attention Is All You Need" (Vaswani and others, 2017).

Shapes and masks are those of `MultiheadAttention`.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import is_grad_enabled
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.activation import GELU, ReLU
from inbook.nn.modules.attention import MultiheadAttention
from inbook.nn.modules.container import ModuleList
from inbook.nn.modules.dropout import Dropout
from inbook.nn.modules.linear import Linear
from inbook.nn.modules.module import Module
from inbook.nn.modules.normalization import LayerNorm
from inbook.nn.modules.utils import Device
from inbook.ops.creation import full

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Function: TypeAlias = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, _Function] = {"relu": F.relu, "gelu": F.gelu}


def _attending(
    attention: Module, memory: Tensor | None, mask: Tensor | None, padding: Tensor | None, is_causal: bool
) -> _Function:
    """The block in which a sequence attends to `memory`, or without one to itself."""

    def block(x: Tensor) -> Any:
        seen = x if memory is None else memory
        return attention(
            x, seen, seen, attn_mask=mask, key_padding_mask=padding, need_weights=False, is_causal=is_causal
        )[0]

    return block


class _TransformerLayer(Module):
    """A block for each attention and then a feed-forward one, each with a norm, a dropout and a shortcut."""

    _ATTENTIONS: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Function = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise RuntimeError(f"activation must be 'relu', 'gelu' or a function, got {activation!r}")
        options: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._ATTENTIONS:
            setattr(
                self, name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **options)
            )
        self.linear1 = Linear(d_model, dim_feedforward, **options)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **options)
        blocks = range(1, len(self._ATTENTIONS) + 2)
        for number in blocks:
            setattr(self, f"norm{number}", LayerNorm(d_model, layer_norm_eps, **options))
        for number in blocks:
            setattr(self, f"dropout{number}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def _residual(self, x: Tensor, block: _Function, norm: _Function, dropout: _Function) -> Tensor:
        result: Tensor = x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        return result

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a two-layer network at each position. `norm_first` normalises before each."""

    _ATTENTIONS = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        to_itself = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, to_itself, self.norm1, self.dropout1)
        return self._residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's `memory`, then a two-layer network at each position."""

    _ATTENTIONS = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        require_tensor("TransformerDecoderLayer", memory=memory)
        to_itself = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        to_memory = _attending(
            self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        x = self._residual(tgt, to_itself, self.norm1, self.dropout1)
        x = self._residual(x, to_memory, self.norm2, self.dropout2)
        return self._residual(x, self._feed_forward, self.norm3, self.dropout3)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.num_layers = num_layers
        self.norm = norm

    def _normalised(self, x: Tensor) -> Tensor:
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, which start with the same weights, and an optional last norm.

    With `enable_nested_tensor`, inference gives zeros at the padded end of each sequence, wherever PyTorch
    does; the other positions are the same either way. `mask_check` only affects PyTorch's speed.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor = enable_nested_tensor
        self.mask_check = mask_check

    def _blanks_padding(self, src: Tensor, is_padding: Tensor) -> bool:
        """Whether PyTorch would cut off padding that is all at the ends, and put zeros in its place."""
        layer = next(iter(self.layers), None)
        if not (self.enable_nested_tensor and isinstance(layer, TransformerEncoderLayer)) or layer.training:
            return False
        attention, activation = layer.self_attn, layer.activation
        is_usual = (
            attention.batch_first
            and attention.in_proj_bias is not None
            and attention.num_heads % 2 == 0
            and not layer.norm_first
            and (activation in _ACTIVATIONS.values() or isinstance(activation, ReLU | GELU))
        )
        is_recorded = is_grad_enabled() and any(each.requires_grad for each in (src, *layer.parameters()))
        return bool(is_usual) and not is_recorded and is_padding.ndim == 2

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        x = src
        for layer in self.layers:
            x = layer(x, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))
        if mask is None and src_key_padding_mask is not None:
            is_padding = src_key_padding_mask.bool()
            if self._blanks_padding(src, is_padding):
                is_at_the_ends = ~(is_padding[:, :-1] & ~is_padding[:, 1:]).any()
                x = x.masked_fill((is_padding & is_at_the_ends)[..., None], 0)
        return self._normalised(x)


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer, all with its weights at first, and an optional last norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return self._normalised(tgt)


class Transformer(Module):
    """An encoder that reads `src`, and a decoder that reads `tgt` and the encoder's result."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | _Function = F.relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        options: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        settings = dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first

        def build(stack: type[_Stack], layer: type[_TransformerLayer], depth: int) -> Module:
            first = layer(d_model, nhead, *settings, **options)
            return stack(first, depth, LayerNorm(d_model, layer_norm_eps, **options))

        if custom_encoder is None:
            custom_encoder = build(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = build(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder = custom_encoder
        self.decoder = custom_decoder
        self.d_model = d_model
        self.nhead = nhead
        self.batch_first = batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        require_tensor("Transformer", src=src, tgt=tgt)
        if not src.shape[-1:] == tgt.shape[-1:] == (self.d_model,):
            message = f"Transformer: expected d_model={self.d_model} features; are the tokens embedded?"
            raise explained(RuntimeError(message), src=src, tgt=tgt)
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        output: Tensor = self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
        return output

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: Device | None = None, dtype: dtypes.dtype | None = None
    ) -> Tensor:
        """Return the mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
