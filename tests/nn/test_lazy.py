"""Lazy layers, before and across their first call. The catalogue has each one's plain case."""

import copy
import pickle

import pytest
import torch

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

IMAGES = (4, 3, 6, 5)


def lazy_model(nn):
    return nn.Sequential(
        *(nn.LazyConv2d(4, 3, bias=False), nn.LazyBatchNorm2d(), nn.ReLU(), nn.LazyConvTranspose2d(2, 2)),
        *(nn.Flatten(), nn.Tanh(), nn.LazyLinear(5, bias=False), nn.LazyBatchNorm1d(), nn.LazyLinear(2)),
    )


def described(model):
    return repr(model), [
        (name, type(each).__name__) for name, each in model.state_dict(keep_vars=True).items()
    ]


@same_as_pytorch
def test_printing_before_and_after(T, nn):
    model = lazy_model(nn)
    before = described(model), repr(model[0].weight), repr(model[1].running_mean)
    waiting = model[0].has_uninitialized_params(), nn.parameter.is_lazy(model[0].weight)
    return before, waiting, model(T.randn(IMAGES)), described(model), model[6].in_features


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "AdamW"])
def test_an_optimiser_made_before_the_first_call_trains_the_model(name):
    def program(T, nn):
        model = lazy_model(nn).double()
        optimiser = getattr(T.optim, name)(model.parameters(), lr=0.01)
        for _ in range(3):
            optimiser.zero_grad()
            model(T.randn(IMAGES, dtype=T.float64)).sin().sum().backward()
            optimiser.step()
        return model.state_dict()

    compare(program)


@pytest.mark.parametrize("left_out", [None, "8.bias"])
def test_loading_before_the_first_call(left_out):
    trained, fresh, x = lazy_model(nn), lazy_model(nn), inbook.randn(IMAGES)
    trained(x)
    state = {key: value for key, value in trained.state_dict().items() if key != left_out}
    assert fresh.load_state_dict(state, strict=not left_out).missing_keys == [left_out] * bool(left_out)
    fresh.eval()(x)
    assert repr(fresh) == repr(trained)
    assert all(inbook.equal(fresh.state_dict()[key], value) for key, value in state.items())
    assert 0 < fresh[8].bias.abs().max() < 5**-0.5


@same_as_pytorch
def test_loading_draws_no_random_numbers(T, nn):
    trained, fresh, x = lazy_model(nn), lazy_model(nn), T.randn(IMAGES)
    trained(x)
    fresh.load_state_dict(lazy_model(nn).state_dict())
    fresh.load_state_dict(trained.state_dict())
    return fresh.eval()(x), T.rand(2)


def test_loading_can_assign():
    layer, state = nn.LazyLinear(2), nn.Linear(3, 2, dtype=inbook.float64).state_dict()
    layer.load_state_dict(state, assign=True)
    assert layer(inbook.eye(3, dtype=inbook.float64)).tolist() == (state["weight"].T + state["bias"]).tolist()


@same_as_pytorch
def test_apply_initialises_after_a_dry_run(T, nn):
    def initialise(layer):
        if type(layer) in (nn.Linear, nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight)

    model = lazy_model(nn).apply(initialise)  # which finds nothing yet
    with T.no_grad():
        model(T.randn(IMAGES))
    return model.apply(initialise).state_dict(), [each.requires_grad for each in model.parameters()]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_waits_for_its_own_input(duplicate):
    original = lazy_model(nn).double()
    twin = duplicate(original)
    assert twin(inbook.ones(2, 7, 4, 4).double()).dtype is inbook.float64
    assert original[0].has_uninitialized_params()
    original(inbook.ones(IMAGES).double())
    assert (twin[0].in_channels, original[0].in_channels) == (7, 3)
    assert repr(duplicate(original)) == repr(original)


def test_freezing_casting_and_hooks_before_the_first_call():
    layer, seen = nn.LazyBatchNorm1d().requires_grad_(False).to("cpu", inbook.float16), []
    layer.register_forward_pre_hook(lambda module, args: seen.append(module.weight.shape))
    layer.zero_grad()
    output = layer(input=inbook.ones(2, 3).half())
    assert (output.requires_grad, layer.running_var.dtype, seen) == (False, inbook.float16, [(3,)])


def test_a_first_call_in_inference_mode_leaves_trainable_weights():
    layer = nn.LazyLinear(2)
    with inbook.inference_mode():
        layer(inbook.ones(3))
    layer(inbook.ones(3)).sum().backward()
    assert layer.weight.grad.tolist() == [[1, 1, 1]] * 2


@same_as_pytorch
def test_a_lazy_module_of_ones_own(T, nn):
    class Scale(nn.modules.lazy.LazyModuleMixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.UninitializedParameter()
            self.register_buffer("first", nn.UninitializedBuffer())

        def initialize_parameters(self, x):
            self.weight.materialize(x.shape[-1:])
            self.first.materialize(x.shape)
            nn.init.normal_(self.weight)
            self.first.copy_(x)

        def forward(self, x):
            return (x - self.first) * self.weight

    layer = Scale()
    return [layer(T.randn(2, 3)) for _ in range(2)], described(layer)


@pytest.mark.parametrize(
    "use",
    [
        lambda T, weight: weight.shape,
        lambda T, weight: weight.numel(),
        lambda T, weight: weight * 2,
        lambda T, weight: T.nn.init.xavier_uniform_(weight),
        lambda T, weight: T.nn.init.zeros_(weight),
    ],
)
def test_using_a_weight_too_early_shows_the_mend(use):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        use(torch, torch.nn.LazyLinear(2).weight)
    with pytest.raises(theirs.type, match="call the lazy layer on an input first"):
        use(inbook, nn.LazyLinear(2).weight)


@pytest.mark.parametrize(
    ("build", "wrong", "right"),
    [
        (lambda: nn.LazyLinear(2), (), (3,)),
        (lambda: nn.LazyConv2d(2, 1), (4, 4), IMAGES),
        (lambda: nn.LazyConv2d(3, 1, groups=3), (1, 4, 2, 2), IMAGES),
        (nn.LazyBatchNorm2d, (4, 4), IMAGES),
    ],
)
def test_a_refused_first_input_leaves_the_layer_waiting(build, wrong, right):
    layer = build()
    with pytest.raises((ValueError, RuntimeError)):
        layer(inbook.ones(wrong))
    assert layer.has_uninitialized_params()
    assert layer(inbook.ones(right)).isfinite().all()


def test_an_input_that_contradicts_what_was_loaded_is_refused():
    layer = nn.LazyLinear(2)
    layer.load_state_dict(nn.Linear(3, 2).state_dict())
    with pytest.raises(RuntimeError, match=r"\(2, 4\), but \(2, 3\) was loaded"):
        layer(inbook.ones(4))
    with pytest.raises(RuntimeError, match="saved before its lazy layer was called"):
        layer.load_state_dict(nn.LazyLinear(2).state_dict())
