"""The ways in which people write a step."""

import sys
import threading
from pathlib import Path

import pytest

import inbook
from inbook import nn
from inbook.nn import functional as F
from inbook.utils.checkpoint import checkpoint
from tests.compiler.twins import both_ways, values

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from workloads import WORKLOADS


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Dropout(0.2), nn.Linear(8, 1))


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_workloads(name):
    def scenario(compile):
        model, x, y, loss_of, optimizer = WORKLOADS[name](inbook, width=20, batch=6)

        @compile
        def step(x, y):
            optimizer.zero_grad()
            loss = loss_of(model(x), y)
            loss.backward()
            optimizer.step()
            return loss

        yield [step(x, y) for _ in range(4)], model.state_dict()

    assert both_ways(scenario)[0].replays == 2


def by_hand(model, optimizer, x):
    model(x).square().mean().backward()
    with inbook.no_grad():
        for each in model.parameters():
            each -= 0.1 * each.grad
            each.grad.zero_()


def through_data(model, optimizer, x):
    model.zero_grad()
    model(x).square().mean().backward()
    for each in model.parameters():
        each.data -= 0.1 * each.grad
        each.data.clamp_(-0.4, 0.4)


def accumulating(model, optimizer, x):
    for part in x.chunk(2):
        model(part).mean().backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)


def with_penalty(model, optimizer, x):
    x.requires_grad_()
    out = model(x)
    (slope,) = inbook.autograd.grad(out.sum(), x, create_graph=True)
    optimizer.zero_grad()
    (out.mean() + slope.square().mean()).backward()
    optimizer.step()
    return x.grad, slope.detach()


def with_closure(model, optimizer, x):
    def closure():
        optimizer.zero_grad()
        loss = model(x).abs().mean()
        loss.backward()
        return loss

    return optimizer.step(closure)


def checkpointed(model, optimizer, x):
    optimizer.zero_grad()
    checkpoint(model, x).mean().backward()
    nn.utils.clip_grad_value_(model.parameters(), 0.1)
    optimizer.step()


class Rounded(inbook.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0].abs() < 1)


def with_function_and_noise(model, optimizer, x):
    optimizer.zero_grad()
    noisy = x + inbook.randn_like(x) * inbook.rand(len(x), 1)
    out = model(noisy[inbook.randperm(len(x))])
    loss = Rounded.apply(out * 3).square().mean()
    loss.backward()
    optimizer.step()
    return {"loss": loss, "out": out, "same": out, "positive": (out > 0).float().mean(), "rows": len(x)}


def switching(model, optimizer, x):
    model.train()
    model[0].requires_grad_(False)
    model(x).mean().backward()
    model[0].requires_grad_(True)
    model(x).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    model.eval()
    with inbook.no_grad():
        out = model(x)
    model.train()
    return out


@pytest.mark.parametrize(
    "step",
    [
        by_hand,
        through_data,
        accumulating,
        with_penalty,
        with_closure,
        checkpointed,
        with_function_and_noise,
        switching,
    ],
)
def test_a_way_to_write_a_step(step):
    def scenario(compile):
        model, compiled = small_model(), compile(step)
        optimizer = inbook.optim.Adam(model.parameters(), lr=0.05)
        kept = []
        for _ in range(7):
            kept.append(
                (compiled(model, optimizer, inbook.randn(6, 4)), [x.grad for x in model.parameters()])
            )
            yield kept, model.state_dict(), optimizer.state_dict()

    assert both_ways(scenario)[0].replays >= 5


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta"])
@pytest.mark.parametrize("dtype", [inbook.float64, inbook.bfloat16], ids=str)
def test_optimisers_and_dtypes(kind, dtype):
    def scenario(compile):
        model, step = small_model().to(dtype), compile(with_closure)
        groups = [{"params": model[0].parameters(), "lr": 0.2}, {"params": model[3].parameters()}]
        optimizer = getattr(inbook.optim, kind)(groups, lr=0.1, weight_decay=0.01)
        for _ in range(4):
            yield step(model, optimizer, inbook.randn(6, 4, dtype=dtype)), model.state_dict()

    assert both_ways(scenario)[0].replays >= 2


def test_backward_alone_leaves_gradients_for_an_eager_update():
    def scenario(compile):
        model = small_model()
        optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
        backward = compile(lambda x: model(x).mean().backward())
        for number in range(9):
            backward(inbook.randn(3, 4))
            if number % 3 == 2:
                optimizer.step()
                optimizer.zero_grad()
            yield model.state_dict(), [each.grad for each in model.parameters()]

    assert both_ways(scenario)[0].replays == 7


