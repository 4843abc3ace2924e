"""What happens between samples, and to memory, when a run is long."""

import math
import tracemalloc

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.backend.library import lib
from inbook.diagnose import record, sampler, schedule, watcher
from inbook.nn import functional as F
from tests.diagnose.training import Task

pytestmark = pytest.mark.filterwarnings("error")
STRIKE = 333


def struck(spoil):
    """A run in which `spoil(hidden, k)` is added to the loss, with k = 1 but at one step, where it is 0."""
    task = Task()
    with task.watch() as run:
        for step in range(1, STRIKE + 5):
            task.optimizer.zero_grad()
            hidden = task.model[:2](task.x)
            loss = F.cross_entropy(task.model[2](hidden), task.y) + 1e-3 * spoil(
                hidden, float(step != STRIKE)
            )
            loss.backward()
            task.optimizer.step()
    scheduled = [sample.step for sample in run._record.samples if sample.step != STRIKE]
    assert min(abs(step - STRIKE) for step in scheduled) > 5
    return run.findings[0]


def test_a_nan_between_samples_is_traced_to_its_first_op():
    def spoil(hidden, k):
        logs = (hidden + k).log()
        return (hidden * logs).mean()

    finding = struck(spoil)
    assert (finding.code, finding.step, finding.lineno) == (
        "nan-forward",
        STRIKE,
        spoil.__code__.co_firstlineno + 1,
    )
    assert "log is the first op to give infinity" in finding.message


def test_a_nan_gradient_between_samples_is_traced_to_its_forward_line():
    def spoil(hidden, k):
        lengths = (hidden.square().sum(1) * k).sqrt()
        return lengths.mean()

    finding = struck(spoil)
    assert (finding.code, finding.step, finding.lineno) == (
        "nan-backward",
        STRIKE,
        spoil.__code__.co_firstlineno + 1,
    )
    assert "that of sqrt" in finding.message and "0.weight" in finding.message


def test_a_nan_in_a_batch_between_samples_is_traced_to_the_op_that_prepared_it():
    task = Task()
    x = task.x
    with task.watch() as run:
        for step in range(1, STRIKE + 1):
            scaled = (x * (step != STRIKE)) / float(step != STRIKE)
            task.x = scaled.t().t() + 1
            task.train(1)
    assert run.findings[0].code == "nan-forward" and run.findings[0].place.text.startswith("scaled = ")


def test_a_change_of_mode_between_samples_is_seen():
    task = Task(nn.ReLU(), nn.Dropout(0.1))
    with task.watch() as run:
        task.train(STRIKE)
        task.model.eval()
        task.train(4)
    assert (run.findings[0].code, run.findings[0].severity) == ("wrong-mode", "warning")


def test_a_nan_gradient_from_an_op_that_runs_only_once_is_traced():
    class Rooted(nn.Module):
        is_on = False

        def forward(self, x):
            return x + (x * 0).sqrt() if self.is_on else x

    task = Task(nn.ReLU(), rooted := Rooted())
    with task.watch() as run:
        task.train(STRIKE - 1)
        rooted.is_on = True
        task.train(3)
    assert (run.findings[0].code, run.findings[0].step) == ("nan-backward", STRIKE)
    assert "that of sqrt" in run.findings[0].message


def test_a_nan_gradient_in_one_element_of_a_large_weight_is_seen():
    model = nn.Linear(200, 200)
    with inbook.watch(model, display=False) as run:
        for step in range(1, 200):
            with inbook.no_grad():
                model.weight[150, 7] = float(step != 190)
            model.zero_grad()
            (model(inbook.ones(2, 200)).sum() + model.weight.abs().sqrt().sum()).backward()
    assert ("nan-backward", 190) in [(each.code, each.step) for each in run.findings]


@pytest.mark.parametrize("steps", [3, STRIKE])
def test_a_loop_that_stops_at_a_nan_before_backward_is_told_why(steps):
    task = Task()
    with task.watch() as run:
        task.train(steps)
        task.x[5, 0] = math.nan
        assert task.loss().isnan()
    assert run.findings[0].code == "nan-forward" and run.findings[0].place.text == "task.x[5, 0] = math.nan"


def test_masked_scores_at_the_end_are_no_fault():
    task = Task()
    with task.watch() as run:
        task.train(3)
        task.model(task.x).masked_fill(inbook.tensor([True, False, False]), -math.inf)
    assert run.findings == []


def test_a_nan_gradient_is_seen_when_the_input_has_a_gradient_too():
    task = Task()
    task.x.requires_grad_()
    with task.watch() as run:
        for step in range(1, 100):
            (task.model(task.x).square() * (step != 95)).sqrt().sum().backward()
    assert ("nan-backward", 95) in [(each.code, each.step) for each in run.findings]


def test_models_that_are_made_at_every_step_add_few_samples(monkeypatch):
    monkeypatch.setattr(watcher, "MOST_CALLERS", 8)
    task, kept = Task(), []
    with task.watch() as run:
        for _ in range(200):
            kept.append(nn.Sequential(task.model))
            kept[-1](task.x).sum().backward()
    assert len(run._record.samples) < 30


def test_samples_are_dense_at_first_and_few_in_a_million_steps():
    counts = [0]
    while counts[-1] < 1_000_000:
        counts.append(counts[-1] + schedule.gap(counts[-1], work=0))
    assert counts[:4] == [0, 1, 2, 3] and len(counts) < 130


def test_a_curve_keeps_its_mean_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(record, "MOST_POINTS", 64)
    curve = record.Curve()
    for step in range(4096):
        curve._add(step, float(step))
    assert len(curve.values) == 64 and curve.stride == 64
    np.testing.assert_allclose(curve.values, np.array(curve.steps) + 31.5)


def test_memory_stays_flat(monkeypatch):
    monkeypatch.setattr(record, "MOST_POINTS", 64)
    monkeypatch.setattr(schedule, "MOST_VERTICES", 60)
    task = Task()
    with task.watch() as run:
        task.train(1500)
        tensors = lib.ib_live_bytes()
        tracemalloc.start()
        for _ in range(15):
            task.train(100)
            run.log(val_loss=0.1)
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert lib.ib_live_bytes() - tensors < 10_000 and grown < 100_000
    assert sum(bool(sample.graph) for sample in run._record.samples) <= 6


@pytest.mark.parametrize("with_gradients", [False, True])
def test_a_long_validation_keeps_few_of_its_batches(monkeypatch, with_gradients):
    monkeypatch.setattr(sampler, "MOST_HELD_BYTES", 1 << 20)
    task = Task()
    with task.watch(), inbook.set_grad_enabled(with_gradients):
        before = lib.ib_live_bytes()
        for _ in range(200):
            task.model(inbook.randn(10_000, 6))
        assert lib.ib_live_bytes() - before < 4 << 20
