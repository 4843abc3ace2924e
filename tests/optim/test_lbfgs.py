import math

import numpy as np
import pytest
import torch

import inbook

each_search = pytest.mark.parametrize("search", [None, "strong_wolfe"])
# All are curved. Along a nearly straight line, the loss's last bit decides whether the search's cubic has a
# minimum, and PyTorch's own iterates change with that bit.
LOSSES = {
    "valley": lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(),
    "ripples": lambda x: (x**2 / 10 + (5 * x).sin()).sum(),
    "bowl": lambda x: ((x - 8) ** 2).sum() / 50,
    "kinks": lambda x: (x.abs() + (x - 1) ** 2).sum(),
    "flat": lambda x: (x * 0).sum(),
}


class Descent:
    """Logs every point at which the optimiser measures the loss."""

    def __init__(self, T, loss, **settings):
        start = T.tensor(np.random.default_rng(0).standard_normal(6))
        matrix = start[:4].view(2, 2)
        if T is inbook:  # PyTorch refuses a parameter that isn't contiguous
            matrix = matrix.t().contiguous().t()
        self.parts = [part.clone().requires_grad_() for part in (matrix, start[4], start[5:])]
        self.optimiser = T.optim.LBFGS(self.parts, **settings)
        self.T, self.loss, self.visited = T, loss, []

    def closure(self):
        self.optimiser.zero_grad()
        x = self.T.cat([self.parts[0].flatten(), self.parts[1][None]])  # the last part gets no gradient
        self.visited.append(x.tolist())
        loss = self.loss(x)
        loss.backward()
        return loss

    def run(self, steps):
        return [self.optimiser.step(self.closure).item() for _ in range(steps)]


@each_search
@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": 5},
        {"max_iter": 1},
        # Not 0.01: on a parabola, ten times that is exactly on the edge of being flat enough.
        # It stops before such short steps change the loss by little more than its rounding.
        {"max_iter": 4, "lr": 0.007, "history_size": 2, "max_eval": 30, "tolerance_change": 1e-4},
        {"max_iter": 3, "lr": 20, "max_eval": 4},
        {"max_iter": 5, "tolerance_change": 0.05},
        {"max_iter": 5, "tolerance_grad": 0.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_iterate_is_pytorchs(loss, settings, search):
    ours, theirs = (Descent(T, LOSSES[loss], line_search_fn=search, **settings) for T in (inbook, torch))
    np.testing.assert_allclose(ours.run(3), theirs.run(3), rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(ours.visited, theirs.visited, rtol=1e-8, atol=1e-8)
    got, want = (each.optimiser.state_dict() for each in (ours, theirs))
    assert got["param_groups"] == want["param_groups"]
    assert set(got["state"][0]) == set(want["state"][0]) - {"al"}  # which is scratch space
    assert all(got["state"][0][count] == want["state"][0][count] for count in ("n_iter", "func_evals"))


@pytest.mark.parametrize("loss", [lambda x: (x - 30).abs().sum(), lambda x: ((x - 300) ** 2).sum() / 1e4])
def test_the_search_crosses_straight_stretches(loss):
    losses = Descent(inbook, loss, lr=0.01, max_eval=60, line_search_fn="strong_wolfe").run(4)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 100


def test_a_physics_informed_network_solves_its_equation():
    inbook.manual_seed(0)
    net = inbook.nn.Sequential(inbook.nn.Linear(1, 8), inbook.nn.Tanh(), inbook.nn.Linear(8, 1))
    t = inbook.linspace(0, 1, 16)[:, None].requires_grad_()
    optimiser = inbook.optim.LBFGS(net.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        u = net(t)
        (rate,) = inbook.autograd.grad(u.sum(), t, create_graph=True)
        loss = (rate + u).square().mean() + (u[0, 0] - 1) ** 2
        loss.backward()
        return loss.item()

    optimiser.step(closure)
    assert (net(t) - (-t).exp()).abs().max() < 5e-3


@each_search
@pytest.mark.parametrize("T", [inbook, torch])
def test_a_run_resumes_from_either_librarys_checkpoint(T, search, tmp_path):
    unbroken, resumed = (
        Descent(each, LOSSES["ripples"], max_iter=3, lr=0.1, line_search_fn=search) for each in (T, inbook)
    )
    unbroken.run(1)
    T.save([unbroken.optimiser.state_dict(), [part.detach() for part in unbroken.parts]], tmp_path / "run.pt")
    state, parts = inbook.load(tmp_path / "run.pt")
    resumed.optimiser.load_state_dict(state)
    for part, values in zip(resumed.parts, parts, strict=True):
        part.data.copy_(values)
    np.testing.assert_allclose(resumed.run(3), unbroken.run(3), rtol=0 if T is inbook else 1e-10)


@pytest.mark.parametrize("beyond", [math.inf, math.nan])
def test_the_search_backs_away_from_a_loss_that_is_not_finite(beyond):
    def loss(x):
        return (x - 1).square().sum() + (beyond if x.abs().max() > 3 else 0)

    descent = Descent(inbook, loss, lr=100, max_eval=100, line_search_fn="strong_wolfe")
    assert descent.run(2)[-1] < 1e-8


def test_an_interrupted_search_leaves_the_last_accepted_point():
    def loss(x):
        if len(descent.visited) == 2:
            raise KeyboardInterrupt
        return x.square().sum()

    descent = Descent(inbook, loss, line_search_fn="strong_wolfe")
    with pytest.raises(KeyboardInterrupt):
        descent.run(1)
    assert descent.run(2)[-1] < 1e-8
    assert descent.visited[2] == descent.visited[0]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: inbook.optim.LBFGS([p], line_search_fn="wolfe"), ValueError, "'strong_wolfe'"),
        (lambda p: inbook.optim.LBFGS([p], history_size=0), ValueError, "history_size"),
        (lambda p: inbook.optim.LBFGS([p], lr=-1), ValueError, "lr can't be negative"),
        (lambda p: inbook.optim.LBFGS([{"params": p}, {"params": p + 1}]), ValueError, "one group"),
        (lambda p: inbook.optim.LBFGS([p]).step(), TypeError, "closure"),
        (lambda p: inbook.optim.LBFGS([p]).step(p.sum()), TypeError, "needs a function"),
        (lambda p: inbook.optim.LBFGS([p]).step(lambda: None), TypeError, "must return the loss"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(inbook.ones(1))
