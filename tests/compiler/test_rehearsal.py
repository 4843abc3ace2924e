"""Showing a compiled step runs it, and must leave no trace."""

import collections
import queue
import random

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.compiler.capture import Refusal
from inbook.compiler.rehearsal import latest_outcome, rehearsed
from inbook.compiler.sheet import read_sheet

OPTIMIZERS = {
    "adam": inbook.optim.Adam,
    "momentum": lambda parameters: inbook.optim.SGD(parameters, 0.1, momentum=0.9),
    "rmsprop": inbook.optim.RMSprop,
}


class Training:
    def __init__(self, optimizer="adam", extra=lambda training, loss: loss):
        inbook.manual_seed(0)
        random.seed(0)
        np.random.seed(0)
        layers = (
            nn.Conv2d(1, 4, 3),
            nn.BatchNorm2d(4),
            nn.ReLU(),
            nn.Dropout(),
            nn.Flatten(),
            nn.Linear(16, 3),
        )
        self.model = nn.Sequential(*layers)
        self.optimizer = OPTIMIZERS[optimizer](self.model.parameters())
        self.scheduler = inbook.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)
        self.inputs = inbook.randn(8, 1, 4, 4), inbook.randint(3, (8,))
        self.count, self.losses, self.recent = 0, [], collections.deque([0, 0], maxlen=2)

        def step(x, y):
            self.optimizer.zero_grad()
            loss = nn.functional.cross_entropy(self.model(x), y)
            loss.backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            return extra(self, loss)

        self.step = inbook.compile(step)

    def run(self, count):
        for _ in range(count):
            self.step(*self.inputs)

    def state(self):
        gradients = [parameter.grad for parameter in self.model.parameters()]
        tensors = self.model.state_dict(), self.optimizer.state_dict(), gradients, inbook.get_rng_state()
        others = self.count, self.losses, list(self.recent), self.scheduler.last_epoch, self.step.replays
        return plain([*tensors, *others, random.getstate(), np.random.get_state()])


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return value.tolist() if hasattr(value, "tolist") else value


def names(program):
    return [kernel.name for kernel in read_sheet(program).kernels]


@pytest.mark.parametrize("earlier", [0, 1, 4])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_training_goes_on_as_if_nothing_had_been_shown(optimizer, earlier):
    unseen = Training(optimizer)
    unseen.run(earlier + 4)
    expected = unseen.state()

    training = Training(optimizer)
    training.run(earlier)
    before = training.state()
    assert "Compiled: " in str(inbook.show_graph(training.step, *training.inputs))
    assert training.state() == before
    training.run(4)
    assert training.state() == expected


def test_a_rehearsal_finds_the_program_that_will_be_replayed():
    training = Training()
    with rehearsed(training.step, training.inputs, {}) as program:
        assert latest_outcome(training.step) is None
    training.run(4)
    assert names(program) == names(latest_outcome(training.step))
    with rehearsed(training.step, training.inputs, {}) as again:
        assert again is latest_outcome(training.step)


def count(training, loss):
    training.count += 1
    return loss


def append(training, loss):
    training.losses.append(loss.detach())
    training.recent.append(1)


def schedule(training, loss):
    training.scheduler.step()
    return loss


def draw(training, loss):
    training.count = random.random() + np.random.rand()
    return loss


def branch(training, loss):
    if loss > 0:
        training.count += 1
    return loss


REASONS = {count: "count", append: "changes", schedule: "changes", draw: "random", branch: "if loss > 0"}


@pytest.mark.parametrize("earlier", [0, 4])
@pytest.mark.parametrize("extra", REASONS)
def test_what_a_step_does_to_python_is_taken_back(extra, earlier, recwarn):
    training = Training(extra=extra)
    training.run(earlier)
    before = training.state()
    recwarn.clear()
    text = str(inbook.show_graph(training.step, *training.inputs))
    assert REASONS[extra] in text.partition("It runs eagerly, because it ")[2]
    assert training.state() == before
    assert not recwarn


def test_a_librarys_own_state_is_left_alone():
    waiting = queue.Queue()

    def report(training, loss):
        print(end="")
        waiting.put(1)
        return loss

    training = Training(extra=report)
    with rehearsed(training.step, training.inputs, {}):
        pass
    assert waiting.qsize() == waiting.unfinished_tasks > 0


def test_a_step_that_fails_is_taken_back_too():
    training = Training(extra=lambda training, loss: 1 / 0)
    before = training.state()
    with pytest.raises(ZeroDivisionError):
        inbook.show_graph(training.step, *training.inputs)
    assert training.state() == before


def test_a_lazy_layer_is_left_lazy():
    layer = nn.LazyLinear(3)
    with rehearsed(inbook.compile(lambda x: layer(x)), [inbook.ones(2, 4)], {}) as outcome:
        assert isinstance(outcome, Refusal)
    assert layer.has_uninitialized_params()
    assert "linear" in str(inbook.show_graph(inbook.compile(layer), inbook.ones(2, 4)))
    assert layer.has_uninitialized_params()
    assert layer(inbook.ones(2, 5)).shape == (2, 3)
