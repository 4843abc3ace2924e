import copy
import inspect
import pickle

import numpy as np
import pytest
import torch

import inbook
from inbook import nn
from tests.nn.catalogue import CASES, Case
from tests.nn.oracle import compare, outcome, same_as_pytorch, tensors_in
from tests.ops.oracle import for_each

pytestmark = pytest.mark.filterwarnings("ignore")
each_layer = pytest.mark.parametrize("name", sorted({case.name for case in CASES}))


def cast(T, inputs, dtype):
    return [x.to(dtype) if T.is_tensor(x) and x.is_floating_point() else x for x in inputs]


def cases_of(name):
    return [case for case in CASES if case.name == name]


def call(T, layer, inputs):
    """The results, what became of the inputs, and every gradient."""
    fed = [x.clone() if isinstance(x, T.Tensor) else x for x in inputs]
    results = layer(*fed)
    tracked = [y for y in tensors_in(results) if y.requires_grad]
    sources = [x for x in (*tensors_in(inputs), *layer.parameters()) if x.requires_grad]
    loss = sum((y * T.randn(y.shape, dtype=y.dtype)).sum() / max(y.numel(), 1) ** 0.5 for y in tracked)
    return results, fed, T.autograd.grad(loss, sources, allow_unused=True) if tracked else None


@each_layer
def test_a_layer_matches_pytorch(name):
    def check(case):
        def program(T, nn):
            layer = case.build(T)
            printed, keys = repr(layer), list(layer.state_dict())
            training = call(T, layer, case.draw(T))
            evaluating = call(T, layer.eval(), case.draw(T))
            return printed, keys, training, evaluating, repr(layer), layer.state_dict()

        compare(program)

    for_each(cases_of(name), check)


RESHAPINGS = {
    "no batch": lambda x: x[0],
    "a batch of one": lambda x: x[:1],
    "an empty batch": lambda x: x[:0],
    "one more dimension": lambda x: x[None],
}
# PyTorch fails on or misshapes these empty batches, and takes any rank for a 1 × 1 mean alone.
QUIRKS = {"an empty batch": ("PixelUnshuffle", "InstanceNorm"), "one more dimension": "AdaptiveAvgPool2d(1)"}


@pytest.mark.parametrize("reshaping", RESHAPINGS)
def test_other_shapes_are_taken_or_refused_as_pytorch_does(reshaping):
    def check(case):
        def program(T, nn):
            layer = case.build(T)
            inputs = [RESHAPINGS[reshaping](x) if isinstance(x, T.Tensor) else x for x in case.draw(T)]
            return outcome(lambda: layer(*inputs))

        compare(program)

    for_each([case for case in CASES if not case.source.startswith(QUIRKS.get(reshaping, ()))], check)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_works_as_its_original_does(duplicate):
    def check(case):
        original = case.build(inbook)
        results = []
        for layer in (duplicate(original), original):
            inbook.manual_seed(0)
            results.append([repr(layer), *(y.tolist() for y in tensors_in(layer(*case.draw(inbook))))])
        assert results[0] == results[1]

    for_each(CASES, check)


def test_dtype_and_device_arguments_and_reset_parameters():
    def check(case):
        def program(T, nn):
            layer = case.given("dtype=T.float64, device='cpu'").build(T)
            inputs = cast(T, case.draw(T), T.float64)
            results, first = call(T, layer, inputs), copy.deepcopy(layer.state_dict())
            for tensor in layer.state_dict().values():
                tensor.fill_(7)
            layer.apply(lambda each: getattr(each, "reset_parameters", list)())
            return results, first, layer.state_dict()

        compare(program)

    def takes_a_dtype(case):
        names = inspect.signature(getattr(torch.nn, case.name)).parameters
        return case.source.startswith(f"{case.name}(") and (
            "dtype" in names or case.name in ("RNN", "LSTM", "GRU")
        )

    for_each(filter(takes_a_dtype, CASES), check)


