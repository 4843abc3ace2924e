"""`watch` finds around a compiled step what it finds around an eager one, and steps are still replayed."""

import math

import pytest

import inbook
from inbook import nn
from inbook.nn import functional as F
from tests.compiler.twins import values

STEPS = 90


def squared_error(out, y, model):
    return F.mse_loss(out, y)


def watched(prepare, loss_of=squared_error, before=None, clears=True, compiles_model=False):
    """Returns all that the run shows and leaves behind, and the number of replays."""
    inbook.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))
    optimizer = inbook.optim.Adam(model.parameters(), lr=0.01)
    forward = prepare(model) if compiles_model else model

    def step(x, y):
        if clears:
            optimizer.zero_grad()
        loss_of(forward(x), y, model).backward()
        optimizer.step()

    step, error = step if compiles_model else prepare(step), None
    try:
        with inbook.watch(model, display=False) as run:
            for number in range(STEPS):
                x = inbook.randn(16, 4)
                y = x.sum(1, keepdim=True).sigmoid()
                optimizer.param_groups[0]["lr"] *= 0.99
                if before:
                    before(number, model, x, y)
                step(x, y)
    except RuntimeError as caught:
        error = str(caught)
    findings = [(each.code, each.severity, each.layer, each.lineno) for each in run.findings]
    spoilt = [each.step for each in run.findings if each.code.startswith("nan")]
    history = {name: [*map(repr, column)] for name, column in run.history.items()}
    left = values([model.state_dict(), inbook.rand(2)])
    return (findings, spoilt, history, left, error), getattr(
        forward if compiles_model else step, "replays", 0
    )


def codes_of_both(least_replays=STEPS // 3, **settings):
    (eager, _), (compiled, replays) = (watched(each, **settings) for each in (lambda x: x, inbook.compile))
    assert compiled == eager and replays >= least_replays
    return [finding[0] for finding in eager[0]]


def at_step(chosen, change):
    return lambda number, *rest: number == chosen and change(*rest)


def test_a_healthy_run():
    assert codes_of_both() == []


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        ("missing-zero-grad", {"clears": False}),
        ("accidental-broadcast", {"loss_of": lambda out, y, _: (out - y[:, 0]).square().mean()}),
        ("wrong-mode", {"before": at_step(70, lambda model, x, y: model.eval())}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_fault(code, settings):
    assert code in codes_of_both(least_replays=20, **settings)


def spoil(model, x, y):
    x[0, 0] = math.nan


def test_a_nan_stops_a_replay_which_is_undone_and_traced():
    assert "nan-forward" in codes_of_both(before=at_step(80, spoil))


def test_a_nan_that_a_loss_refuses():
    def loss_of(out, y, _):
        return F.binary_cross_entropy(out.sigmoid(), y)

    assert "nan-forward" in codes_of_both(20, loss_of=loss_of, before=at_step(80, spoil))


def test_a_nan_in_the_gradients_alone():
    def loss_of(out, y, _):
        return (out * y).square().sqrt().mean()

    assert "nan-backward" in codes_of_both(loss_of=loss_of, before=at_step(80, lambda _, x, y: y[0].zero_()))


def test_a_nan_from_a_change_that_needs_a_new_recording():
    def loss_of(out, y, model):
        return F.mse_loss(out, y) * inbook.tensor(float(vars(model).get("weight", 1))).log1p()

    before = at_step(80, lambda model, x, y: setattr(model, "weight", -2))
    assert "nan-forward" in codes_of_both(20, loss_of=loss_of, before=before)


def test_a_leap_in_the_loss_and_a_validation_pass():
    def before(number, model, x, y):
        y.mul_(50 if number == 75 else 1)
        if number % 30 == 29:
            with inbook.no_grad():
                F.mse_loss(model(x), y)

    assert "wrong-mode" in codes_of_both(20, before=before)


def test_a_compiled_model_is_heard_in_full():
    assert "nan-forward" in codes_of_both(0, compiles_model=True, before=at_step(80, spoil))
