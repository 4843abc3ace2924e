"""Ctrl-C never leaves half an update."""

import signal
import time

import pytest

import inbook
from tests.diagnose.training import Task


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, outer) is signal.default_int_handler


def update_by_hand(parameters, is_interrupted):
    with inbook.no_grad():
        for parameter in parameters:
            parameter -= 0.1 * parameter.grad
            if is_interrupted and parameter is parameters[0]:
                signal.raise_signal(signal.SIGINT)


class OneByOne(inbook.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self, is_interrupted):
        update_by_hand(self.param_groups[0]["params"], is_interrupted)


def train(task, steps, by_hand, interrupted_at=None):
    for step in range(steps):
        task.loss().backward()
        if by_hand:
            update_by_hand(list(task.model.parameters()), step == interrupted_at)
        else:
            task.optimizer.step(step == interrupted_at)
        task.optimizer.zero_grad()


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("planned", [4, 10])
def test_an_interrupted_update_is_finished_and_training_can_go_on(by_hand, planned):
    task, twin = Task(optimizer=OneByOne), Task(optimizer=OneByOne)
    with pytest.raises(KeyboardInterrupt), task.watch() as run:
        train(task, planned, by_hand, interrupted_at=3)
    assert str(run) == "Sequential: 4 steps, no findings, interrupted"
    train(task, 2, by_hand)
    train(twin, 6, by_hand)
    assert all(map(inbook.equal, task.model.parameters(), twin.model.parameters()))


def test_an_update_from_autograd_grad_is_finished_too():
    task, updated = Task(), []
    with pytest.raises(KeyboardInterrupt), task.watch():
        for gradient in inbook.autograd.grad(task.loss(), list(task.model.parameters())):
            updated.append(gradient)
            if len(updated) == 1:
                signal.raise_signal(signal.SIGINT)
    assert len(updated) == 4


def test_an_interrupt_comes_through_when_no_forward_pass_follows():
    task, has_slept = Task(), False
    with pytest.raises(KeyboardInterrupt), task.watch():
        task.train(1)
        signal.raise_signal(signal.SIGINT)
        time.sleep(30)
        has_slept = True
    assert not has_slept


def test_an_interrupt_in_a_forward_pass_is_raised_at_once():
    task, calls = Task(), []
    with pytest.raises(KeyboardInterrupt), task.watch():
        task.train(1)
        task.model[1].register_forward_hook(lambda *_: calls.append(signal.raise_signal(signal.SIGINT)))
        task.train(1)
    assert calls == []
