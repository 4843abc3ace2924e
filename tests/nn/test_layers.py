import inspect

import numpy as np
import pytest
import torch

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

# (how to build it, the shape of an input)
LAYERS = [
    ("Identity(3, anything=4)", (2, 3)),
    ("Flatten()", (2, 3, 4)),
    ("Flatten(0, 1)", (2, 3, 4)),
    ("Unflatten(1, (2, -1))", (2, 6, 3)),
    ("Unflatten(-1, [3, 1])", (2, 3)),
    ("Linear(5, 3)", (4, 5)),
    ("Linear(17, 9, bias=False)", (2, 3, 17)),
    ("Linear(3, 2)", (3,)),
    ("Conv1d(3, 4, 3)", (2, 3, 9)),
    ("Conv1d(4, 6, 2, 2, 1, 2, 2, False)", (2, 4, 9)),
    ("Conv1d(2, 3, 3, padding='same')", (2, 7)),
    ("Conv2d(3, 5, 3, padding=1)", (2, 3, 6, 7)),
    ("Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2, bias=False)", (2, 4, 7, 6)),
    ("Conv2d(3, 3, 3, padding='same', groups=3)", (3, 5, 5)),
    ("Conv2d(1, 2, 2, padding='valid')", (1, 1, 4, 4)),
    ("MaxPool1d(2)", (2, 3, 9)),
    ("MaxPool1d(3, 2, 1, ceil_mode=True)", (2, 3, 8)),
    ("MaxPool2d(2)", (2, 3, 7, 6)),
    ("MaxPool2d((3, 2), 2, 1, 2, ceil_mode=True)", (2, 3, 8, 7)),
    ("AvgPool1d(2)", (2, 3, 9)),
    ("AvgPool1d(3, 2, 1, True, False)", (2, 3, 8)),
    ("AvgPool2d(2)", (2, 3, 7, 6)),
    ("AvgPool2d(3, 2, 1, True, False)", (2, 3, 8, 7)),
    ("AvgPool2d((2, 3), divisor_override=2)", (2, 3, 6, 6)),
    ("AdaptiveAvgPool1d(3)", (2, 3, 8)),
    ("AdaptiveAvgPool2d(1)", (2, 3, 5, 7)),
    ("AdaptiveAvgPool2d((None, 3))", (2, 3, 5, 7)),
    ("BatchNorm1d(3)", (6, 3)),
    ("BatchNorm1d(3, 1e-2, None, bias=False)", (4, 3, 5)),
    ("BatchNorm2d(3)", (4, 3, 2, 5)),
    ("BatchNorm2d(3, affine=False, track_running_stats=False)", (4, 3, 2, 5)),
    ("Dropout(0.0)", (4, 5)),
    ("Dropout(1.0)", (4, 5)),
    ("Dropout(0.3, inplace=True).eval()", (4, 5)),
    ("ReLU()", (4, 5)),
    ("ReLU(inplace=True)", (4, 5)),
    ("LeakyReLU()", (4, 5)),
    ("LeakyReLU(0.2, True)", (4, 5)),
    ("Sigmoid()", (4, 5)),
    ("Tanh()", (4, 5)),
    ("Softmax(0)", (4, 5)),
    ("LogSoftmax(dim=-1)", (4, 5)),
]
each_layer = pytest.mark.parametrize(("source", "shape"), LAYERS, ids=[source for source, _ in LAYERS])


def build(source, nn):
    return eval(f"nn.{source}", {"nn": nn})


@each_layer
def test_layer_matches_pytorch(source, shape):
    def program(lib, nn):
        layer = build(source, nn)
        x = lib.randn(shape, requires_grad=True)
        fed = x.clone()
        y = layer(fed)
        y.backward(lib.randn(y.shape))
        return repr(layer), y, fed, x.grad, [p.grad for p in layer.parameters()], layer.state_dict()

    compare(program)


@pytest.mark.parametrize("source", [source for source, _ in LAYERS if not source.startswith("Identity")])
@pytest.mark.parametrize(
    "wrong", [[[1.0, 2.0]], np.ones((2, 3), np.float32), None], ids=lambda x: type(x).__name__
)
def test_a_non_tensor_is_named_with_the_layer(source, wrong):
    model = nn.Sequential()
    model.add_module("culprit", build(source, nn))
    with pytest.raises(TypeError, match=type(wrong).__name__) as caught:
        model(wrong)
    assert "culprit" in str(caught.value)


def arguments(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", [name for name in nn.__all__ if name[0].isupper()])
def test_signature_is_pytorchs(name):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    takes_nothing = theirs.__init__ is torch.nn.Module.__init__  # which refuses its *args and **kwargs
    assert arguments(ours) == ([] if takes_nothing else arguments(theirs))
    assert ours.__doc__


@pytest.mark.parametrize("name", ["Linear", "Conv1d", "Conv2d", "BatchNorm2d"])
def test_dtype_argument_and_reset_parameters(name):
    def program(lib, nn):
        sizes = {"Linear": (20, 3), "BatchNorm2d": (3,)}.get(name, (2, 3, 3))
        layer = getattr(nn, name)(*sizes, dtype=lib.float64, device="cpu")
        for tensor in layer.state_dict().values():
            tensor.fill_(7)
        layer.reset_parameters()
        return layer.state_dict()

    compare(program)


@same_as_pytorch
def test_max_pool_returns_indices(lib, nn):
    x = lib.randn(2, 3, 5, 6)
    return nn.MaxPool2d(2, return_indices=True)(x), nn.MaxPool1d(2, return_indices=True)(x[0])


@pytest.mark.parametrize(
    "settings",
    [{}, {"momentum": None}, {"momentum": 0.4, "affine": False}, {"track_running_stats": False}],
    ids=str,
)
def test_batch_norm_after_a_dense_layer_as_the_batch_size_changes(settings):
    def program(lib, nn):
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, **settings))
        outputs = [model(lib.randn(size, 3) + 2) for size in (8, 5, 13)]
        return outputs, model.eval()(lib.randn(6, 3)), model.state_dict()

    compare(program)


