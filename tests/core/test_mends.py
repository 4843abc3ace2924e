"""Every mend that an error suggests is carried out, as its message spells it, and must work."""

import random
import re
import traceback
import warnings

import pytest

import inbook
from inbook import nn
from inbook.core.explanation import explanation_of

F = nn.functional
SIZES = (1, 2, 3, 4, 6)


def assign(self, src):
    self[...] = src


def put(input, values):
    input[inbook.arange(len(input))] = values


CALLS = {
    "matmul": lambda input, other: input @ other,
    "mm": lambda input, other: inbook.mm(input, other),
    "bmm": lambda input, other: inbook.bmm(input, other),
    "einsum": lambda left, right: inbook.einsum("...ij,...jk->...ik", left, right),
    "add": lambda input, other: input + other,
    "add_": lambda self, other: self.add_(other),
    "assign": assign,
    "put": put,
    "where": lambda mask, input, other: inbook.where(mask, input, other),
    "masked_fill": lambda input, mask: input.masked_fill(mask, 0),
    "masked_fill_": lambda self, mask: self.masked_fill_(mask, 0),
    "expand": lambda input: input.expand(2, 3, -1),
    "reshape": lambda input: input.reshape(2, 4, 3),
    "view": lambda input: input.view(-1, 8),
    "cat": lambda first, second: inbook.cat([first, second], 1),
    "cat_last": lambda first, second: inbook.cat([first, second], -1),
    "stack": lambda first, second: inbook.stack([first, second]),
    "attention": lambda query, key, value: F.scaled_dot_product_attention(query, key, value),
    "attention_mask": lambda mask: F.scaled_dot_product_attention(*inbook.ones(3, 2, 3, 4, 5), mask),
    "cross_entropy": lambda input, labels: F.cross_entropy(input, labels),
    "mse": lambda input, target: F.mse_loss(input, target),
    "bce": lambda input, target: F.binary_cross_entropy(input, target),
    "state": lambda hx: nn.GRU(2, 3)(inbook.ones(5, 4, 2), hx),
    "padding_mask": lambda mask: nn.MultiheadAttention(2, 1)(*inbook.ones(3, 4, 3, 2), mask),
}

LAYERS = [
    (nn.Linear, {"in_features": 6, "out_features": 2}),
    (nn.Conv1d, {"in_channels": 4, "out_channels": 2, "kernel_size": 3, "groups": 2}),
    (nn.Conv2d, {"in_channels": 3, "out_channels": 2, "kernel_size": 2}),
    (nn.Conv2d, {"in_channels": 1, "out_channels": 2, "kernel_size": 3, "dilation": 2, "padding": 1}),
    (nn.Conv3d, {"in_channels": 2, "out_channels": 2, "kernel_size": 2}),
    (nn.ConvTranspose2d, {"in_channels": 3, "out_channels": 2, "kernel_size": 2, "stride": 2, "padding": 2}),
    (nn.BatchNorm1d, {"num_features": 3}),
    (nn.BatchNorm2d, {"num_features": 3}),
    (nn.GroupNorm, {"num_groups": 2, "num_channels": 4}),
    (nn.LayerNorm, {"normalized_shape": (3, 4)}),
    (nn.LSTM, {"input_size": 3, "hidden_size": 2, "batch_first": True}),
    (nn.GRUCell, {"input_size": 3, "hidden_size": 2}),
    (nn.MultiheadAttention, {"embed_dim": 4, "num_heads": 2}),
]


def near(shape, rng):
    """A shape that one slip has made from another."""
    sizes = list(shape)
    at = rng.randrange(len(sizes))
    match rng.randrange(5):
        case 0:
            rng.shuffle(sizes)
        case 1:
            sizes[at] = rng.choice(SIZES)
        case 2:
            sizes.insert(rng.randint(0, len(sizes)), 1)
        case 3:
            sizes = [size for d, size in enumerate(sizes) if d == at or rng.random() < 0.5]
    return sizes


def mends_for(call, operands):
    try:
        call(**operands)
    except (RuntimeError, ValueError, AssertionError, IndexError) as error:
        return re.findall(r"^  (?:Try|Or): (.*)  # ", str(error), re.MULTILINE)
    except UserWarning:
        pass
    return []


@pytest.mark.parametrize("family", CALLS)
def test_every_mend_of_a_call_works(family):
    call, rng, count = CALLS[family], random.Random(family), 0
    names = call.__code__.co_varnames[: call.__code__.co_argcount]
    dtypes = {"mask": inbook.bool, "labels": inbook.int64}
    for _ in range(250):
        shape = [rng.choice(SIZES) for _ in range(rng.randint(1, 4))]
        shape = rng.choice([shape, [4, 3]]) if len(names) == 1 else shape
        operands = {name: inbook.zeros(near(shape, rng), dtype=dtypes.get(name)) for name in names}
        with warnings.catch_warnings(action="error"):  # a loss that broadcasts isn't mended
            for code in mends_for(call, operands):
                count += 1
                scope = {**operands, "cat": inbook.cat, "tensors": list(operands.values())}
                if re.match(r"cat\(|\w+ @ |\w+\.reshape", code):  # these stand for the whole call
                    eval(code, scope)
                else:
                    call(**{**operands, re.match(r"\w+", code)[0]: eval(code, scope)})
    assert count >= 5


def test_odd_shapes_never_break_the_describing():
    rng = random.Random(0)
    layers = [kind(**settings) for kind, settings in LAYERS if kind is not nn.MultiheadAttention]
    calls = [*CALLS.values(), *(lambda x, layer=layer: layer(x) for layer in layers)]
    calls += [
        lambda x: x.view(rng.choices(range(-2, 4), k=2)),
        lambda x: x.expand(rng.choices(range(-2, 4), k=2)),
    ]
    for call in calls * 25:
        count = call.__code__.co_argcount - len(call.__defaults__ or ())
        shapes = [rng.choices(range(4), k=rng.randrange(5)) for _ in range(count)]
        try:
            with warnings.catch_warnings(action="ignore"):
                call(*map(inbook.zeros, shapes))
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            assert where.line.startswith("raise") or where.filename == __file__, shapes
            clash = getattr(explanation_of(error), "clash", None)
            assert clash is None or clash.lineup.clashing, shapes


@pytest.mark.parametrize(("kind", "settings"), LAYERS, ids=lambda each: getattr(each, "__name__", ""))
def test_every_mend_of_a_layer_works(kind, settings):
    def run(layer, x):
        return layer(x, x, x) if kind is nn.MultiheadAttention else layer(x)

    rng, built, count = random.Random(kind.__name__), kind(**settings), 0
    for _ in range(200):
        x = inbook.zeros([rng.choice(SIZES) for _ in range(rng.randint(1, 5))])
        for code in mends_for(run, {"layer": built, "x": x}):
            count += 1
            scope = {"x": x, kind.__name__: lambda **changed: kind(**settings | changed)}
            parts = [eval(part.replace(", ...)", ")"), scope) for part in code.split(" and ")]
            layer = parts[-1] if isinstance(parts[-1], nn.Module) else built
            run(layer, parts[0] if inbook.is_tensor(parts[0]) else x)
    assert count >= 5
