"""Packed weights and folded batch norms follow every kind of change to what they came from."""

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.testing import assert_close
from tests.compiler.twins import program_of


def new_model():
    return nn.Sequential(
        *(nn.Conv2d(2, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.Flatten()),
        *(nn.Linear(256, 24), nn.BatchNorm1d(24), nn.Tanh(), nn.Linear(24, 20)),
    )


def each_tensor(change):
    def change_all(model):
        for name, tensor in model.state_dict(keep_vars=True).items():
            if tensor.is_floating_point():
                change(tensor)
                yield name

    return change_all


def through_an_old_export(model):
    for array in [each.detach().numpy() for each in model.parameters()]:
        yield
        array += 0.1
        yield


def by_training(prepare):
    def train(model):
        optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)

        @prepare
        @inbook.enable_grad()
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        for _ in range(4):
            model.train()
            step(inbook.randn(8, 2, 6, 6))
            yield model.eval()

    return train


CHANGES = {
    "in place": each_tensor(lambda tensor: tensor.add_(0.1)),
    "through a view": each_tensor(lambda tensor: tensor.view(-1)[::2].add_(0.1)),
    "through .data": each_tensor(lambda tensor: tensor.data.add_(0.1)),
    "new .data": each_tensor(lambda tensor: setattr(tensor, "data", tensor.data + 0.1)),
    "through NumPy": each_tensor(lambda tensor: np.add.at(tensor.data.numpy(), 0, 0.5)),
    "through an old export": through_an_old_export,
    "by a compiled function": each_tensor(inbook.compile(lambda tensor: tensor.add_(0.1))),
    "initialiser": each_tensor(lambda tensor: nn.init.uniform_(tensor, 0.01, 0.1)),
    "load_state_dict": lambda model: [model.load_state_dict(new_model().state_dict())],
    "eps": lambda model: [setattr(model[1], "eps", 0.5)],
    "an eager step": by_training(lambda step: step),
    "a compiled step": by_training(inbook.compile),
}


@pytest.mark.parametrize("change", CHANGES)
@inbook.no_grad()
def test_a_change_reaches_the_next_replay(change):
    inbook.manual_seed(0)
    model, x = new_model().eval(), inbook.randn(8, 2, 6, 6)
    compiled = inbook.compile(model)
    first = [compiled(x) for _ in range(3)][-1]
    instructions = program_of(compiled).instructions
    assert [len(each.folded) for each in instructions if each.keeps_packed] == [1, 0, 1, 0]
    for _ in CHANGES[change](model):
        for _ in range(2):
            assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
    assert not inbook.allclose(compiled(x), first, atol=1e-3) and compiled.replays > 3
