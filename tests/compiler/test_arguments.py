"""Floats and objects that reach a step by several ways, and models in unusual shapes."""

import dataclasses
import importlib
import io
import itertools
import json
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import inbook
from inbook import nn
from tests.compiler.twins import both_ways


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))], ids=str)
def test_floats_keep_their_places_among_objects(order):
    def scenario(compile):
        model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(0.1))
        optimizer = inbook.optim.SGD(model.parameters(), 0.01)

        @compile
        def step(*given):
            model, optimizer, beta = (given[order.index(place)] for place in range(3))
            optimizer.zero_grad()
            (beta * model(inbook.ones(4, 3)).square().sum()).backward()
            optimizer.step()

        for number in range(8):
            model[1].p = number / 20 + 0.1
            step(*[(model, optimizer, 1 + number / 3)[place] for place in order])
            yield model[0].weight

    assert both_ways(scenario)[0].replays >= 4


@dataclasses.dataclass
class Config:
    weight: float


def test_a_config_that_is_both_given_and_held():
    def scenario(compile):
        held = Config(2.0)
        step = compile(lambda x, given: x * given.weight + held.weight)
        for number, size in enumerate([2] * 5 + [3] * 5 + [4] * 5):
            held.weight += 1
            yield step(inbook.ones(size), held if number < 12 else Config(0.5))
        yield type(held.weight)

    assert both_ways(scenario)[0].replays >= 8


def test_a_forward_of_the_instances_own():
    class Net(nn.Module):
        def double(self, x):
            return x * 2

        def treble(self, x):
            return x * 3

    def scenario(compile):
        model = Net()
        step = compile(lambda x: model(x))
        for forward in [model.double] * 4 + [model.treble] * 4:
            model.forward = forward
            yield step(inbook.ones(1))

    assert both_ways(scenario)[0].replays >= 4


def test_a_parameter_gains_an_attribute():
    def scenario(compile):
        model = nn.Linear(2, 2)
        step = compile(lambda: sum(each.sum() * getattr(each, "decay", 0) for each in model.parameters()))
        for number in range(8):
            if number == 4:
                model.weight.decay = 2
            yield step()

    assert both_ways(scenario)[0].replays >= 4


def test_a_weak_dict_and_a_relative_import(tmp_path, monkeypatch):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned/config.py").write_text("WEIGHT = 1")
    (tmp_path / "tuned/losses.py").write_text("def weight():\n from .config import WEIGHT\n return WEIGHT")
    monkeypatch.syspath_prepend(tmp_path)
    config, losses = map(importlib.import_module, ("tuned.config", "tuned.losses"))

    def scenario(compile):
        layer = nn.ReLU()
        scales = weakref.WeakKeyDictionary()
        step = compile(lambda x: x * scales[layer] + losses.weight())
        for scales[layer], config.WEIGHT in [(1, 1)] * 3 + [(5, 1)] * 3 + [(5, 7)] * 3:
            yield step(inbook.ones(1))

    assert both_ways(scenario)[0].replays >= 3


def test_another_threads_change_is_not_replayed(monkeypatch):
    run = types.SimpleNamespace(stop=False)
    step = inbook.compile(lambda x: x * 2 if run.stop else x.exp())
    finish = inbook.compiler.capture.Capture._settle_loans

    def interrupted(capture):
        thread = threading.Thread(target=setattr, args=(run, "stop", True))
        thread.start(), thread.join()
        return finish(capture)

    with monkeypatch.context() as patch:
        patch.setattr(inbook.compiler.capture.Capture, "_settle_loans", interrupted)
        step(inbook.ones(1))
    run.stop = False
    for _ in range(4):
        step(inbook.ones(1))
    assert step.replays and not run.stop


def test_a_namespace_as_the_result():
    step = inbook.compile(lambda x: types.SimpleNamespace(logits=x * 2))
    assert [step(inbook.tensor(float(x))).logits.item() for x in range(3)] == [0, 2, 4] and step.replays


@pytest.mark.parametrize("by_assignment", [False, True])
def test_replay_resumes_after_a_weight_is_replaced(by_assignment):
    def scenario(compile):
        model = nn.Linear(4, 2)

        @compile
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        for _ in range(2):
            optimizer = inbook.optim.SGD(model.parameters(), 0.1)
            for _ in range(6):
                yield step(inbook.randn(3, 4)), model.weight
            if by_assignment:
                model.weight = nn.Parameter(inbook.randn(2, 4))
            else:
                model.load_state_dict(nn.Linear(4, 2).state_dict(), assign=True)

    assert both_ways(scenario)[0].replays >= 8


def test_replay_resumes_when_a_float_turns_the_cause_off():
    step = inbook.compile(lambda x, alpha: x * np.random.beta(alpha, alpha) if alpha > 0 else x * 2)
    with pytest.warns(UserWarning, match="runs eagerly"):
        results = [step(inbook.ones(1), alpha).item() for alpha in [0.4] * 3 + [0.0] * 6]
    assert results[3:] == [2] * 6 and step.replays >= 4


def test_a_tensor_as_the_learning_rate():
    def scenario(compile):
        weight, rate = inbook.ones(2, requires_grad=True), inbook.tensor(0.1)
        optimizer = inbook.optim.Adam([weight], rate)

        @compile
        def step():
            optimizer.zero_grad()
            weight.square().sum().backward()
            optimizer.step()

        for _ in range(7):
            yield step(), weight, rate.mul_(0.5)

    assert both_ways(scenario)[0].replays >= 4


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_an_occasional_branch_may_save_the_rate():
    weight, written = inbook.ones(1, requires_grad=True), []
    optimizer = inbook.optim.SGD([weight], 1.0)

    @inbook.compile
    def step(logs):
        optimizer.step()
        if logs:
            written.append(json.dumps(optimizer.param_groups[0]["lr"]))
        if len(written) == 1:
            inbook.save(optimizer.param_groups[0]["lr"], saved)

    saved = io.BytesIO()
    for number in range(7):
        optimizer.param_groups[0]["lr"] = float(number)
        step(number == 5)
    assert written == ["5.0"] and saved.getvalue()


def test_modules_whose_class_changes_or_is_unusual():
    class Registered(nn.Module):
        def __init_subclass__(cls, name):
            cls.name = name

    class Slotted(Registered, name="slotted"):
        __slots__ = ("scale",)

        def forward(self, x):
            return x * self.scale

    slotted, x, weight_norm = Slotted(), inbook.ones(1, 2), nn.utils.parametrizations.weight_norm
    slotted.scale = 3
    before, after, lazy = weight_norm(nn.Linear(2, 2)), nn.Linear(2, 2), nn.LazyLinear(2)
    pairs = [(each, inbook.compile(each)) for each in (slotted, before, after, lazy)]
    weight_norm(after)
    for original, twin in pairs:
        results = [twin(x) for _ in range(4)]
        assert twin.replays and results[-1].tolist() == original(x).tolist()


def test_a_scripts_function_can_be_sent_to_workers():
    script = """if True:
        import pickle, inbook
        from joblib import Parallel, delayed

        @inbook.compile
        def double(x):
            return x * 2

        print(pickle.loads(pickle.dumps(double))(1), Parallel(2)(delayed(double)(x) for x in (2, 3)))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 [4, 6]\n"
