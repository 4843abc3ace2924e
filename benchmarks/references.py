"""ResNet and GPT-2 in PyTorch, as functions of a checkpoint: the peer for the tests and for pretrained.py."""

import torch
import torch.nn.functional as F


def resnet(weights, x):
    def conv_norm(x, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        statistics = (weights[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, filters, None, stride, filters.shape[-1] // 2), *statistics)

    x = F.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
    for block in sorted({key[:8] for key in weights if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        count, out = 3 if f"{block}.conv3.weight" in weights else 2, x
        for place in range(1, count + 1):
            out = conv_norm(
                out, f"{block}.conv{place}", f"{block}.bn{place}", stride if place == count - 1 else 1
            )
            out = out.relu_() if place < count else out
        if f"{block}.downsample.0.weight" in weights:
            x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = out.add_(x).relu_()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def gpt2_features(weights, tokens, cache, heads=12):
    def pair(name):
        return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]

    def dense(x, name):
        weight, bias = pair(name)
        return F.linear(x, weight.T, bias)

    start = cache[0][0].shape[2] if cache else 0
    x = (
        weights["transformer.wte.weight"][tokens]
        + weights["transformer.wpe.weight"][start:][: tokens.shape[1]]
    )
    for layer in range(sum(key.endswith("ln_1.bias") for key in weights)):
        mixed = dense(F.layer_norm(x, x.shape[-1:], *pair(f"h.{layer}.ln_1")), f"h.{layer}.attn.c_attn")
        query, *new = mixed.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        cache[layer] = [torch.cat(both, 2) for both in zip(cache[layer], new, strict=True)] if start else new
        mixed = F.scaled_dot_product_attention(query, *cache[layer], is_causal=not start)
        x = x + dense(mixed.transpose(1, 2).flatten(2), f"h.{layer}.attn.c_proj")
        hidden = dense(F.layer_norm(x, x.shape[-1:], *pair(f"h.{layer}.ln_2")), f"h.{layer}.mlp.c_fc")
        x = x + dense(F.gelu(hidden, approximate="tanh"), f"h.{layer}.mlp.c_proj")
    return F.layer_norm(x, x.shape[-1:], *pair("ln_f"))


def gpt2(weights, tokens):
    return F.linear(gpt2_features(weights, tokens, {}), weights["transformer.wte.weight"])


def gpt2_greedy(weights, tokens, count):
    pieces, cache = [tokens], {}
    for _ in range(count):
        last = gpt2_features(weights, pieces[-1], cache)[:, -1]
        pieces.append(F.linear(last, weights["transformer.wte.weight"]).argmax(1, keepdim=True))
    return torch.cat(pieces, 1)
