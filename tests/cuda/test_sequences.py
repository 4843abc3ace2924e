"""Attention, LSTM and GRU on the GPU."""

import functools
import math

import pytest

import inbook
from inbook.backend.cudnn.graphs import frontend
from inbook.nn.functional import scaled_dot_product_attention as attention
from inbook.ops.recurrent import gru_steps, lstm_steps
from tests.compiler.twins import both_ways
from tests.cuda.products import check_against_cpu, drawn, results_on
from tests.ops.oracle import FLOATS, for_each

pytestmark = pytest.mark.filterwarnings("error:cuDNN failed")
causal = functools.partial(attention, is_causal=True)


def masked(query, key, value):
    """The first query sees no key, the second only the last, and the third all, from far below."""
    mask = drawn((query.shape[-2], key.shape[-2]))
    mask[0], mask[1, :-1], mask[2] = -math.inf, -math.inf, -(2.0**100)
    return attention(query, key, value, mask.to(query.device))


def packed(qkv):
    return causal(*qkv.permute(2, 0, 3, 1, 4))


def out_of_line(query, key, value):
    return attention(query[1:].view(2, 5, 8), key, value)


SMALL = {
    "heads": (attention, (2, 2, 5, 8), (2, 2, 7, 8), (2, 2, 7, 16)),
    "one projection": (packed, (2, 5, 3, 2, 8)),
    "no batch": (functools.partial(causal, scale=0.7), (3, 8), (5, 8), (5, 8)),
    "a negative scale": (functools.partial(attention, scale=-0.3), (3, 8), (5, 8), (5, 8)),
    "odd widths": (attention, (2, 5, 3), (2, 4, 3), (2, 4, 5)),
    "transposed": (lambda q, k, v: attention(q.mT, k.mT, v.mT), (8, 5), (8, 4), (8, 4)),
    "shared keys": (attention, (2, 1, 2, 3, 8), (1, 4, 8), (2, 4, 8)),
    "one query and one key": (attention, (2, 1, 8), (2, 1, 8), (2, 1, 8)),
    "a query out of line": (out_of_line, (81,), (2, 4, 8), (2, 4, 8)),
    "a mask": (masked, (2, 4, 8), (2, 5, 8), (2, 5, 8)),
}
SEVERAL_TILES = {
    "plain": (attention, (66, 5), (131, 5), (131, 3)),
    "more queries": (causal, (130, 4), (70, 4), (70, 4)),
    "more keys": (causal, (65, 4), (130, 4), (130, 4)),
    "wide keys": (attention, (2, 3, 70), (2, 4, 70), (2, 4, 9)),
    "wide values": (attention, (3, 9), (4, 9), (4, 70)),
    "a mask": (masked, (66, 4), (70, 4), (70, 4)),
}


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention_gives_the_cpus_values(dtype):
    for_each(SMALL, lambda name: check_against_cpu(*SMALL[name], dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_attention_over_several_tiles(dtype):
    for_each(SEVERAL_TILES, lambda name: check_against_cpu(*SEVERAL_TILES[name], dtype=dtype))


def test_cudnn_serves_halves_alone(is_emulated):
    for dtype, calls in (("bfloat16", 3), ("float32", 0)):
        before = is_emulated and frontend().executed.total()
        out, gradient = results_on("cuda", packed, [drawn((2, 5, 3, 2, 8), dtype)])
        assert out.dtype is gradient.dtype is getattr(inbook, dtype) and out.transpose(1, 2).is_contiguous()
        assert not is_emulated or frontend().executed.total() - before == calls


def test_the_plain_form_makes_its_mask_on_the_device():
    def second_derivative(x):
        return inbook.autograd.grad(causal(x, x, x).square().sum(), x, create_graph=True)

    check_against_cpu(second_derivative, (3, 2), dtype="float64")


@pytest.mark.filterwarnings("error:.*runs eagerly")
@pytest.mark.parametrize(
    ("dtype", "scales"), [("float16", [0.5] * 6), ("float32", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6])]
)
def test_a_compiled_step_replays_its_attention(dtype, scales, monkeypatch):
    monkeypatch.setattr(inbook.backends.cudnn, "deterministic", True)

    def scenario(compile):
        @compile
        def step(x, scale):
            out = causal(x := x.detach().requires_grad_(), x, x, scale=scale)
            return out, inbook.autograd.grad(out, x, out)

        for seed, scale in enumerate(scales):
            yield step(drawn((2, 4, 8), dtype, seed).cuda(), scale)

    (step,) = both_ways(scenario)
    assert step.replays >= 3


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("steps", "batch", "width"), [(1, 1, 1), (4, 3, 5), (2, 260, 7)])
def test_recurrent_layers_give_the_cpus_values(dtype, steps, batch, width):
    def lstm(projected, hidden, cell, weight, bias=None):
        return lstm_steps(projected, hidden, cell, weight / 4, bias)

    def gru(projected, hidden, weight, bias=None):
        return gru_steps(projected, hidden, weight / 4, bias)

    for layer, gates, states in ((lstm, 4, 2), (gru, 3, 1)):
        shapes = [(steps, batch, gates * width), *[(batch, width)] * states, (gates * width, width)]
        check_against_cpu(layer, *shapes, *[(gates * width,)] * (steps > 1), dtype=dtype)
