import math

import pytest
import torch

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

pytestmark = pytest.mark.filterwarnings("ignore:.*(nested.tensor|mismatched)")

BATCH, HEADS, QUERIES, KEYS, WIDTH = 3, 2, 4, 5, 8


def stirred(lib, model):
    """Biases start at zero and stacked layers as copies, which would hide a mix-up."""
    with lib.no_grad():
        for parameter in model.parameters():
            parameter.add_(lib.randn(parameter.shape, dtype=parameter.dtype), alpha=0.1)
    return model


def sequence(lib, length, width=WIDTH, batch=(BATCH,), batch_first=False, dtype=None):
    shape = (*batch, length, width) if batch_first else (length, *batch, width)
    return lib.randn(shape, dtype=dtype, requires_grad=True)


def padding(lib, length):
    return lib.arange(length) >= lib.tensor([[length], [1], [length - 1]])


def with_gradients(lib, outputs, inputs):
    loss = sum((output * lib.randn(output.shape)).mean() for output in outputs if output is not None)
    return outputs, lib.autograd.grad(loss, inputs)


def masks(lib, kind, batch):
    later = lib.ones(QUERIES, KEYS).triu(1).bool()
    hidden = padding(lib, KEYS) if batch else padding(lib, KEYS)[2]
    return {
        "none": {},
        "bool": {"attn_mask": later, "key_padding_mask": hidden, "average_attn_weights": False},
        "float": {
            "attn_mask": lib.randn(math.prod(batch) * HEADS, QUERIES, KEYS),
            "key_padding_mask": lib.randn(*batch, KEYS),
        },
        "padding": {"key_padding_mask": hidden},
    }[kind]


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("mask", ["none", "bool", "float", "padding"])
@pytest.mark.parametrize(
    ("settings", "batch"),
    [
        ({}, (BATCH,)),
        ({"batch_first": True, "bias": False}, ()),
        ({"batch_first": True, "kdim": 3, "vdim": 6}, (BATCH,)),
        ({"add_bias_kv": True, "add_zero_attn": True}, (BATCH,)),
    ],
    ids=str,
)
def test_attention_matches_pytorch(settings, batch, mask, need_weights):
    def program(lib, nn):
        layer = nn.MultiheadAttention(WIDTH, HEADS, **settings)
        first = {name: value.clone() for name, value in layer.state_dict().items()}
        sizes = (QUERIES, WIDTH), (KEYS, layer.kdim), (KEYS, layer.vdim)
        inputs = [sequence(lib, *size, batch, layer.batch_first) for size in sizes]
        outputs = stirred(lib, layer)(*inputs, need_weights=need_weights, **masks(lib, mask, batch))
        return repr(layer), first, with_gradients(lib, outputs, [*inputs, *layer.parameters()])

    compare(program)


@pytest.mark.parametrize("need_weights", [True, False])
def test_causal_self_attention_matches_pytorch(need_weights):
    def program(lib, nn):
        layer, x = stirred(lib, nn.MultiheadAttention(WIDTH, HEADS, 0.5)).eval(), sequence(lib, KEYS)
        mask = nn.Transformer.generate_square_subsequent_mask(KEYS)
        outputs = layer(x, x, x, need_weights=need_weights, attn_mask=mask, is_causal=True)
        return mask, with_gradients(lib, outputs, [x, *layer.parameters()])

    compare(program)


@pytest.mark.parametrize("need_weights", [True, False])
def test_dropout_falls_on_the_weights(need_weights):
    layer, x = stirred(inbook, nn.MultiheadAttention(WIDTH, HEADS, dropout=1)), sequence(inbook, KEYS)
    assert inbook.equal(layer(x, x, x, need_weights=need_weights)[0], layer.out_proj.bias.expand(x.shape))


@pytest.mark.parametrize("dropout", [0, 0.5])
@pytest.mark.parametrize("need_weights", [True, False])
def test_a_query_that_sees_no_key_gathers_zeros(need_weights, dropout):
    layer, x = nn.MultiheadAttention(WIDTH, HEADS, dropout), sequence(inbook, KEYS)
    hidden = inbook.tensor([[False], [True], [False]]).expand(BATCH, KEYS)
    output, weights = layer(x, x, x, hidden, need_weights)
    assert output[:, 0].all() and not output[:, 1].any()
    assert weights is None or not weights[1].any()
    (plain,) = inbook.autograd.grad(output.sum(), x, retain_graph=True)
    (slope,) = inbook.autograd.grad(output.sum(), x, create_graph=True)
    second = inbook.autograd.grad(slope.square().sum(), [x, layer.in_proj_weight])
    assert all(gradient.isfinite().all() for gradient in (plain, slope, *second))
    assert plain[:, 0].all() and not plain[:, 1].any()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batch_first": True, "norm_first": True, "activation": "gelu"},
        {"bias": False, "layer_norm_eps": 0.1},
    ],
    ids=str,
)
def test_a_transformer_matches_pytorch(settings):
    def program(lib, nn):
        model = nn.Transformer(WIDTH, HEADS, 2, 2, 16, 0.0, **settings)
        first = {name: value.clone() for name, value in model.state_dict().items()}
        src, tgt = (sequence(lib, length, batch_first=model.batch_first) for length in (KEYS, QUERIES))
        output = stirred(lib, model)(
            src,
            tgt,
            lib.randn(KEYS, KEYS),
            model.generate_square_subsequent_mask(QUERIES),
            lib.randn(QUERIES, KEYS),
            *(padding(lib, length) for length in (KEYS, QUERIES, KEYS)),
        )
        return repr(model), first, with_gradients(lib, [output], [src, tgt, *model.parameters()])

    compare(program)


