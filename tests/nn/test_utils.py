import copy
import math

import numpy as np
import pytest
import torch

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def with_gradients(*gradients):
    parameters = [gradient.clone() for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    return parameters


@pytest.mark.parametrize("limit", [0.5, 1e6, math.inf])
@pytest.mark.parametrize(
    "settings", [{}, {"norm_type": 1}, {"norm_type": "inf"}, {"error_if_nonfinite": True}], ids=str
)
def test_clipping_by_norm_matches_pytorch(settings, limit):
    def program(lib, nn):
        gradients = lib.randn(()), lib.randn(7, 5).t(), lib.randn(6, 4)[:, ::2], lib.randn(20_011)
        parameters = [*with_gradients(*gradients), lib.ones(2)]
        total = nn.utils.get_total_norm(gradients, **settings)
        return total, nn.utils.clip_grad_norm_(iter(parameters), limit, **settings), gradients

    compare(program)


@same_as_pytorch
def test_clipping_takes_one_tensor_none_and_mixed_dtypes(lib, nn):
    parameters = with_gradients(lib.randn(5), lib.randn(3, dtype=lib.float64), lib.ones(0))
    groups = parameters, parameters[0], parameters[2], [], with_gradients(lib.full((4,), 2.0).half())
    return [nn.utils.clip_grad_norm_(group, 0.25) for group in groups], [each.grad for each in parameters]


@same_as_pytorch
def test_a_convolutional_nets_gradients_are_clipped(lib, nn):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 2, 3))
    model(lib.randn(2, 3, 6, 6)).sum().backward()
    total = nn.utils.clip_grad_norm_(model.parameters(), 1)
    nn.utils.clip_grad_value_(model.parameters(), 0.05)
    return total, [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_shows_in_the_norm(value):
    def program(lib, nn):
        parameters = with_gradients(lib.tensor([value, 1.0]), lib.ones(3))
        with pytest.raises(RuntimeError, match="non-finite"):
            nn.utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
        return nn.utils.clip_grad_norm_(parameters, 1), [each.grad for each in parameters]

    compare(program)


def test_gradients_whose_squares_overflow_keep_their_direction():
    (parameter,) = with_gradients(inbook.tensor([3e25, -4e25]))
    assert nn.utils.clip_grad_norm_([parameter, parameter], 1).item() == pytest.approx(5e25)
    assert parameter.grad.tolist() == pytest.approx([0.6, -0.8])


def test_used_up_parameters_warn():
    with pytest.warns(UserWarning, match="only once"):
        nn.utils.clip_grad_norm_(iter([]), 1)


@same_as_pytorch
def test_parameters_go_to_a_vector_and_back(lib, nn):
    layer, x = nn.Linear(3, 2), lib.randn(4, 3)
    vector = nn.utils.parameters_to_vector(layer.parameters())
    nn.utils.vector_to_parameters(vector * 2, layer.parameters())
    layer(x).sum().backward()
    return vector, layer(x), layer.weight.grad


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_matches_pytorch(batch_first, side):
    def program(lib, nn):
        sequences = [lib.randn(length, 2, requires_grad=True) for length in (2, 4, 0, 1)]
        padded = nn.utils.rnn.pad_sequence(sequences, batch_first, -1, side)
        gradients = lib.autograd.grad(padded, sequences, lib.randn(padded.shape))
        tokens = nn.utils.rnn.pad_sequence((lib.arange(3), lib.ones(1)), batch_first, padding_side=side)
        # A clone, since PyTorch transposes its argument in place.
        again = nn.utils.rnn.unpad_sequence(padded.clone(), lib.tensor([2, 4, 0, 1]), batch_first)
        return padded, padded.is_contiguous(), gradients, tokens, again

    compare(program)


@pytest.mark.parametrize("lengths", [[4, 4, 2, 1], np.array([2, 4, 1, 4])], ids=["sorted", "unsorted"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_packing_matches_pytorch(batch_first, lengths):
    def program(lib, nn):
        rnn, x = nn.utils.rnn, lib.randn((4, 5, 3) if batch_first else (5, 4, 3), requires_grad=True)
        packed = rnn.pack_padded_sequence(x, lengths, batch_first, isinstance(lengths, list))
        padded = rnn.pad_packed_sequence(packed, batch_first, 9, total_length=6)
        gradient = lib.autograd.grad(padded[0], x, lib.randn(padded[0].shape))
        again = rnn.pack_sequence(rnn.unpack_sequence(packed), enforce_sorted=False)
        rebuilt = rnn.PackedSequence(packed.data * 2, *packed[1:3]).to(lib.float64)
        return packed, padded, gradient, again, rebuilt, rnn.pad_packed_sequence(packed)

    compare(program)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": 1}),
        ("weight_norm", {"dim": None}),
        ("weight_norm", {"name": "bias"}),
        ("spectral_norm", {}),
        ("spectral_norm", {"n_power_iterations": 3, "dim": 2}),
    ],
    ids=str,
)
@pytest.mark.parametrize("layer", ["Conv2d", "ConvTranspose2d"])
def test_normalised_weights_match_pytorch(layer, kind, settings):
    def program(lib, nn):
        model, x = getattr(nn.utils, kind)(getattr(nn, layer)(2, 3, 2), **settings), lib.randn(1, 2, 3, 3)
        first = model.weight.detach().clone()
        (model(x) + model(x * 2)).mean().backward()
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        state, output = copy.deepcopy(model.state_dict()), model.eval()(x)
        name = settings.get("name", "weight")
        if kind == "weight_norm":
            nn.utils.remove_weight_norm(model, name)
        else:
            nn.utils.remove_spectral_norm(model, name)
        return first, gradients, state, output, model.state_dict(), model(x)

    compare(program)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda T, U: U.clip_grad_norm_(T.nn.Linear(1, 1).parameters, 1), r"model.parameters\(\)"),
        (lambda T, U: U.vector_to_parameters(T.ones(1), T.nn.Linear(1, 1).parameters()), "2 elements"),
        (lambda T, U: U.rnn.pad_sequence([]), "empty"),
        (lambda T, U: U.rnn.pad_sequence([[1, 2]]), "inbook.tensor"),
        (lambda T, U: U.rnn.pad_sequence([T.ones(2, 3), T.ones(2, 4)]), "only that one may differ"),
        (lambda T, U: U.rnn.pad_sequence([T.ones(2)], padding_side="top"), "'left' or 'right'"),
        (lambda T, U: U.rnn.pack_padded_sequence(T.ones(3, 2), [1, 2]), "enforce_sorted=False"),
        (lambda T, U: U.rnn.pack_padded_sequence(T.ones(3, 2), [1, 0]), "from 1 to"),
        (lambda T, U: U.rnn.pack_padded_sequence(T.ones(3, 2), [1, 1, 1]), "batch_first"),
        (
            lambda T, U: U.rnn.pad_packed_sequence(U.rnn.pack_sequence([T.ones(3)]), total_length=2),
            "less than",
        ),
        (lambda T, U: U.spectral_norm(U.spectral_norm(T.nn.Linear(1, 1))), "already"),
        (lambda T, U: U.spectral_norm(T.nn.ReLU()), "no parameter 'weight'"),
        (lambda T, U: U.remove_weight_norm(T.nn.Linear(1, 1)), "isn't normalised"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(mistake, message):
    with pytest.raises((ValueError, TypeError, RuntimeError, KeyError)) as theirs:
        mistake(torch, torch.nn.utils)
    with pytest.raises(theirs.type, match=message):
        mistake(inbook, nn.utils)
