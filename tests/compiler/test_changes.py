"""Whatever changes between calls, a compiled step gives eager's bits, and is soon replayed again."""

import collections
import copy
import dataclasses
import functools
import math
import sys
import types

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.nn import functional as F
from tests.compiler.twins import both_ways

PENALTY = 0.1
SETTINGS = {"smoothing": 0.0, "log": []}
SCALES = np.array([1.0, 2.0, 3.0], dtype=np.float32)
TEMPLATE = "{0.scale}"
options = types.ModuleType("options")


class Net(nn.Module):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.25))
        self.head, self.temperature, self.epoch = nn.Linear(8, 3), 1.0, 0
        self.register_buffer("shift", inbook.zeros(3))

    def forward(self, x):
        extra = getattr(self, "extra", 0) if self.gain == 3 else 0
        return self.head(self.body(x)) * self.gain / self.temperature + self.shift + extra


def penalty(logits, power=2):
    return PENALTY * (logits * inbook.tensor(SCALES)).abs().pow(power).mean() * options.scale


@dataclasses.dataclass(slots=True)
class Limits:
    clip: float = 1.0


class Trainer:
    def __init__(self, compile):
        self.model, self.limits, self.batch = Net(), Limits(), 16
        self.optimizer = inbook.optim.Adam(self.model.parameters(), lr=0.01)
        self.saved = copy.deepcopy(self.model.state_dict())
        self.step, self.losses, weight = 0, [], 1.0

        def train(x, y):
            self.optimizer.zero_grad()
            logits = self.model(x)
            loss = weight * F.cross_entropy(logits, y, label_smoothing=SETTINGS["smoothing"]) + penalty(
                logits
            )
            loss.backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), self.limits.clip)
            self.optimizer.step()
            return loss

        def set_weight(value):
            nonlocal weight
            weight = value

        self.train, self.set_weight = compile(train), set_weight

    def run(self, count):
        for _ in range(count):
            loss = self.train(inbook.randn(self.batch, 4), inbook.randint(3, (self.batch,)))
            yield loss, self.model.state_dict(), [each.grad for each in self.model.parameters()]

    @property
    def replays(self):
        return getattr(self.train, "replays", None)


@pytest.fixture(autouse=True)
def reset(monkeypatch):
    def put_back():
        monkeypatch.undo()
        SETTINGS.update(smoothing=0.0, log=[])
        SCALES[:], options.scale = (1, 2, 3), 1.0

    put_back()
    yield put_back
    put_back()


def new_head(t):
    t.model.head = nn.Linear(8, 3)
    t.optimizer = inbook.optim.SGD(t.model.parameters(), lr=0.1, momentum=0.9)


def new_model(t):
    t.model = Net()
    t.optimizer = inbook.optim.AdamW(t.model.parameters())


def shrink_through_data(t):
    for each in t.model.parameters():
        each.data = each.data * 0.5


def with_extra(t, patch):
    patch.setattr(Net, "gain", 3)
    list(t.run(3))
    t.model.extra = 0.5


