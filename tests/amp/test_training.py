"""Whole loops in mixed precision: eager, compiled and watched."""

import contextlib

import numpy as np
import pytest
import torch

import inbook
from inbook import nn
from inbook.nn import functional as F
from tests.amp.programs import FACTORS, OPTIMISERS, SMALL, scaled_steps, training
from tests.compiler.twins import both_ways
from tests.ops.oracle import TOLERANCES

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", SMALL)
def test_a_workload_trains_as_in_pytorch(name, dtype, monkeypatch):
    monkeypatch.setattr(
        torch.backends.mkldnn, "enabled", False
    )  # some processors have no LSTM in halves there
    ours, theirs = training(inbook, name, dtype), training(torch, name, dtype)
    np.testing.assert_allclose(ours, theirs, rtol=TOLERANCES[dtype])
    assert ours[-1] < ours[0]


@pytest.mark.parametrize(
    ("name", "dtype"), [("mlp", "float16"), ("cnn", "bfloat16"), ("gpt", "float16"), ("lstm", "bfloat16")]
)
def test_a_step_with_autocast_in_it_is_replayed(name, dtype):
    (step,) = both_ways(lambda compile: training(inbook, name, dtype, steps=6, prepare=compile))
    assert step.replays >= 3


@pytest.mark.parametrize("optimiser", [name for name in OPTIMISERS if name not in ("damped SGD", "NAdam")])
def test_a_replay_skips_and_rescales(optimiser):
    (step,) = both_ways(lambda compile: scaled_steps(inbook, optimiser, prepare=compile))
    assert step.replays >= len(FACTORS) - 3


@pytest.mark.parametrize("optimiser", ["damped SGD", "NAdam"])
def test_a_step_whose_kernel_cannot_skip_runs_eagerly(optimiser):
    with pytest.warns(UserWarning, match="runs eagerly, because it reads a tensor's values"):
        both_ways(lambda compile: scaled_steps(inbook, optimiser, prepare=compile))


def test_a_compiled_function_follows_the_autocast_around_it():
    def scenario(compile):
        layer, x = nn.Linear(3, 2), inbook.randn(4, 3)
        forward = compile(lambda x: layer(x).relu())
        for dtype in (inbook.float32, inbook.bfloat16, inbook.float16, inbook.float32):
            with inbook.no_grad(), inbook.autocast("cpu", dtype):
                for _ in range(12):  # enough for the shortcut
                    yield layer(x), forward(x)
                    layer.weight.add_(0.1)

    (forward,) = both_ways(scenario)
    assert forward.replays >= 40


def test_a_compiled_step_follows_a_block_that_is_replaced():
    def scenario(compile):
        x, block = inbook.randn(2, 2), None

        @compile
        def product(x):
            with block:
                return x @ x

        for block in (  # noqa: B007 (`product` reads it)
            inbook.autocast("cpu"),
            inbook.autocast("cpu", inbook.float16),
            contextlib.nullcontext(),
        ):
            yield [product(x) for _ in range(4)]

    (product,) = both_ways(scenario)
    assert product.replays >= 6


def watched(dtype, scale=None, prepare=lambda step: step, loss_of=F.cross_entropy, steps=30, clears=True):
    inbook.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 3))
    optimizer, x = inbook.optim.Adam(model.parameters(), 0.01), inbook.randn(32, 8)
    scaler = inbook.GradScaler("cpu", scale or 1.0, enabled=scale is not None)

    @prepare
    def step(x, y):
        if clears:
            optimizer.zero_grad()
        with inbook.autocast("cpu", dtype):
            loss = loss_of(model(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    with inbook.watch(model) as run:
        losses = [step(x, x[:, :3].argmax(1)).item() for _ in range(steps)]
    return run, losses


def test_watch_sees_the_figures_of_float32():
    plain, scaled = (
        watched(*how, steps=2)[0].layer_history for how in [(inbook.float32,), (inbook.float16, 1024.0)]
    )
    assert scaled["layer"] == plain["layer"]
    for figure in ("gradient", "activation_mean", "update_ratio"):
        np.testing.assert_allclose(scaled[figure], plain[figure], rtol=0.02)


@pytest.mark.parametrize("prepare", [lambda step: step, inbook.compile], ids=["eager", "compiled"])
def test_watch_finds_no_fault_in_skipped_steps(prepare):
    run, losses = watched(inbook.float16, 2.0**36, prepare, steps=90)
    assert losses[15] == losses[0] > 2 * losses[-1]
    assert run.findings == [] and run.history["loss"] == losses


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("double-softmax", {"loss_of": lambda scores, y: F.cross_entropy(scores.softmax(1), y)}),
        (
            "nan-backward",
            {"loss_of": lambda scores, y: F.cross_entropy(scores, y) + (0 * scores).sqrt().sum()},
        ),
        ("missing-zero-grad", {"clears": False}),
    ],
)
def test_watch_still_finds_faults(code, fault):
    run, _ = watched(inbook.float16, 16.0, **fault)
    assert code in [finding.code for finding in run.findings]


def test_a_view_shows_every_weight_though_its_cast_is_cached():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1)), inbook.ones(2, 3)
    with inbook.autocast("cpu"):
        first = repr(inbook.show_graph(model, x))
        model(x)
        assert repr(inbook.show_graph(model, x)) == first
