import copy
import math
import pickle

import pytest
import torch

import inbook
from tests.amp.programs import OPTIMISERS, scaled_steps
from tests.core.twins import as_in_pytorch, assert_agree


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_steps_skips_and_scales_are_pytorchs(optimiser):
    assert_agree(lambda T: list(scaled_steps(T, optimiser)), tolerance=1e-5)


def ready(T, **settings):
    """After backward."""
    weight = T.ones(2, requires_grad=True)
    scaler = T.amp.GradScaler("cpu", **settings)
    scaler.scale((weight * T.tensor([1.0, 2.0])).sum()).backward()
    return scaler, weight, T.optim.SGD([weight], lr=0.5)


@as_in_pytorch
def test_each_optimiser_skips_by_its_own_gradients(T):
    scaler, weights = T.GradScaler("cpu", 8.0), [T.ones(2, requires_grad=True) for _ in range(2)]
    optimisers = [T.optim.SGD([each], lr=0.5) for each in weights]
    losses = weights[0].sum(), (weights[1] * T.tensor([1, math.inf])).sum()
    T.autograd.backward(scaler.scale(losses))
    for each in optimisers:
        scaler.step(each)
    scaler.update()
    return weights, [each.grad for each in weights], scaler.state_dict()


@as_in_pytorch
def test_any_nest_of_tensors_is_scaled(T):
    scaler, x = T.GradScaler("cpu", 4.0), T.ones(2).half()
    return scaler.scale([x, (x, x[0])]), list(scaler.scale(iter([x]))), T.GradScaler(enabled=False).scale(x)


@as_in_pytorch
def test_the_scale_can_be_set_and_never_grows_to_infinity(T):
    seen = []
    for new in (None, 3.0, T.tensor(5.0)):
        scaler, weight, optimiser = ready(T, init_scale=2.0**120, growth_factor=1e3, growth_interval=1)
        scaler.step(optimiser)
        scaler.update(new)
        seen += weight, scaler.state_dict()
    return seen


@as_in_pytorch
def test_the_state_is_saved_loaded_and_pickled(T):
    scaler, _, optimiser = ready(T, init_scale=4.0)
    scaler.set_growth_factor(3.0)
    scaler.set_backoff_factor(0.25)
    scaler.set_growth_interval(7)
    scaler.step(optimiser)
    scaler.update()
    others = [T.GradScaler("cpu"), ready(T)[0]]
    for each in others:
        each.load_state_dict(scaler.state_dict())
    others += pickle.loads(pickle.dumps(scaler)), copy.deepcopy(scaler)
    return [
        (
            x.scale(T.ones(())),
            x.state_dict(),
            x.get_growth_factor(),
            x.get_backoff_factor(),
            x.get_growth_interval(),
        )
        for x in others
    ]


@as_in_pytorch
def test_step_passes_arguments_and_the_result(T):
    class Own(T.optim.SGD):
        def step(self, first, *, second):
            return first + second

    scaler, weight, _ = ready(T)
    return scaler.step(Own([weight]), 1, second=2), weight.grad, scaler.is_enabled()


MISTAKES = {
    "T.GradScaler('cpu', growth_factor=1.0)": "growth factor",
    "T.GradScaler('cpu', backoff_factor=1.0)": "backoff factor",
    "T.GradScaler('cpu').step(optimiser)": "scaler.scale",
    "T.GradScaler('cpu').unscale_(optimiser)": "scaler.scale",
    "T.GradScaler('cpu').update()": "scaler.scale",
    "scaler.scale(1.0)": "Tensor or an iterable",
    "scaler.unscale_(optimiser), scaler.unscale_(optimiser)": "already been called",
    "scaler.step(optimiser), scaler.unscale_(optimiser)": "after step",
    "scaler.step(optimiser), scaler.step(optimiser)": "already been called",
    "scaler.step(optimiser, closure=None)": "Closure",
    "optimiser.zero_grad(), scaler.step(optimiser)": "No inf checks",
    "scaler.update()": "No inf checks",
    "scaler.update(T.ones(2))": "new_scale",
    "scaler.update(T.ones((), requires_grad=True))": "new_scale",
    "scaler.load_state_dict({})": "empty",
    "scaler.step(optimiser), pickle.dumps(scaler)": "pickled",
    "(half := T.ones(()).half().requires_grad_()).backward(), scaler.step(T.optim.SGD([half]))": "FP16",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_raises_as_in_pytorch(mistake):
    kinds = []
    for T in (inbook, torch):
        scaler, _, optimiser = ready(T)
        with pytest.raises(Exception, match=MISTAKES[mistake]) as raised:
            eval(mistake, {"T": T, "scaler": scaler, "optimiser": optimiser, "pickle": pickle})
        kinds.append(raised.type)
    assert kinds[0] is kinds[1]