@pytest.mark.parametrize(
    "wrong", [[[1.0, 2.0]], np.ones((2, 3), np.float32), None], ids=lambda x: type(x).__name__
)
def test_a_non_tensor_is_named_with_the_layer(wrong):
    def check(case):
        model = nn.ModuleDict({"culprit": case.build(inbook)})
        model.forward = model["culprit"].__call__
        with pytest.raises(TypeError, match=type(wrong).__name__) as caught:
            model(wrong, *case.draw(inbook)[1:])
        assert "culprit" in str(caught.value)

    for_each([case for case in CASES if case.name != "Identity"], check)


@pytest.mark.parametrize("dtype", [inbook.float16, inbook.bfloat16], ids=str)
def test_a_layer_in_half_precision_stays_in_it(dtype):
    def check(case):
        layer = case.build(inbook).to(dtype)
        inputs = cast(inbook, case.draw(inbook), dtype)
        assert {y.dtype for y in tensors_in(call(inbook, layer, inputs))} <= {dtype, inbook.int64}

    for_each(CASES, check)


@pytest.mark.parametrize(
    "middle",
    [
        "nn.LeakyReLU(0.2, True), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.ConvTranspose2d(4, 4, 4, 2, 1)",
        "nn.InstanceNorm2d(4, affine=True), nn.SiLU(), nn.AvgPool2d(2), nn.Upsample(scale_factor=2)",
        "nn.GroupNorm(2, 4), nn.GELU(), nn.utils.spectral_norm(nn.Conv2d(4, 4, 3)), nn.ReflectionPad2d(1)",
        "nn.LayerNorm([4, 6, 6]), nn.PReLU(), nn.Dropout2d(), nn.PixelShuffle(2), nn.Conv2d(1, 4, 2, 2)",
    ],
)
def test_a_gradient_penalty_on_a_convolutional_net(middle):
    def program(T, nn):
        layers = nn.Conv2d(3, 4, 3, padding=1), *eval(middle, {"nn": nn}), nn.Flatten(), nn.Linear(144, 1)
        critic, images = nn.Sequential(*layers).double(), T.randn(5, 3, 6, 6).double().requires_grad_()
        scores = critic(images)
        (slopes,) = T.autograd.grad(scores, images, T.ones_like(scores), create_graph=True)
        penalty = (slopes.view(5, -1).norm(2, dim=1) - 1).square().mean()
        (scores.mean() + 10 * penalty).backward()
        return penalty, images.grad, [parameter.grad for parameter in critic.parameters()]

    compare(program)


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
        ("ConvTranspose2d(4, 4, 3, padding_mode='reflect')", ValueError, "'reflect'"),
        ("GroupNorm(3, 4)", ValueError, "3 and 4"),
        ("Hardtanh(2, 1)", AssertionError, "min_val=2"),
        ("Embedding(4, 3, padding_idx=4)", AssertionError, "4 rows"),
        ("Embedding(4, 3, sparse=True)", NotImplementedError, "sparse"),
        ("Embedding.from_pretrained(T.ones(3))", AssertionError, "matrix"),
        ("Dropout(1.5)", ValueError, "1.5"),
        ("Unflatten(1, 6)", TypeError, "tuple of integers"),
        ("Unflatten(1, (2, 3.0))", TypeError, "tuple of integers"),
        ("Linear(784 / 2, 10)", TypeError, "float"),
        ("Linear(-1, 10)", RuntimeError, "negative"),
    ],
)
def test_bad_settings_are_refused(source, error, words):
    with pytest.raises(error, match=words):
        Case(source, ()).build(inbook)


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


@pytest.mark.parametrize("size", [1, (1, 1), 2])
@pytest.mark.parametrize("shape", [(4,), (4, 5), (2, 3, 2, 4, 5), (2, 1, 3, 2, 4, 5)])
def test_global_average_pooling_takes_any_batch_shape(shape, size):
    def program(lib, nn):
        x = lib.randn(shape, requires_grad=True)
        y = outcome(lambda: nn.AdaptiveAvgPool2d(size)(x))
        return y if isinstance(y, str) else (y, lib.autograd.grad(y.square().sum(), x))

    compare(program)
