"""Steps that assign to variables and attributes, and steps that are interrupted."""

import copy
import sys
import types

import pytest

import inbook
from inbook import nn
from inbook.compiler import recording
from inbook.compiler.passes.fusion import fuse
from tests.compiler.twins import both_ways


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 2))


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


@pytest.mark.parametrize("check", [False, True])
def test_steps_that_set_their_own_modes(check):
    def scenario(compile):
        model = small_model()
        optimizer = inbook.optim.Adam(model.parameters())
        train = compile(lambda x: update(optimizer, model.train()(x).square().mean()), check=check)
        evaluate = compile(lambda x: model.eval()[1:4](x).detach(), check=check)
        for _ in range(4):
            yield [train(inbook.randn(5, 4)) for _ in range(2)], model.training
            yield evaluate(inbook.randn(5, 8)), [layer.training for layer in model]

    assert both_ways(scenario)[0].replays == 5


def test_state_that_each_epoch_begins_from_none_or_zero():
    def scenario(compile):
        model, state = nn.LSTM(3, 4), types.SimpleNamespace()
        optimizer = inbook.optim.SGD(model.parameters(), lr=0.1)

        @compile
        def step(x):
            out, hidden = model(x, state.hidden)
            state.hidden = tuple(each.detach() for each in hidden)
            state.total += update(optimizer, out.mean()).detach()

        for _ in range(4):
            state.hidden, state.total = None, 0
            for _ in range(3):
                yield step(inbook.randn(5, 2, 3)), vars(state)

    assert both_ways(scenario)[0].replays == 9


def test_a_change_at_the_start_of_each_epoch_is_no_habit():
    def scenario(compile):
        sizes = {}
        function = compile(lambda x: x * sizes.setdefault("width", len(x)))
        for number in range(36):
            if number % 12 == 0:
                sizes.clear()
            yield function(inbook.randn(2)), sizes

    assert both_ways(scenario)[0].replays == 32


@pytest.mark.parametrize("check", [False, True])
def test_an_average_and_an_update_that_give_new_data(check):
    def scenario(compile):
        model = small_model()
        average = copy.deepcopy(model).eval()
        predict = compile(inbook.no_grad()(lambda x: average[4](x)))

        def step(x, decay):
            model.zero_grad()
            model(x).square().mean().backward()
            for slow, each in zip(average.parameters(), model.parameters(), strict=True):
                each.data = each.data - 0.1 * each.grad
                slow.data = decay * slow.data + (1 - decay) * each.data

        step = compile(step, check=check)
        for number in range(6):
            before = model[0].weight.detach()
            step(inbook.randn(5, 4), (1 + number) / (10 + number))
            yield before, model.state_dict(), average.state_dict(), predict(inbook.ones(1, 8))

    assert both_ways(scenario)[1].replays == 4


class Signum(inbook.optim.Optimizer):
    @inbook.no_grad()
    def step(self):
        for group in self.param_groups:
            for each in group["params"]:
                state = self.state[each]
                state["momentum"] = 0.9 * state.get("momentum", 0) + each.grad
                each.sub_(state["momentum"].sign(), alpha=group["lr"])


def test_an_optimiser_that_replaces_its_state():
    def scenario(compile):
        model = small_model()
        optimizer = Signum(model.parameters(), {"lr": 0.1})
        step = compile(lambda x: update(optimizer, model(x).square().mean()))
        for _ in range(7):
            optimizer.param_groups[0]["lr"] *= 0.9
            yield step(inbook.randn(5, 4)), optimizer.state_dict()

    assert both_ways(scenario)[0].replays == 4


def test_a_gan_with_two_optimisers():
    def scenario(compile):
        generator, critic = small_model(), nn.Sequential(nn.Linear(2, 1), nn.Sigmoid())
        first, second = (inbook.optim.Adam(each.parameters()) for each in (critic, generator))
        loss_of = nn.BCELoss()

        @compile
        def step(real):
            fake, ones = generator(inbook.randn(len(real), 4)), inbook.ones(len(real), 1)
            judged = update(first, loss_of(critic(real), ones) + loss_of(critic(fake.detach()), ones * 0))
            critic.requires_grad_(False)
            fooled = update(second, loss_of(critic(fake), ones))
            critic.requires_grad_(True)
            return judged, fooled

        for _ in range(5):
            yield step(inbook.randn(5, 2)), generator.state_dict(), critic.state_dict()

    assert both_ways(scenario)[0].replays == 3


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize("fails", [False, True])
def test_a_float_that_is_stored_now_and_then_is_a_plain_one(fails):
    log = []

    @inbook.compile
    def function(x, weight):
        if weight > 0.5:
            log.append({"weight": weight})
            assert not fails
        return x * weight

    for weight in (0.1, 0.2, 0.3):
        function(inbook.ones(1), weight)
    try:
        function(inbook.ones(1), 0.75)
    except AssertionError:
        assert fails
    assert [type(each["weight"]) for each in log] == [float]


def test_ctrl_c_among_the_passes_leaves_no_half_made_program(monkeypatch):
    def interrupted(program):
        fuse(program)
        raise KeyboardInterrupt

    total = inbook.zeros(2)
    function = inbook.compile(lambda x: total.add_(x * 2))
    function(inbook.ones(2))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recording, "optimised", interrupted)
        function(inbook.ones(2))
    assert [function(inbook.ones(2))[0].item() for _ in range(3)] == [4, 6, 8] and function.replays == 2


def test_a_recording_that_loses_its_trace_function_is_not_kept():
    """That is what a debugger does, and so does a Ctrl-C that the step itself catches."""
    settings, stop = {"scale": 2}, {}
    exec(compile("import sys\ndef tracing(): sys.settrace(None)", inbook.__file__, "exec"), stop)
    function, outer = inbook.compile(lambda x: stop["tracing"]() or x * settings["scale"]), sys.gettrace()
    with pytest.warns(UserWarning, match="interrupted or debugged"):
        function(inbook.ones(1))
    settings["scale"] = 3
    assert function(inbook.ones(1)) == 3 and sys.gettrace() is outer
