"""GPT-2 (Radford and others, 2019), with the layer names of its published checkpoints."""

import json
from typing import Any, Self, TypeAlias

import inbook
from inbook import Tensor, nn
from inbook._hub import Source, model_file
from inbook.nn import functional as F

# For each attention layer, the keys and values of the tokens so far.
Cache: TypeAlias = dict[nn.Module, tuple[Tensor, Tensor]]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn, self.c_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, cache: Cache | None) -> Any:
        batch, length, width = x.shape
        query, key, value = self.c_attn(x).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        if cache is not None:
            if self in cache:
                key, value = (inbook.cat(pair, 2) for pair in zip(cache[self], (key, value), strict=True))
            cache[self] = key, value
        seen = key.shape[2]
        # New tokens are the last of those seen, which is_causal would not assume.
        mask = x.new_ones(length, seen, dtype=inbook.bool).tril(seen - length) if 1 < length < seen else None
        mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=length == seen)
        return self.c_proj(mixed.transpose(1, 2).reshape(batch, length, width))


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.c_fc, self.c_proj = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Any:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, eps: float) -> None:
        super().__init__()
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(width, heads)
        self.ln_2, self.mlp = nn.LayerNorm(width, eps), FeedForward(width)

    def forward(self, x: Tensor, cache: Cache | None) -> Any:
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """A causal transformer whose output layer shares the token embedding. It has no dropout."""

    def __init__(
        self,
        vocab_size: int = 50257,
        n_positions: int = 1024,
        n_embd: int = 768,
        n_layer: int = 12,
        n_head: int = 12,
        layer_norm_epsilon: float = 1e-5,
    ) -> None:
        super().__init__()
        if n_embd % n_head:
            raise ValueError(f"n_embd must be a multiple of n_head, got {n_embd} and {n_head}")
        self.wte, self.wpe = nn.Embedding(vocab_size, n_embd), nn.Embedding(n_positions, n_embd)
        self.h = nn.ModuleList(Block(n_embd, n_head, layer_norm_epsilon) for _ in range(n_layer))
        self.ln_f = nn.LayerNorm(n_embd, layer_norm_epsilon)
        with inbook.no_grad():
            self.wte.weight.mul_(0.02)
            self.wpe.weight.mul_(0.02)

    @classmethod
    def from_pretrained(cls, source: Source = "distilbert/distilgpt2") -> Self:
        """Load published weights, from a folder or by their name on Hugging Face."""
        config = json.loads(model_file(source, "config.json").read_bytes())
        if (config.get("model_type"), config.get("activation_function")) != ("gpt2", "gelu_new"):
            raise ValueError(f"{source} is not a GPT-2 model: its type is {config.get('model_type')!r}")
        names = ("vocab_size", "n_positions", "n_embd", "n_layer", "n_head", "layer_norm_epsilon")
        model = cls(*(config[name] for name in names))
        weights = {}
        for key, tensor in inbook.load(model_file(source, "model.safetensors")).items():
            # Checkpoints hold a copy of the causal mask, and their dense layers' weights transposed.
            if not key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
                weights[key.removeprefix("transformer.")] = tensor.t() if ".c_" in key else tensor
        model.load_state_dict(weights)
        return model.eval()

    def _features(self, tokens: Tensor, cache: Cache | None) -> Any:
        start = next(iter(cache.values()))[0].shape[2] if cache else 0
        x = self.wte(tokens)
        if tokens.ndim != 2 or not 0 < tokens.shape[1] <= self.wpe.num_embeddings - start:
            limit = self.wpe.num_embeddings - start
            raise ValueError(
                f"expected tokens (batch, length) with a length of 1 to {limit}, got {tuple(tokens.shape)}"
            )
        x = x + self.wpe(inbook.arange(start, start + tokens.shape[1], device=x.device))
        for block in self.h:
            x = block(x, cache)
        return self.ln_f(x)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """Return logits (batch, length, vocabulary). Pass the same dict as `cache` to continue a text."""
        return F.linear(self._features(tokens, cache), self.wte.weight)

    @inbook.no_grad()
    def generate(
        self, tokens: Tensor, max_new_tokens: int, temperature: float = 1.0, top_k: int | None = None
    ) -> Tensor:
        """Return the tokens with more sampled after them. A temperature of 0 always takes the likeliest."""
        if temperature < 0:
            raise ValueError(f"the temperature can't be negative, got {temperature}")
        if tokens.shape[-1] + max_new_tokens > self.wpe.num_embeddings + 1:
            raise ValueError(f"the model reads at most {self.wpe.num_embeddings} tokens; ask for fewer")
        pieces, cache = [tokens], Cache()
        for _ in range(max_new_tokens):
            logits = F.linear(self._features(pieces[-1], cache)[:, -1], self.wte.weight)
            if top_k is not None:
                logits = logits.masked_fill(logits < logits.topk(top_k).values[:, -1:], -inbook.inf)
            pieces.append(
                (logits / temperature).softmax(1).multinomial(1)
                if temperature
                else logits.argmax(1, keepdim=True)
            )
        return inbook.cat(pieces, 1)
