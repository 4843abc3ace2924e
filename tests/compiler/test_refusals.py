"""What can't be replayed runs eagerly, and says why, once, with the line."""

import contextlib
import functools
import gc
import itertools
import math
import random
import time
import warnings
import weakref

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.compiler.cache import MOST_RECORDINGS
from tests.compiler.twins import both_ways

pytestmark = pytest.mark.filterwarnings("ignore:.*runs eagerly")
CALLS = 0


class Things:
    def __init__(self):
        self.layer, self.count, self.losses, self.seen = nn.Linear(2, 2), 0, [], set()
        self.numbers, self.generator = itertools.count(), np.random.default_rng(0)
        self.optimizer = inbook.optim.SGD(self.layer.parameters(), lr=1.0)
        self.scheduler = inbook.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.5)
        self.array, self.large = np.zeros(2), np.zeros(100_000)
        self.cached = functools.cache(lambda count: inbook.ones(2))


def reading(t, x):
    return x * x.sum().item()  # here


def branching(t, x):
    if x.sum() > 0:  # here
        return x * 2
    return x


def masking(t, x):
    return x[x > 0]  # here


def to_numpy(t, x):
    return inbook.tensor(np.sort(x.numpy()))  # here


def appending(t, x):
    t.losses.append(x * 2)  # here
    return list(t.losses)


def counting(t, x):
    y = x * 2
    t.count += 1  # here
    return y * t.count


def counting_globally(t, x):
    global CALLS
    CALLS += 1  # here
    return x * CALLS


def collecting(t, x):
    t.seen.add(len(t.seen))  # here
    return x * len(t.seen)


def writing_to_numpy(t, x):
    t.array[0] += 1  # here
    return x * inbook.tensor(t.array)


def pythons_random(t, x):
    return x * random.random()  # here


def pythons_gauss(t, x):
    return x * random.gauss(0, 1)  # here


def numpys_random(t, x):
    return x * np.random.rand()  # here


def numpys_generator(t, x):
    return x * t.generator.normal()  # here


def iterating(t, x):
    return x * next(t.numbers)  # here


def timing(t, x):
    return x * (time.time() > 0)  # here


def printing(t, x):
    print("called")  # here
    return x


def scheduling(t, x):
    t.optimizer.step()
    t.scheduler.step()  # here
    return x * t.optimizer.param_groups[0]["lr"]


def large_array(t, x):
    return x * inbook.tensor(t.large[:2])  # here


def caching(t, x):
    return x * t.cached(object())  # here


def tagging(t, x):
    x.is_seen = True
    return x * 2  # here


def catching(t, x):
    with contextlib.suppress(IndexError):
        return x[inbook.tensor([5])]  # here


def counting_classes(t, x):
    return nn.functional.one_hot(x.argmax())  # here


REASONS = {
    reading: "reads a tensor's values",
    branching: "reads a tensor's values",
    masking: "reads a tensor's values",
    to_numpy: "reads a tensor's values",
    counting_classes: "reads a tensor's values",
    appending: r"changes argument 1\.losses",
    counting: r"changes argument 1\.count",
    counting_globally: "changes CALLS",
    collecting: r"changes argument 1\.seen",
    writing_to_numpy: r"changes argument 1\.array",
    scheduling: r"changes argument 1\.scheduler",
    pythons_random: r"uses random\.random",
    pythons_gauss: r"uses random\.gauss",
    numpys_random: r"uses np\.random\.rand",
    numpys_generator: r"uses argument 1\.generator",
    iterating: r"uses argument 1\.numbers",
    caching: r"changes the cache of argument 1\.cached",
    timing: r"calls time\.time",
    printing: "calls print",
    large_array: "too large",
    tagging: "gives a hook or an attribute",
    catching: "catches an error",
}


@pytest.mark.parametrize("function", REASONS)
def test_it_runs_eagerly_and_says_why_once(function, capsys):
    def scenario(compile):
        global CALLS
        CALLS = 0
        random.seed(0), np.random.seed(0)
        things, compiled = Things(), compile(function)
        for _ in range(14):
            yield compiled(things, inbook.randn(2)), capsys.readouterr().out

    with pytest.warns(
        UserWarning, match=f"{function.__name__} runs eagerly, because it .*{REASONS[function]}"
    ) as caught:
        (compiled,) = both_ways(scenario)
    assert len(caught) == 1 and compiled.replays == 0
    assert str(caught[0].message).endswith("# here") and caught[0].filename == __file__


