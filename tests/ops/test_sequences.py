"""The fused sequence kernels at sizes that cross their blocks, and the recurrent ones against plain ops."""

import random

import pytest
import torch

import inbook
from inbook.backend.library import lib
from inbook.ops import recurrent
from tests.ops.rows import index, mask, row
from tests.ops.test_large_shapes import MEDIUM, SMALL, check, seeds

F = inbook.nn.functional


@seeds(36)
def test_attention(seed):
    pick = random.Random(seed)
    queries, keys = (pick.choice([*SMALL, *MEDIUM, 200, 401]) for _ in range(2))
    width, value_width = pick.choice(SMALL), pick.choice([*SMALL, 65])
    shapes = [(2, 2, queries, width), (2, 2, keys, width), (2, 2, keys, value_width)]
    masks = [mask(2, 1, queries, keys)], [mask(2, 1, 1, keys)], [mask(queries, 1)]
    setting, masks = pick.choice([("", []), ("is_causal=True", []), ("d", pick.choice(masks))])
    check(row(f"F.scaled_dot_product_attention(a, b, c, {setting})", *shapes, *masks), pick)


def test_attention_keeps_no_matrix_of_scores():
    x = inbook.randn(3000, 8, requires_grad=True)
    before = lib.ib_live_bytes() + lib.ib_cached_bytes()
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert lib.ib_live_bytes() + lib.ib_cached_bytes() - before < 3000 * 3000 * 4 / 3


@seeds(12)
def test_layer_norm(seed):
    pick = random.Random(seed)
    rows, length = pick.choice([1, 33, 700]), pick.choice([*SMALL[3:], *MEDIUM, 770])
    function = pick.choice(["F.layer_norm(a, b.shape, b, c)", "F.rms_norm(a, b.shape, b, 1e-6) + c"])
    check(row(function, (rows, length), (length,), (length,)), pick)


def test_the_padding_row_of_an_embedding_gets_no_gradient():
    check(row("F.embedding(b, a, padding_idx=-2)", (6, 5), index((9, 4), 6)), random.Random(0))


def test_max_norm_shrinks_the_rows_that_are_used():
    weights = []
    for T in (inbook, torch):
        weights.append(T.arange(12.0).reshape(4, 3) / 4)
        T.nn.functional.embedding(T.tensor([0, 2, 2]), weights[-1], max_norm=1.0)
    torch.testing.assert_close(torch.from_dlpack(weights[0]), weights[1])


@seeds(8)
@pytest.mark.parametrize(("op", "gates"), [(recurrent.LSTM, 4), (recurrent.GRU, 3)])
def test_recurrent_kernels_agree_with_their_decompositions(op, gates, seed):
    pick = random.Random(seed)
    inbook.manual_seed(seed)
    steps, batch, width = pick.choice([1, 2, 5]), pick.choice([1, 7, 13, 101]), pick.choice([*SMALL, 100])
    states = [(batch, width)] * (gates - 2)
    shapes = [(steps, batch, gates * width), *states, (gates * width, width), (gates * width,)]
    inputs = [(inbook.randn(shape, dtype=inbook.float64) / 3).requires_grad_() for shape in shapes]
    plain = op.decomposition(*inputs)
    if op is recurrent.LSTM:
        pairs = list(zip(recurrent.lstm_steps(*inputs), (plain[:-1], plain[-1]), strict=True))
    else:
        pairs = [(recurrent.gru_steps(*inputs), plain)]
    gradients = [
        inbook.autograd.grad(sum(x.sin().sum() for x in side), inputs) for side in zip(*pairs, strict=True)
    ]
    for got, want in [*pairs, *zip(*gradients, strict=True)]:
        assert inbook.allclose(got, want, rtol=1e-10, atol=1e-12)


def test_a_gate_is_a_sigmoid_over_all_of_float32():
    edges = torch.tensor([1e30, torch.inf, 87.0, 88.4, 88.6, 104.0])
    x = torch.cat([torch.linspace(-100, 100, 301), edges, -edges, torch.tensor([torch.nan])])[:, None]
    # From a cell of 1, with a candidate of 0, the new cell is the forget gate.
    projected = inbook.tensor((x.where(torch.arange(4) == 1, 0.0))[None].numpy())
    ones = inbook.ones(len(x), 1)
    _, cell = recurrent.lstm_steps(projected, ones, ones, inbook.zeros(4, 1), None)
    wanted = x.double().sigmoid().float()
    torch.testing.assert_close(torch.from_dlpack(cell), wanted, rtol=4e-7, atol=2e-38, equal_nan=True)