@same_as_pytorch
def test_batch_norm_statistics_can_be_frozen_later(lib, nn):
    norm = nn.BatchNorm1d(3)
    norm(lib.randn(5, 3))
    norm.track_running_stats = False
    return norm(lib.randn(5, 3)), norm.eval()(lib.randn(1, 3)), norm.state_dict()


@pytest.mark.parametrize(
    ("shape", "error"), [((3,), ValueError), ((1, 3), ValueError), ((4, 5), RuntimeError)]
)
def test_batch_norm_does_not_count_a_refused_batch(shape, error):
    norm = nn.BatchNorm1d(3)
    with pytest.raises(error):
        norm(inbook.ones(shape))
    assert norm.num_batches_tracked.item() == 0
    assert norm.running_mean.tolist() == [0, 0, 0]


def test_dropout_drops_and_rescales_only_in_training():
    inbook.manual_seed(0)
    layer, x = nn.Dropout(0.75), inbook.ones(4000)
    y = layer(x).numpy()
    assert set(y) == {0, 4}
    assert 0.72 < (y == 0).mean() < 0.78
    assert layer.eval()(x).tolist() == x.tolist()


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", ["MSELoss", "L1Loss", "CrossEntropyLoss", "NLLLoss"])
def test_loss_matches_pytorch(name, reduction):
    def program(lib, nn):
        x = lib.randn(6, 4, requires_grad=True)
        target, settings = lib.randn(6, 4), {}
        if name in ("CrossEntropyLoss", "NLLLoss"):
            target, settings = lib.tensor([0, 3, 2, 1, 2, 0]), {"weight": lib.rand(4), "ignore_index": 2}
        if name == "CrossEntropyLoss":
            settings["label_smoothing"] = 0.1
        criterion = getattr(nn, name)(reduction=reduction, **settings)
        loss = criterion(x, target)
        loss.sum().backward()
        return repr(criterion), criterion.state_dict(), loss, x.grad

    compare(program)


@pytest.mark.parametrize(
    "settings",
    [{"size_average": False}, {"size_average": True}, {"reduce": False}, {"reduce": True}],
    ids=str,
)
def test_the_older_ways_to_choose_a_reduction(settings):
    def program(lib, nn):
        with pytest.warns(UserWarning, match="reduction="):
            return nn.MSELoss(**settings).reduction, nn.NLLLoss(**settings).reduction

    compare(program)


@pytest.mark.parametrize("loss", [nn.MSELoss, nn.CrossEntropyLoss])
def test_giving_the_data_to_a_loss_constructor_shows_the_mend(loss):
    with pytest.raises(TypeError, match=rf"{loss.__name__}\(\)\(input, target\)"):
        loss(inbook.ones(2, 3), inbook.ones(2, 3))


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("Conv2d(3, 4, 3, groups=2)", ValueError, "groups=2, in_channels=3"),
        ("Conv2d(4, 3, 3, groups=2)", ValueError, "out_channels=3"),
        ("Conv2d(4, 4, 3, groups=0)", ValueError, "positive"),
        ("Conv2d(4, 4, 3, padding='full')", ValueError, "'full'"),
        ("Conv1d(4, 4, 3, 2, 'same')", ValueError, "stride of 1"),
        ("Conv2d(4, 4, 3, padding_mode='mirror')", ValueError, "'mirror'"),
        ("Conv2d(4, 4, 3, padding_mode='reflect')", NotImplementedError, "'reflect'"),
        ("Dropout(1.5)", ValueError, "1.5"),
        ("Unflatten(1, 6)", TypeError, "tuple of integers"),
        ("Unflatten(1, (2, 3.0))", TypeError, "tuple of integers"),
        ("Linear(784 / 2, 10)", TypeError, "float"),
        ("Linear(-1, 10)", RuntimeError, "negative"),
    ],
)
def test_bad_settings_are_refused(source, error, words):
    with pytest.raises(error, match=words):
        build(source, nn)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(5)
        self.dense = nn.Linear(7, 2)

    def forward(self, x, part):
        return self.get_submodule(part)(x)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleList([Block(), Block(), Block()])

    def forward(self, x, part):
        return self.encoder[2](x, part)


@pytest.mark.parametrize(
    ("part", "error", "expected"), [("norm", ValueError, "4-D"), ("dense", RuntimeError, "7")]
)
def test_a_shape_error_names_the_path_the_shapes_and_the_line(part, error, expected):
    flattened = inbook.ones(3, 5) * 2
    with pytest.raises(error) as caught:
        Autoencoder()(flattened, part)
    for words in (f"encoder.2.{part}", expected, "(3, 5)", "flattened = inbook.ones(3, 5) * 2"):
        assert words in str(caught.value)