def test_a_lazy_model():
    def scenario(compile):
        model = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d())
        function = compile(lambda x: model(x).sum())
        for _ in range(4):
            yield function(inbook.randn(5, 2))

    assert both_ways(scenario)[0].replays == 2


def trained_step(check=False):
    model = small_model()
    optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
    step = inbook.compile(lambda x: with_closure(model, optimizer, x), check=check)
    losses = [step(inbook.randn(3, 4)) for _ in range(4)]
    assert step.replays == 2
    return model, step, losses


def test_a_replayed_loss_looks_and_fails_like_an_eager_one():
    _, _, (first, *_, last) = trained_step()
    assert last.requires_grad and repr(last).endswith(repr(first).partition(",")[2])
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        last.backward()


def test_a_replay_s_writes_make_an_older_history_stale():
    model, step, _ = trained_step()
    older = model(inbook.randn(2, 4)).sum()
    step(inbook.randn(3, 4))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        older.backward()


def test_a_bad_index_in_a_replay_names_its_line_and_layer_and_updates_nothing():
    model = nn.Sequential(nn.Embedding(5, 2))
    optimizer = inbook.optim.SGD(model.parameters(), lr=1)

    @inbook.compile
    def step(tokens):
        model(tokens).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(3):
        step(inbook.tensor([1, 2]))
    before = values(model.state_dict())
    with pytest.raises(IndexError, match=r"(?s)7.*model\(tokens\).*Embedding"):
        step(inbook.tensor([1, 7]))
    assert values(model.state_dict()) == before
    step(inbook.tensor([1, 2]))
    assert step.replays == 2


def test_an_error_while_recording_leaves_everything_as_it_was():
    settings = {"scale": 1.0}
    function = inbook.compile(lambda x: x.view(2, -1) * settings["scale"])
    for number in range(3):
        settings["scale"] = number / 2
        function(inbook.ones(4))
    with pytest.raises(RuntimeError, match="view"):
        function(inbook.ones(3))
    assert type(settings["scale"]) is float and inbook.core.state.current.state.tracer is None
    assert function(inbook.ones(4)).sum() == 4


def test_results_have_memory_of_their_own():
    function = inbook.compile(lambda x: (x + 1, inbook.tensor([1.0, 2.0]), x.view(-1), x))
    x = inbook.zeros(1, 2)
    for _ in range(3):
        new, constant, view, same = function(x)
        assert constant.tolist() == [1, 2] and new.tolist() == (x + 1).tolist() and same is x
        new.zero_(), constant.zero_(), view.add_(1)
    assert x.tolist() == [[3, 3]] and function.replays == 2


def test_a_convolution_s_hidden_order_stays_hidden():
    def scenario(compile):
        first, second = nn.Conv2d(2, 3, 3), nn.Conv2d(3, 3, 1)
        function = compile(lambda x: (second(x), x.view(2, -1).sum(1)))
        for _ in range(3):
            with inbook.no_grad():
                image, sums = function(first(inbook.randn(2, 2, 5, 5)))
            yield image.view(2, -1), sums, image.stride()

    assert both_ways(scenario)[0].replays == 2


def test_threads_and_recursion_share_a_compiled_function():
    @inbook.compile
    def power(x, count):
        return x if count == 1 else x * power(x, count - 1)

    wrong = []

    def work(base):
        wrong.extend(x for _ in range(200) if (x := power(inbook.full((5000,), base), 3))[-1] != base**3)

    threads = [threading.Thread(target=work, args=(base,)) for base in (2.0, 3.0, 4.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and power.replays > 0


def test_a_compiled_module_inside_a_compiled_step():
    def scenario(compile):
        model = compile(small_model())
        optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)
        step = compile(with_closure)
        for number in range(8):
            model[2].p = 0.2 if number < 4 else 0.5
            yield step(model, optimizer, inbook.randn(3, 4)), model.state_dict()

    assert both_ways(scenario)[1].replays >= 4


def test_checking_mode_passes_a_sound_replay_and_steps_once():
    def scenario(compile):
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
        optimizer, step = inbook.optim.Adam(model.parameters()), compile(with_function_and_noise, check=True)
        for _ in range(5):
            yield step(model, optimizer, inbook.randn(6, 4)), model.state_dict()

    assert both_ways(scenario)[0].replays == 3


def test_checking_mode_finds_what_no_guard_sees(monkeypatch):
    _, step, _ = trained_step(check=True)
    monkeypatch.setattr(nn.GELU, "forward", lambda self, x: F.relu(x))  # inbook's own classes are trusted
    with pytest.raises(RuntimeError, match="disagree: the result differs by up to"):
        step(inbook.randn(3, 4))