def test_backward_into_a_history_from_outside():
    def scenario(compile):
        layer, finish = nn.Linear(2, 2), compile(lambda hidden: hidden.sum().backward())
        for _ in range(3):
            finish(layer(inbook.randn(2)))
            yield layer.weight.grad

    with pytest.warns(UserWarning, match="history from before the call"):
        both_ways(scenario)


def test_a_changed_argument_is_not_lost():
    def scenario(compile):
        function = compile(lambda x, into, w: into.append(x * w) or into.append(w))
        for number in range(4):
            function(inbook.ones(1), kept := [], number / 2)
            yield kept, type(kept[1])

    with pytest.warns(UserWarning, match="changes argument 2"):
        both_ways(scenario)


def test_files_are_not_replayed(tmp_path):
    path = str(tmp_path / "x.safetensors")
    read = inbook.compile(lambda: inbook.load(path) + 1)
    for number in range(4):
        inbook.save(inbook.tensor(number), path)
        assert read() == number + 1


def test_replay_resumes_when_the_cause_goes(capsys):
    verbose = True

    @inbook.compile
    def function(x):
        if verbose: print(x)  # fmt: skip  # noqa: E701
        return x + 1

    for _ in range(3):
        function(inbook.ones(1))
    verbose = False
    for _ in range(3):
        function(inbook.ones(1))
    assert function.replays == 2 and capsys.readouterr().out.count("tensor") == 3


@pytest.mark.parametrize("kind", [int, float])
def test_a_first_call_may_set_things_up_without_a_warning(kind):
    class Normaliser(nn.Module):
        scale = None

        def forward(self, x):
            if self.scale is None:
                self.scale = kind(x.sum())
            return x / self.scale

    model = inbook.compile(Normaliser())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [model(inbook.ones(2)).sum().item() for _ in range(3)] == [1, 1, 1] and model.replays == 1


CHURN = {
    "reads settings\\['count'\\], which keeps changing": lambda s: lambda x, _: x * s["count"],
    "new shapes, integers or objects": lambda s: lambda x, count: x * count,
    "the value of a float": lambda s: lambda x, _: x * math.cos(s["angle"]),
}


@pytest.mark.parametrize("reason", CHURN)
def test_what_keeps_changing_is_named_and_replay_resumes_when_it_stops(reason):
    def scenario(compile):
        settings = {}
        function = compile(CHURN[reason](settings))
        for number in [*range(30), 30, 30, 30]:
            settings.update(count=number, angle=number / 10)
            yield function(inbook.ones(1), number if "integers" in reason else 0)

    with pytest.warns(UserWarning, match=reason.replace("settings", "s")) as caught:
        (function,) = both_ways(scenario)
    assert len(caught) == 1 and function.replays == 1


def test_the_cache_is_bounded():
    function = inbook.compile(lambda x: x + 1)
    for size in range(3 * MOST_RECORDINGS):
        assert [function(inbook.zeros(size)).sum() for _ in range(2)] == [size, size]
    assert function.replays == 3 * MOST_RECORDINGS
    assert sum(map(len, function._cache.entries.values())) == MOST_RECORDINGS


def test_a_recording_keeps_no_batch_or_result_alive():
    layer = nn.Linear(2, 2)
    function = inbook.compile(lambda x: layer(x).relu())
    gc.disable()
    try:
        for _ in range(3):
            x = inbook.randn(3, 2)
            out = function(x)
            out.sum().backward()
            references = [weakref.ref(each._array) for each in (x, out)]
            del x, out
            assert [each() for each in references] == [None, None]
    finally:
        gc.enable()


def test_an_object_that_fails_when_looked_at():
    class Proxy:
        scale = 2

        @property
        def __class__(self):
            raise LookupError("not bound yet")

    proxy = Proxy()
    with pytest.warns(UserWarning, match="can't be checked .*not bound yet"):
        assert inbook.compile(lambda x: x * proxy.scale)(inbook.ones(1)) == 2


def test_an_argument_that_holds_itself():
    nest = [inbook.ones(1)]
    nest.append(nest)
    assert inbook.compile(lambda nest: nest[0] + 1)(nest) == 2
