import io
import json

import numpy as np
import pytest
import torch

import inbook

pytestmark = pytest.mark.filterwarnings("ignore:The epoch parameter|Detected call")


class Halving:
    """A callable with a state of its own."""

    def __init__(self):
        self.factor = 2.0

    def __call__(self, epoch):
        self.factor /= 2
        return self.factor


def warm_up(base, optimiser):
    class WarmUp(base):
        def __init__(self, optimizer, steps):
            self.steps = steps
            super().__init__(optimizer)

        def get_lr(self):
            assert self._get_lr_called_within_step
            return [rate * min(self._step_count / self.steps, 1) for rate in self.base_lrs]

    return WarmUp(optimiser, 4)


JUMPING = {
    "lambda": lambda S, o: S.LambdaLR(o, [lambda epoch: 0.9**epoch, lambda epoch: 1 / (1 + epoch)]),
    "multiplicative": lambda S, o: S.MultiplicativeLR(o, lambda epoch: 1 - epoch / 50),
    "step": lambda S, o: S.StepLR(o, 3, 0.7),
    "multi-step": lambda S, o: S.MultiStepLR(o, np.array([0, 5, 2, 5])),
    "exponential": lambda S, o: S.ExponentialLR(o, 0.9),
    "constant": lambda S, o: S.ConstantLR(o),
    "linear": lambda S, o: S.LinearLR(o, 0.9, 0.2, 8),
    "polynomial": lambda S, o: S.PolynomialLR(o, 9, 1.5),
    "cosine": lambda S, o: S.CosineAnnealingLR(o, 4, 0.001),
    "restarts": lambda S, o: S.CosineAnnealingWarmRestarts(o, 3),
    "longer restarts": lambda S, o: S.CosineAnnealingWarmRestarts(o, 2, 2, 0.001),
    "cyclic": lambda S, o: S.CyclicLR(o, 0.01, [0.2, 0.3], 2, 3),
    "halving cycles": lambda S, o: S.CyclicLR(o, 0.01, 0.2, 2, mode="triangular2", cycle_momentum=False),
    "fading cycles": lambda S, o: S.CyclicLR(o, 0.01, 0.2, 3, mode="exp_range", gamma=0.9),
    "own cycles": lambda S, o: S.CyclicLR(o, 0.01, 0.2, 2, scale_fn=lambda cycle: 1 / cycle),
    "one cycle": lambda S, o: S.OneCycleLR(o, [0.5, 0.2], epochs=2, steps_per_epoch=7),
    "three phases": lambda S, o: S.OneCycleLR(o, 0.5, 14, anneal_strategy="linear", three_phase=True),
    "subclass": lambda S, o: warm_up(S._LRScheduler, o),
    "subclass by the newer name": lambda S, o: warm_up(base=S.LRScheduler, optimiser=o),
}
SCHEDULES = JUMPING | {
    "callable": lambda S, o: S.LambdaLR(o, Halving()),
    "plateau": lambda S, o: S.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=[1e-3, 0]),
    "plateau, max": lambda S, o: S.ReduceLROnPlateau(o, "max", 0.5, 0, 0.3, "abs", eps=1e-3),
    "plateau, relative": lambda S, o: S.ReduceLROnPlateau(o, "max", 0.5, 1, 0.2),
    "sequential": lambda S, o: S.SequentialLR(
        o, [S.LinearLR(o, 0.1, total_iters=3), S.CosineAnnealingLR(o, 6), S.StepLR(o, 2)], [3, 9]
    ),
    "empty first part": lambda S, o: S.SequentialLR(o, [S.ConstantLR(o), S.ExponentialLR(o, 0.5)], [0]),
    "chained": lambda S, o: S.ChainedScheduler([S.ConstantLR(o, 0.5, 4), S.CosineAnnealingLR(o, 9)]),
    "nested": lambda S, o: S.SequentialLR(
        o, [S.ChainedScheduler([S.LinearLR(o), S.StepLR(o, 2)]), S.PolynomialLR(o)], [7]
    ),
}
METRICS = [2.0, 1.5, 1.6, 1.5, 2.2, 1.0, 1.1, 1.2, 3.0, 1.3, 1.4, 1.5, 1.6, 0.2]


def new_optimiser(T, name="Adam"):
    groups = [{"params": [T.ones(1, requires_grad=True)], "lr": rate} for rate in (0.1, 0.03)]
    return getattr(T.optim, name)(groups)


def build(T, name, optimiser="Adam"):
    return SCHEDULES[name](T.optim.lr_scheduler, new_optimiser(T, optimiser))


def settings(scheduler):
    groups = scheduler.optimizer.state_dict()["param_groups"]
    return list(scheduler.get_last_lr()), groups


def run(scheduler, metrics):
    seen = []
    for metric in metrics:
        seen.append(settings(scheduler))
        scheduler.optimizer.step()
        scheduler.step(*[metric] * type(scheduler).__name__.endswith("Plateau"))
    return seen