@same_as_pytorch
def test_an_activation_can_be_a_layer_and_a_batch_left_out(lib, nn):
    layer = nn.TransformerDecoderLayer(WIDTH, HEADS, 16, activation=nn.Tanh())
    return repr(layer), layer.eval()(sequence(lib, QUERIES, batch=()), sequence(lib, KEYS, batch=()))


def test_a_decoders_copies_keep_an_activation_that_is_a_layer():
    layer = nn.TransformerDecoderLayer(WIDTH, HEADS, 16, 0.0, nn.Tanh())  # PyTorch's copies fall back to ReLU
    inputs = sequence(inbook, QUERIES), sequence(inbook, KEYS)
    assert inbook.equal(nn.TransformerDecoder(layer, 1)(*inputs), layer(*inputs))


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"activation": "gelu"},
        {"nhead": 1},
        {"norm_first": True},
        {"bias": False},
        {"nested": False},
        {"left": True},
        {"training": True},
    ],
    ids=str,
)
def test_inference_blanks_the_padding_just_where_pytorch_does(change, is_recorded):
    def program(lib, nn):
        settings = {"nhead": HEADS, "dim_feedforward": 16, "dropout": 0.0, "batch_first": True} | change
        nested, left, training = (
            settings.pop(name, name == "nested") for name in ("nested", "left", "training")
        )
        encoder = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(WIDTH, **settings), 2, nn.LayerNorm(WIDTH), nested
        )
        hidden = padding(lib, KEYS).flip(1) if left else padding(lib, KEYS)
        with lib.set_grad_enabled(is_recorded):
            return stirred(lib, encoder).train(training)(lib.randn(BATCH, KEYS, WIDTH), None, hidden)

    compare(program)


@same_as_pytorch
def test_second_derivatives_match_pytorch(lib, nn):
    model = stirred(lib, nn.Transformer(WIDTH, HEADS, 1, 1, 16, 0.0, "gelu", dtype=lib.float64))
    src, tgt = (sequence(lib, length, dtype=lib.float64) for length in (KEYS, QUERIES))
    mask = model.generate_square_subsequent_mask(QUERIES, dtype=lib.float64)
    # PyTorch's fused attention has no second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        output = model(src, tgt, tgt_mask=mask, src_key_padding_mask=padding(lib, KEYS), tgt_is_causal=True)
    slopes = lib.autograd.grad(output.sin().sum(), [src, tgt], create_graph=True)
    return lib.autograd.grad(sum(slope.square().sum() for slope in slopes), [src, tgt, *model.parameters()])


def attend(T, query=(4, 3, 8), key=(5, 3, 8), **masks):
    return T.nn.MultiheadAttention(8, 2)(T.ones(query), T.ones(key), T.ones(key), **masks)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda T: T.nn.MultiheadAttention(8, 3), "divisible"),
        (lambda T: T.nn.MultiheadAttention(8, 0), "at least 1"),
        (lambda T: T.nn.TransformerEncoderLayer(8, 2, activation="swish"), "'relu', 'gelu'"),
        (lambda T: attend(T, query=(4, 3, 6)), "embed_dim=8"),
        (lambda T: attend(T, query=(4, 8)), "3 dimensions"),
        (lambda T: attend(T, key=(5, 2, 8)), "batch_first"),
        (lambda T: attend(T, attn_mask=T.ones(5, 4)), r"shape \(4, 5\) or \(6, 4, 5\)"),
        (lambda T: attend(T, attn_mask=T.ones(4, 5).long()), "bool or floating"),
        (lambda T: attend(T, key_padding_mask=T.ones(5, 3)), r"shape \(3, 5\)"),
        (lambda T: attend(T, is_causal=True), "generate_square_subsequent_mask"),
        (lambda T: T.nn.Transformer(8, 2, 1, 1, 4)(T.ones(5, 3), T.ones(5, 3)), "d_model=8"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(mistake, message):
    with pytest.raises((AssertionError, ValueError, RuntimeError)) as theirs:
        mistake(torch)
    with pytest.raises(theirs.type, match=message):
        mistake(inbook)