HERE = sys.modules[__name__]
CHANGES = {
    "learning rate": lambda t, _: t.optimizer.param_groups[0].update(lr=0.5),
    "betas": lambda t, _: t.optimizer.param_groups[0].update(betas=(0.5, 0.9)),
    "weight decay, from an integer": lambda t, _: t.optimizer.param_groups[0].update(weight_decay=0.3),
    "batch size": lambda t, _: setattr(t, "batch", 5),
    "eval": lambda t, _: t.model.eval(),
    "eval of one layer": lambda t, _: t.model.body[1].eval(),
    "dropout rate": lambda t, _: setattr(t.model.body[3], "p", 0.6),
    "no dropout": lambda t, _: setattr(t.model.body[3], "p", 0.0),
    "momentum": lambda t, _: setattr(t.model.body[1], "momentum", 0.5),
    "global": lambda t, patch: patch.setattr(HERE, "PENALTY", 2.0),
    "global tensor": lambda t, patch: patch.setattr(HERE, "PENALTY", inbook.tensor(2.0)),
    "global function": lambda t, patch: patch.setattr(HERE, "penalty", lambda logits: logits.sum()),
    "default argument": lambda t, patch: patch.setattr(penalty, "__defaults__", (3,)),
    "reloaded code": lambda t, patch: patch.setattr(penalty, "__code__", (lambda x, _: x.mean()).__code__),
    "item": lambda t, _: SETTINGS.update(smoothing=0.2),
    "NumPy array": lambda t, _: SCALES.fill(5),
    "module's attribute": lambda t, _: setattr(options, "scale", 4.0),
    "closure": lambda t, _: t.set_weight(0.25),
    "attribute": lambda t, _: setattr(t.model, "temperature", 2.0),
    "slot": lambda t, _: setattr(t.limits, "clip", 0.01),
    "class attribute": lambda t, patch: patch.setattr(Net, "gain", 2.0),
    "shadowed class attribute": lambda t, _: setattr(t.model, "gain", 2.0),
    "attribute that was absent": with_extra,
    "method": lambda t, patch: patch.setattr(Net, "forward", lambda self, x: self.head(self.body(x))),
    "frozen layer": lambda t, _: t.model.body[0].requires_grad_(False),
    "replaced layer": lambda t, _: setattr(t.model, "head", nn.Linear(8, 3)),
    "replaced activation": lambda t, _: t.model.body.__setitem__(2, nn.Tanh()),
    "added layer": lambda t, _: t.model.body.append(nn.Sigmoid()),
    "replaced weight": lambda t, _: setattr(t.model.head, "weight", nn.Parameter(inbook.ones(3, 8))),
    "replaced buffer": lambda t, _: setattr(t.model, "shift", inbook.arange(3.0)),
    "replaced data": lambda t, _: shrink_through_data(t),
    "loaded weights": lambda t, _: t.model.load_state_dict(t.saved),
    "loaded optimiser": lambda t, _: t.optimizer.load_state_dict(t.optimizer.state_dict()),
    "new optimiser": lambda t, _: setattr(t, "optimizer", inbook.optim.RMSprop(t.model.parameters())),
    "new head and optimiser": lambda t, _: new_head(t),
    "new model": lambda t, _: new_model(t),
    "seed": lambda t, _: inbook.manual_seed(7),
    "random state": lambda t, _: inbook.set_rng_state(inbook.Generator().manual_seed(3).get_state()),
    "forward hook": lambda t, _: t.model.head.register_forward_hook(lambda module, args, out: out * 2),
    "gradient hook": lambda t, _: t.model.head.bias.register_hook(lambda gradient: gradient * 0),
    "cleared gradients": lambda t, _: t.optimizer.zero_grad(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_one_change(change, monkeypatch, reset):
    def scenario(compile):
        reset()
        t = Trainer(compile)
        yield from t.run(4)
        assert t.replays in (None, 2)
        CHANGES[change](t, monkeypatch)
        yield from t.run(2)
        before = t.replays
        yield from t.run(3)
        assert before is None or t.replays == before + 3

    both_ways(scenario)


def test_every_change_in_turn(monkeypatch, reset):
    def scenario(compile):
        reset()
        t = Trainer(compile)
        for name in np.random.default_rng(0).permutation([x for x in CHANGES if x != "reloaded code"]):
            CHANGES[name](t, monkeypatch)
            yield from t.run(3)

    (step,) = both_ways(scenario)
    assert step.replays > len(CHANGES)


def set_everything(t, number, patch):
    t.model.temperature = 1 + number / 10
    t.model.body[3].p = 0.1 + number / 100
    t.set_weight(np.cos(number / 30))
    patch.setattr(HERE, "PENALTY", 0.9**number + 0.1)
    SETTINGS["smoothing"] = (number + 1) / 100


EACH_STEP = {
    "floats": set_everything,
    "seed": lambda t, number, _: inbook.manual_seed(number),
    "data": lambda t, number, _: shrink_through_data(t),
    "buffer": lambda t, number, _: setattr(t.model, "shift", inbook.randn(3)),
    "mode": lambda t, number, _: t.model.train(number % 2 == 0),
    "batch": lambda t, number, _: setattr(t, "batch", 4 + number % 2),
    "unread item": lambda t, number, _: SETTINGS["log"].append(number),
    "unread attributes": lambda t, n, _: (
        vars(t).update(step=n),
        t.losses.append(n),
        vars(t.model).update(epoch=n),
    ),
}


@pytest.mark.parametrize("change", EACH_STEP)
def test_a_change_before_every_step(change, monkeypatch, reset):
    def scenario(compile):
        reset()
        t = Trainer(compile)
        for number in range(20):
            EACH_STEP[change](t, number, monkeypatch)
            yield from t.run(1)

    assert both_ways(scenario)[0].replays >= 16


@pytest.mark.parametrize(
    "schedule",
    [
        functools.partial(inbook.optim.lr_scheduler.OneCycleLR, max_lr=0.1, total_steps=21),
        functools.partial(inbook.optim.lr_scheduler.CosineAnnealingLR, T_max=20),
        functools.partial(inbook.optim.lr_scheduler.StepLR, step_size=7),
    ],
    ids=lambda schedule: schedule.func.__name__,
)
def test_a_schedule_is_never_recorded_again(schedule):
    def scenario(compile):
        t = Trainer(compile)
        scheduler = schedule(t.optimizer)
        for _ in range(20):
            yield from t.run(1)
            scheduler.step()
            yield [type(t.optimizer.param_groups[0]["lr"]), type(t.optimizer.param_groups[0]["betas"][0])]

    assert both_ways(scenario)[0].replays == 18


FORMULAS = {
    "arithmetic": lambda x, w: (1 - w) * x + w**2 / 3 * x.sin(),
    "branch": lambda x, w: x * w if w > 0.5 else x - w,
    "limit": lambda x, w: x * min(w, 0.5),
    "NumPy": lambda x, w: x * np.exp(-w) + np.float64(2) * w,
    "tensor": lambda x, w: x * inbook.tensor(w) + inbook.full((3,), w),
    "clamp": lambda x, w: x.clamp(-w, w).masked_fill(x > 1, w),
    "returned": lambda x, w: (x, {"double": 2 * w}),
    "type": lambda x, w: x * w if isinstance(w, float) else None,
}


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_float_argument_is_an_operand(formula):
    def scenario(compile):
        function = compile(FORMULAS[formula])
        for number in range(1, 21):
            result = function(inbook.randn(3), number / 21)
            yield result, type(result[1]["double"]) if isinstance(result, tuple) else None

    assert both_ways(scenario)[0].replays >= 17


@pytest.mark.parametrize("use", [math.exp, int, lambda w: {0.0: 5}.get(w, 1), lambda w: len(f"{w:.3g}")])
def test_a_float_that_python_has_looked_at_is_guarded(use):
    def scenario(compile):
        function = compile(lambda x, w: x * w * use(w))
        for w in (0.5, 0.0, 0.0, 1.25, 1.25, 2.5, 0.0, 0.5):
            yield function(inbook.ones(2), w)

    assert both_ways(scenario)[0].replays >= 2


def test_floats_in_nested_arguments_are_put_back():
    @dataclasses.dataclass
    class Batch:
        x: inbook.Tensor
        weights: dict

    Pair = collections.namedtuple("Pair", "low high")

    def scenario(compile):
        function = compile(lambda batch, *, pair: Pair(batch.x * batch.weights["a"] + pair.low, [pair.high]))
        for number in range(10):
            batch = Batch(inbook.randn(2), {"a": number / 3})
            result = function(batch, pair=Pair(number / 7, "high"))
            yield result, type(result), type(batch.weights["a"])

    assert both_ways(scenario)[0].replays == 8


def test_integers_floats_and_booleans_are_told_apart():
    def scenario(compile):
        function = compile(lambda x, factor: x * factor)
        for factor in (1, 1, 1.0, 1.0, True, True, 2, 0.0, -0.0):
            yield function(inbook.tensor([True, False]), factor)

    both_ways(scenario)


def test_grad_mode_default_dtype_and_strides_are_guarded():
    def scenario(compile):
        weight = inbook.ones(3, requires_grad=True)
        function = compile(lambda x: x * weight + inbook.ones(3))
        x = inbook.randn(3, 3)
        for _ in range(3):
            yield function(x), function(x.T), function(x.double())
            with inbook.no_grad():
                yield function(x)
            inbook.set_default_dtype(inbook.float64)
            try:
                yield function(x)
            finally:
                inbook.set_default_dtype(inbook.float32)

    assert both_ways(scenario)[0].replays == 10


def test_arguments_that_share_memory_are_told_from_those_that_dont():
    def scenario(compile):
        total = inbook.zeros(4)

        @compile
        def function(a, b):
            a.add_(1)
            total.add_(b * 2)
            return a + b if a is b else a - b + total

        x, y, row = inbook.randn(4), inbook.randn(4), inbook.randn(12)
        for _ in range(3):
            for pair in (
                (x, x),
                (x, y),
                (x, x.detach()),
                (total, y),
                (y, total),
                (row[:4], row[2:6]),
                (row[:4], row[8:]),
            ):
                yield function(*pair), x, y, row, total

    assert both_ways(scenario)[0].replays == 14


def test_data_in_globals_and_state_kept_in_tensors():
    def scenario(compile):
        cell, x, hidden, model = nn.GRUCell(3, 4), None, inbook.zeros(2, 4), types.SimpleNamespace(last=None)
        optimizer = inbook.optim.SGD(cell.parameters(), lr=0.1)

        @compile
        def step():
            nonlocal hidden
            model.last = cell(x, hidden)
            model.last.square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            hidden = model.last.detach()

        for _ in range(10):
            x = inbook.randn(2, 3)
            yield step(), hidden, model.last, cell.state_dict()

    assert both_ways(scenario)[0].replays >= 7


class Base:
    scale = 2

    def shifted(self, x):
        return x + 1


class Other(Base):
    def shifted(self, x):
        return x - 1


def matching(holder):
    match holder:
        case Base(scale=scale):
            return scale


def last_scale(holders):
    each = holders[0]
    for each in holders: scale = each.scale  # fmt: skip  # noqa: E701
    return scale


def reinserted(members):
    members["first"] = members.pop("first")


def derived():
    return type("Derived", (Base,), {})()


def set_scale(value):
    return lambda holder: setattr(holder, "scale", value)


def scaled_if_set(x, holder):
    return x * getattr(holder, "scale", 1)


# How to make a holder, how a step uses it, and how it is then changed.
HIDDEN = {
    "first attribute": (types.SimpleNamespace, scaled_if_set, set_scale(3)),
    "new in a module": (lambda: types.ModuleType("settings"), scaled_if_set, set_scale(3)),
    "new on a function": (lambda: lambda: None, scaled_if_set, set_scale(3)),
    "shadowed by None": (Base, lambda x, holder: x * (holder.scale or 5), set_scale(None)),
    "overridden": (derived, lambda x, holder: x * holder.scale, lambda holder: set_scale(3)(type(holder))),
    "class": (Base, lambda x, holder: holder.shifted(x), lambda holder: setattr(holder, "__class__", Other)),
    "pattern": (Base, lambda x, holder: x * matching(holder), set_scale(3)),
    "format": (Base, lambda x, holder: x * int(TEMPLATE.format(holder)), set_scale(3)),
    "loop on one line": (
        lambda: [types.SimpleNamespace(scale=2) for _ in range(2)],
        lambda x, holder: x * last_scale(holder),
        lambda holder: set_scale(3)(holder[1]),
    ),
    "order of a dict": (
        lambda: {"first": inbook.sin, "second": inbook.exp},
        lambda x, holder: functools.reduce(lambda x, function: function(x), holder.values(), x),
        reinserted,
    ),
    "order of layers": (
        lambda: nn.Sequential(collections.OrderedDict(first=nn.Tanh(), second=nn.Sigmoid())),
        lambda x, holder: holder(x),
        lambda holder: reinserted(holder._modules),
    ),
    "cached object": (
        lambda: functools.cache(Base),
        lambda x, holder: x * holder().scale,
        lambda holder: set_scale(3)(holder()),
    ),
    "refilled cache": (
        lambda: functools.lru_cache(4)(lambda size: inbook.randn(size)),
        lambda x, holder: x * holder(2),
        lambda holder: (holder.cache_clear(), holder(2)),
    ),
}


@pytest.mark.parametrize("name", HIDDEN)
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_change_that_replaces_nothing_that_was_named(name, is_argument):
    make, use, change = HIDDEN[name]

    def scenario(compile):
        holder = make()
        function = compile(use if is_argument else lambda x, _: use(x, holder))
        for number in range(6):
            if number == 3:
                change(holder)
            yield function(inbook.randn(2), holder if is_argument else None)

    assert both_ways(scenario)[0].replays >= 3


def test_closures_of_one_decorator_are_told_apart():
    def scaled_by(factor):
        def scale(x):
            return x * factor[0]

        return scale

    def scenario(compile):
        factors = [2], [3]
        first, second = map(scaled_by, factors)
        function = compile(lambda x: second(first(x)))
        for number in range(9):
            factors[number // 3 % 2][0] = number // 3 + 4
            yield function(inbook.ones(1))

    assert both_ways(scenario)[0].replays == 6
