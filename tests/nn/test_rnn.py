import copy
import pickle

import pytest
import torch

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

KINDS = ["RNN", "LSTM", "GRU"]
SETTINGS = [
    {},
    {"bias": False, "batch_first": True},
    {"num_layers": 3, "batch_first": True},
    {"num_layers": 2, "bidirectional": True},
]


def parts(state):
    return list(state) if isinstance(state, tuple) else [state]


def random_state(lib, kind, shape):
    hidden, cell = (lib.randn(shape, requires_grad=True) for _ in range(2))
    return (hidden, cell) if kind == "LSTM" else hidden


def gradients(lib, outputs, inputs):
    loss = sum((output * lib.randn(output.shape)).sum() for output in outputs)
    return lib.autograd.grad(loss, inputs)


@pytest.mark.parametrize("batch", [(), (3,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_layers_match_pytorch(kind, settings, batch):
    def program(lib, nn):
        layer = getattr(nn, kind)(5, 19, **settings)
        layer.flatten_parameters()
        x = lib.randn((*batch, 4, 5) if layer.batch_first else (4, *batch, 5), requires_grad=True)
        first = random_state(lib, kind, (len(layer.all_weights), *batch, 19))
        output, last = layer(x, first)
        grads = gradients(lib, [output, *parts(last)], [x, *parts(first), *layer.parameters()])
        return repr(layer), layer.state_dict(), layer._flat_weights_names, output, last, grads, layer(x)

    compare(program)


@pytest.mark.parametrize("batch", [(), (3,), (0,)], ids=str)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_cells_match_pytorch(kind, bias, batch):
    def program(lib, nn):
        cell = getattr(nn, f"{kind}Cell")(5, 7, bias)
        x, first = lib.randn(*batch, 5, requires_grad=True), random_state(lib, kind, (*batch, 7))
        last = cell(x, cell(x, first))
        grads = gradients(lib, parts(last), [x, *parts(first), *cell.parameters()])
        return (
            repr(cell),
            cell.state_dict(),
            last,
            grads,
            [part.detach_() for part in parts(cell(x)) if batch],
        )

    compare(program)


@pytest.mark.parametrize("lengths", [[5, 5, 3, 1], [2, 5, 1, 2], [4, 4, 4, 4]], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_packed_sequences_match_pytorch(kind, lengths):
    def program(lib, nn):
        layer = getattr(nn, kind)(3, 6, 2, bidirectional=True, batch_first=True)
        x, first = lib.randn(4, 5, 3, requires_grad=True), random_state(lib, kind, (4, 4, 6))
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=lengths[0] > 2)
        output, last = layer(packed, first)
        grads = gradients(lib, [output.data, *parts(last)], [x, *parts(first), *layer.parameters()])
        return output, nn.utils.rnn.pad_packed_sequence(output), last, grads, layer(packed)

    compare(program)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("bias", [True, False])
def test_an_lstm_can_project_its_hidden_state(bias):
    def program(lib, nn):
        layer, x = nn.LSTM(3, 6, 2, bias, bidirectional=True, proj_size=2), lib.randn(5, 4, 3)
        output, last = layer(x, layer(x)[1])
        grads = gradients(lib, [output, *last], list(layer.parameters()))
        packed = nn.utils.rnn.pack_padded_sequence(x, [5, 3, 3, 1])
        return repr(layer), layer.state_dict(), output, last, grads, layer(packed), layer(x[0])

    compare(program)


@same_as_pytorch
def test_relu_can_replace_tanh(lib, nn):
    layer, cell = nn.RNN(3, 4, 2, "relu", False), nn.RNNCell(3, 4, nonlinearity="relu")
    x = lib.randn(5, 2, 3)
    return repr(layer), repr(cell), layer(x), cell(x[0])


@pytest.mark.parametrize("kind", KINDS)
def test_second_derivatives_match_pytorch(kind):
    def program(lib, nn):
        layer = getattr(nn, kind)(3, 4, 2, dtype=lib.float64)
        x = lib.randn(3, 2, 3, dtype=lib.float64, requires_grad=True)
        (slope,) = lib.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)
        return lib.autograd.grad(slope.square().sum(), [x, *layer.parameters()])

    compare(program)


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_is_carried_between_batches(kind):
    def program(lib, nn):
        layer, state = getattr(nn, kind)(3, 4), None
        for x in lib.randn(3, 5, 2, 3):
            output, state = layer(x, state)
            output.view(-1, 4).sum().backward()
            for part in parts(state):
                part.detach_()
        return [parameter.grad for parameter in layer.parameters()]

    compare(program)


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_acts_between_layers_while_training(kind):
    def program(lib, nn):
        layer, x = getattr(nn, kind)(3, 4, 2, dropout=1), lib.randn(5, 2, 3)
        return repr(layer), layer(x), layer.eval()(x)

    compare(program)
    with pytest.warns(UserWarning, match="between layers"):
        getattr(nn, kind)(3, 4, dropout=0.5)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_uses_its_own_weights(duplicate):
    layer, x = nn.LSTM(3, 4), inbook.randn(5, 2, 3)
    twin, expected = duplicate(layer), layer(x)[0]
    layer.reset_parameters()
    assert inbook.equal(twin(x)[0], expected)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda T: T.nn.LSTM(3, 0), "hidden_size"),
        (lambda T: T.nn.LSTM(3, 4, 0), "num_layers"),
        (lambda T: T.nn.GRU(3, 4, 2, dropout=2), "probability"),
        (lambda T: T.nn.GRU(3, 4, proj_size=2), "proj_size"),
        (lambda T: T.nn.RNN(3, 4, nonlinearity="gelu"), "'tanh' or 'relu'"),
        (lambda T: T.nn.GRU(3, 4)(T.ones(3)), "3 dimensions"),
        (lambda T: T.nn.GRU(3, 4)(T.ones(5, 2, 6)), "input_size=3"),
        (lambda T: T.nn.GRU(3, 4)(T.ones(0, 2, 3)), "no steps"),
        (lambda T: T.nn.GRU(3, 4)(T.ones(5, 2, 3), T.ones(2, 1, 4)), r"shape \(1, 2, 4\)"),
        (lambda T: T.nn.RNN(3, 4)(T.ones(5, 3), T.ones(1, 1, 4)), r"shape \(1, 4\)"),
        (lambda T: T.nn.LSTM(3, 4)(T.ones(5, 2, 3), (T.ones(1, 2, 4),) * 3), "a pair"),
        (lambda T: T.nn.LSTM(3, 4)(T.ones(5, 2, 3, dtype=T.float64)), "float64"),
        (lambda T: T.nn.GRUCell(3, 4)(T.ones(5, 2, 3)), "2 dimensions"),
        (lambda T: T.nn.RNNCell(3, 4)(T.ones(2, 3), T.ones(1, 4)), r"shape \(2, 4\)"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(mistake, message):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        mistake(torch)
    with pytest.raises(theirs.type, match=message):
        mistake(inbook)


@same_as_pytorch
def test_the_layers_share_a_base(lib, nn):
    return [isinstance(kind(2, 3), nn.RNNBase) for kind in (nn.RNN, nn.LSTM, nn.GRU, nn.GRUCell)]


@pytest.mark.parametrize("kind", ["RNN", "GRU"])  # PyTorch's float32 LSTM refuses too
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_the_output_can_be_written_to(kind, settings):
    def program(lib, nn):
        layer, input = getattr(nn, kind)(3, 4, **settings), lib.randn(5, 2, 3, requires_grad=True)
        output, last = layer(input)
        return gradients(lib, [output.relu_(), last], [input, *layer.parameters()])

    compare(program)