@pytest.mark.parametrize("optimiser", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_momenta_have_pytorchs_bits(name, optimiser):
    ours, theirs = (build(T, name, optimiser) for T in (inbook, torch))
    assert run(ours, METRICS) == run(theirs, METRICS)
    assert ours.state_dict() == theirs.state_dict()


@pytest.mark.parametrize("name", JUMPING)
def test_a_step_can_jump_to_an_epoch(name):
    def rates(T):
        scheduler = build(T, name)
        scheduler.optimizer.step()
        for epoch in (7, 2, 0, 11, *[4.25] * ("restarts" in name)):
            scheduler.step(epoch)
            yield from scheduler.get_last_lr()

    assert list(rates(inbook)) == pytest.approx(list(rates(torch)), rel=1e-12)


@pytest.mark.parametrize("stop", [0, 4])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_checkpoint_resumes_the_schedule(name, stop):
    unbroken, resumed, file = build(inbook, name), build(inbook, name), io.BytesIO()
    run(unbroken, METRICS[:stop])
    json.dumps(unbroken.state_dict())  # plain values only
    inbook.save([unbroken.state_dict(), unbroken.optimizer.state_dict()], file)
    file.seek(0)
    for target, state in zip((resumed, resumed.optimizer), inbook.load(file), strict=True):
        target.load_state_dict(state)
    assert run(resumed, METRICS[stop:]) == run(unbroken, METRICS[stop:])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("StepLR", [3]),
        ("ExponentialLR", [0.9]),
        ("LinearLR", []),
        ("CosineAnnealingLR", [9]),
        ("OneCycleLR", [1, 20]),
        ("CosineAnnealingWarmRestarts", [6]),
    ],
)
def test_last_epoch_carries_on_from_the_optimisers_rates(name, arguments):
    def program(T):
        kind, optimiser = getattr(T.optim.lr_scheduler, name), new_optimiser(T)
        run(kind(optimiser, *arguments), range(3))
        return run(kind(optimiser, *arguments, last_epoch=2), range(5))

    assert program(inbook) == program(torch)


def test_a_plateau_takes_a_tensor_and_groups_that_came_later():
    optimiser = new_optimiser(inbook)
    scheduler = inbook.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=0, min_lr=0.02)
    optimiser.add_param_group({"params": [inbook.ones(1)], "lr": 1})
    for _ in range(2):
        scheduler.step(inbook.ones(()))
    assert scheduler.get_last_lr() == [0.05, 0.02, 0.5]


def test_schedules_that_divide_by_zero_in_pytorch_work():
    S = inbook.optim.lr_scheduler
    frozen = run(S.ConstantLR(new_optimiser(inbook), 0, 2), range(4))
    assert [rates[0] for rates, _ in frozen] == [0, 0, 0.1, 0.1]
    assert S.OneCycleLR(new_optimiser(inbook), 0.5, 10, pct_start=0.1).get_last_lr() == [0.5, 0.5]


def test_stepping_the_schedule_first_warns():
    with pytest.warns(UserWarning, match="before optimizer.step"):
        build(inbook, "step").step()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda S, o: S.StepLR(o.param_groups, 2), "list is not an Optimizer"),
        (lambda S, o: S.StepLR(o, 2, last_epoch=3), "initial_lr"),
        (lambda S, o: S.LambdaLR(o, [abs]), "2 parameter groups"),
        (lambda S, o: S.LambdaLR(o, 0.5), "function of the epoch"),
        (lambda S, o: S.LinearLR(o, 0), "can't be 0"),
        (lambda S, o: S.ConstantLR(o, 2), "between 0 and 1"),
        (lambda S, o: S.ReduceLROnPlateau(o, "lowest"), "'min' or 'max'"),
        (lambda S, o: S.ReduceLROnPlateau(o, factor=1), "below 1"),
        (lambda S, o: S.SequentialLR(o, [S.LinearLR(o)], [3]), "0 milestones"),
        (lambda S, o: S.ChainedScheduler([S.ReduceLROnPlateau(o)]), "needs a metric"),
        (lambda S, o: S.ChainedScheduler([]), "at least one"),
        (lambda S, o: S.OneCycleLR(o, 1), "total_steps"),
        (lambda S, o: S.OneCycleLR(o, 1, 2.5), "positive integer"),
        (lambda S, o: run(S.OneCycleLR(o, 1, 5), range(6)), "stepped 6 times"),
        (lambda S, o: S.CyclicLR(o, 0.1, 1, mode="square"), "triangular"),
        (lambda S, o: S.CosineAnnealingWarmRestarts(o, 2).step(-1), "not negative"),
    ],
)
def test_mistakes_raise_what_pytorch_raises(mistake, message):
    with pytest.raises((ValueError, TypeError, KeyError)) as theirs:
        mistake(torch.optim.lr_scheduler, new_optimiser(torch))
    with pytest.raises(theirs.type, match=message):
        mistake(inbook.optim.lr_scheduler, new_optimiser(inbook))
