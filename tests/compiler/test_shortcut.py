"""A shortcut writes each gradient over the last, and nobody may be able to tell."""

import numpy as np
import pytest

import inbook
from inbook import nn

from .twins import both_ways


def training(compile):
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3))
    optimizer = inbook.optim.Adam(model.parameters())

    @compile
    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(6):
        step(inbook.randint(5, (7,)))
    return model[1].weight, step


def test_a_gradient_that_nobody_holds_is_reused():
    weight, step = training(inbook.compile)
    before = weight.grad._array.address, weight.grad.clone()
    for _ in range(3):
        step(inbook.randint(5, (7,)))
        assert weight.grad._array.address == before[0]
    assert not inbook.equal(weight.grad, before[1])


def of_another(gradient):
    other = inbook.zeros_like(gradient)
    other.grad = gradient
    return lambda: other.grad


def squared(gradient):
    """Only the history holds it."""
    factor = inbook.ones_like(gradient, requires_grad=True)
    total = (factor * gradient).sum()
    return lambda: inbook.autograd.grad(total, factor, retain_graph=True)


HOLDS = {
    "itself": lambda gradient: gradient,
    "detach": lambda gradient: gradient.detach(),
    "data": lambda gradient: gradient.data,
    "a view": lambda gradient: gradient[1],
    "a detached view": lambda gradient: gradient[1].detach(),
    "NumPy": lambda gradient: gradient.numpy(),
    "DLPack": np.from_dlpack,
    "a storage": lambda gradient: gradient.storage(),
    "another's grad": of_another,
    "a history": squared,
}


@pytest.mark.parametrize("name", HOLDS)
def test_a_gradient_that_is_held_keeps_its_values(name):
    def scenario(compile):
        weight, step = training(compile)
        held = HOLDS[name](weight.grad)
        for _ in range(5):
            yield step(inbook.randint(5, (7,))), weight.grad
            yield held() if callable(held) else held.tolist()

    assert both_ways(scenario)[0].replays >= 8


CHANGES = {
    "a write": lambda weight: weight.grad.mul_(2),
    "an attribute": lambda weight: setattr(weight.grad, "note", 1),
    "None": lambda weight: setattr(weight, "grad", None),
    "another tensor": lambda weight: setattr(weight, "grad", inbook.ones(3, 4)),
    "other data": lambda weight: setattr(weight.grad, "data", inbook.ones(3, 4)),
    "requires_grad": lambda weight: weight.grad.requires_grad_(),
}


@pytest.mark.parametrize("name", CHANGES)
def test_what_was_done_to_one_gradient_is_gone_from_the_next(name):
    def scenario(compile):
        weight, step = training(compile)
        CHANGES[name](weight)
        for _ in range(5):
            yield (
                step(inbook.randint(5, (7,))),
                weight.grad,
                weight.grad._version,
                hasattr(weight.grad, "note"),
            )

    assert both_ways(scenario)[0].replays >= 6


def test_a_returned_gradient_is_not_written_over():
    def scenario(compile):
        weight = inbook.randn(3, requires_grad=True)

        @compile
        def step(x):
            weight.grad = None
            (weight * x).sum().backward()
            return weight.grad

        yield [step(inbook.randn(3)) for _ in range(9)]

    assert both_ways(scenario)[0].replays >= 6


def test_a_failed_step_leaves_no_half_written_gradient():
    def scenario(compile):
        weight, step = training(compile)
        with pytest.raises(IndexError):
            step(inbook.full((7,), 9))
        yield weight.grad
        yield step(inbook.randint(5, (7,))), weight.grad

    both_ways(scenario)
