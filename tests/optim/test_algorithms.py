import copy

import numpy as np
import pytest
import torch

import inbook
from tests.nn.oracle import compare, same_as_pytorch

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.2, "maximize": True}),
    ("SGD", {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.7, 0.8), "weight_decay": 0.1, "amsgrad": True, "eps": 1e-2}),
    ("Adam", {"maximize": True, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "alpha": 0.8, "eps": 1e-2}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.3, "initial_accumulator_value": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.6, "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {}),
    ("Adamax", {"betas": (0.7, 0.8), "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("NAdam", {}),
    ("NAdam", {"betas": (0.7, 0.8), "eps": 1e-2, "weight_decay": 0.1, "momentum_decay": 0.5}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("RAdam", {}),
    ("RAdam", {"betas": (0.7, 0.9), "eps": 1e-2, "weight_decay": 0.1, "maximize": True}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
]
# Several share a task, and one spans many.
SHAPES = [(), (0,), (3,), (7, 5), (2, 3, 4, 5), (20_011,), (1,)]
NAMES = ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"]


def values(seed, shape, dtype):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), dtype=dtype)


def train(optimiser, T, steps, dtype):
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    for step in steps:
        for place, parameter in enumerate(parameters):
            sits_out = place == 2 and step < 2
            parameter.grad = None if sits_out else T.tensor(values([step, place], parameter.shape, dtype))
        optimiser.step()
    return parameters


def build(T, name, settings, dtype):
    parameters = [T.tensor(values(place, shape, dtype)) for place, shape in enumerate(SHAPES)]
    parameters[3] = parameters[3].t().contiguous().t()
    parameters[4] = parameters[4].repeat(1, 1, 1, 2)[..., ::2].detach()
    groups = [{"params": parameters[:5]}, {"params": parameters[5:], "lr": 0.02}]
    return getattr(T.optim, name)(groups, lr=0.05, **settings)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps_and_state_match_pytorch(name, settings, dtype, tolerance):
    ours, theirs = (build(T, name, settings, dtype) for T in (inbook, torch))
    steps = range(9 if name == "RAdam" else 5)  # it starts to adapt at the sixth
    for got, want in zip(train(ours, inbook, steps, dtype), train(theirs, torch, steps, dtype), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=tolerance, atol=tolerance)
    got, want = ours.state_dict(), theirs.state_dict()
    assert got["param_groups"] == want["param_groups"]
    assert {n: set(state) for n, state in got["state"].items()} == {
        n: set(state) for n, state in want["state"].items()
    }
    for number, state in want["state"].items():
        for key, value in state.items():
            np.testing.assert_allclose(
                got["state"][number][key].numpy(), value.numpy(), rtol=tolerance, atol=tolerance
            )
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_a_resumed_run_has_the_same_bits(name, settings):
    unbroken, resumed = (build(inbook, name, settings, "float32") for _ in range(2))
    so_far = train(unbroken, inbook, range(3), "float32")
    for target, source in zip(train(resumed, inbook, [], "float32"), so_far, strict=True):
        target.copy_(source)
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    ends = (train(optimiser, inbook, range(3, 6), "float32") for optimiser in (unbroken, resumed))
    assert all(map(inbook.equal, *ends))


@pytest.mark.parametrize("name", NAMES)
def test_a_step_leaves_the_gradient_alone_and_makes_the_history_stale(name):
    weight = inbook.tensor([1.0, -2.0], requires_grad=True)
    loss = (weight * weight).sum()
    loss.backward(retain_graph=True)
    getattr(inbook.optim, name)([weight], weight_decay=0.5).step()
    assert weight.grad.tolist() == [2.0, -4.0]
    with pytest.raises(RuntimeError, match=r"(?s)modified by an inplace.*\.step\(\)"):
        loss.backward()


def test_mixed_and_half_precision_parameters_share_a_group():
    parameters = [inbook.ones(3, dtype=dtype) for dtype in (inbook.float16, inbook.bfloat16, inbook.float64)]
    for parameter in parameters:
        parameter.grad = inbook.full_like(parameter, 2)
    inbook.optim.Adam(parameters, lr=0.25, eps=0).step()
    assert [parameter.tolist() for parameter in parameters] == [pytest.approx([0.75] * 3)] * 3


def test_a_closure_runs_with_gradients_and_gives_the_loss():
    weight = inbook.tensor(3.0, requires_grad=True)

    def closure():
        loss = weight**2
        loss.backward()
        return loss

    with inbook.no_grad():
        assert inbook.optim.SGD([weight], lr=0.25).step(closure).item() == 9
    assert weight.item() == 1.5


@pytest.mark.parametrize("choice", [{"fused": True}, {"foreach": True}, {"foreach": False}], ids=str)
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad"])
def test_any_choice_of_implementation_gives_the_same_step(name, choice):
    ends = (train(build(inbook, name, each, "float32"), inbook, range(2), "float32") for each in ({}, choice))
    assert all(map(inbook.equal, *ends))


@same_as_pytorch
def test_a_subclass_keeps_state_and_can_be_scheduled_and_copied(T, nn):
    class Lion(T.optim.Optimizer):
        def __init__(self, params, lr, beta=0.9):
            super().__init__(params, {"lr": lr, "beta": beta})

        def __setstate__(self, state):
            super().__setstate__(state)

        @T.no_grad()
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    state = self.state[parameter]
                    state["steps"] = state.get("steps", 0) + 1
                    mean = state.setdefault("mean", T.zeros_like(parameter))
                    parameter.sub_(mean.lerp_(parameter.grad, 1 - group["beta"]).sign(), alpha=group["lr"])

    model = nn.Linear(3, 2)
    optimiser = Lion(model.parameters(), 0.1)
    scheduler = T.optim.lr_scheduler.StepLR(optimiser, 1, 0.5)
    for x in T.randn(3, 3):
        optimiser.zero_grad()
        model(x).square().sum().backward()
        optimiser.step()
        scheduler.step()
    return model.state_dict(), repr(optimiser), copy.deepcopy(optimiser).state_dict()["state"]


@pytest.mark.parametrize("name", ["SGD", "Adam", "Adadelta"])
def test_lazy_parameters_can_be_given_before_their_first_use(name):
    def program(T, nn):
        model = nn.Sequential(nn.LazyLinear(4), nn.Tanh(), nn.LazyLinear(1))
        optimiser = getattr(T.optim, name)(model.parameters(), lr=0.1)
        for x in T.randn(2, 5, 3):
            optimiser.zero_grad()
            model(x).sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
        return model.state_dict()

    compare(program)


def test_a_parameter_listed_twice_is_stepped_once():
    weight = inbook.ones(2)
    weight.grad = inbook.ones(2)
    inbook.optim.SGD([weight, weight], lr=0.25).step()
    assert weight.tolist() == [0.75, 0.75]


def test_state_of_the_wrong_shape_is_refused_before_anything_is_written():
    weight = inbook.ones(4)
    weight.grad = inbook.ones(4)
    optimiser = inbook.optim.Adam([weight])
    optimiser.state[weight]["exp_avg"] = inbook.zeros(2)
    with pytest.raises(RuntimeError, match=r"shape \(4,\) has a gradient or state of shape \(2,\)"):
        optimiser.step()
    assert weight.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda p: inbook.optim.SGD([]), ValueError, "empty parameter list"),
        (lambda p: inbook.optim.SGD(p), TypeError, "model.parameters"),
        (lambda p: inbook.optim.SGD(inbook.nn.Linear(1, 1).parameters), TypeError, "got method"),
        (lambda p: inbook.optim.SGD([p * 2]), ValueError, "non-leaf"),
        (lambda p: inbook.optim.SGD([1.0]), TypeError, "got float"),
        (lambda p: inbook.optim.SGD([p], lr=-1), ValueError, "lr can't be negative"),
        (lambda p: inbook.optim.SGD([p], lr="1e-3"), TypeError, "lr must be a number, got str"),
        (lambda p: inbook.optim.SGD([p], nesterov=True), ValueError, "Nesterov"),
        (lambda p: inbook.optim.SGD([{"params": p}, {"params": p}]), ValueError, "more than one"),
        (lambda p: inbook.optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: inbook.optim.NAdam([p], betas=(0.9,)), ValueError, "NAdam: betas"),
        (lambda p: inbook.optim.RAdam([p], capturable=True), ValueError, "not supported"),
        (lambda p: inbook.optim.Adam([p], differentiable=True), ValueError, "not supported"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make(inbook.ones(1, requires_grad=True))
