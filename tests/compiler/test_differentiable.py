"""The results of a compiled module or function still have gradients."""

import copy
import pickle

import pytest

import inbook
from inbook import nn
from tests.compiler.twins import both_ways


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Flatten())
        self.first, self.second, self.drop, self.scale = nn.Linear(16, 2), nn.Linear(16, 1), nn.Dropout(), 1.0

    def forward(self, x):
        features = self.drop(self.body(x)) * self.scale
        return self.first(features).tanh(), {"second": self.second(features), "best": features.argmax(1)}


LOSSES = {
    "both": lambda first, rest: first.sum() + rest["second"].square().sum(),
    "first": lambda first, rest: first.square().mean(),
    "second": lambda first, rest: rest["second"].mul_(2).sum(),
}


def test_any_of_the_results_may_feed_the_loss():
    def scenario(compile):
        model = compile(TwoHeads())
        optimizer = inbook.optim.AdamW(model.parameters())
        for number, loss in enumerate([*LOSSES.values()] * 4):
            model.scale = 1 + number / 10
            optimizer.zero_grad()
            results = model(x := inbook.randn(3, 1, 4, 4, requires_grad=True))
            loss(*results).backward()
            optimizer.step()
            yield results, x.grad, [each.grad for each in model.parameters()], model.state_dict()

    assert both_ways(scenario)[0].replays == 10


def test_one_result_has_its_gradient_by_way_of_another():
    def scenario(compile):
        body, head = nn.Linear(2, 3), nn.Linear(3, 1)
        function = compile(lambda x: (head(features := body(x).relu()), features))
        for _ in range(3):
            score, features = function(inbook.randn(2, 2))
            yield inbook.autograd.grad(score.sum(), features, retain_graph=True)
            features.retain_grad()
            (score.sum() + features.square().sum()).backward()
            yield features.grad, body.weight.grad, score.grad_fn.name()

    assert both_ways(scenario)[0].replays >= 1


def test_each_result_may_have_a_pass_and_an_update_of_its_own():
    def scenario(compile):
        layers = nn.Linear(2, 2), nn.Linear(2, 2)
        function = compile(lambda x, w: [(w * layer(layer(x))).square().sum() for layer in layers])
        for number in range(5):
            for loss, layer in zip(function(inbook.randn(2), number / 3), layers, strict=True):
                loss.backward()
                inbook.optim.SGD(layer.parameters(), lr=0.1).step()
                yield layer.weight

    assert both_ways(scenario)[0].replays >= 2


SHARING = {
    "chunks": lambda x: (x * x).chunk(2, -1),
    "a view and its base": lambda x: ((y := x * x)[0], y),
    "views of the argument": lambda x: (x[:, :2], x.T),
    "a detached alias": lambda x: (y := x * 3, y.detach()[0]),
}


@pytest.mark.parametrize("name", SHARING)
@pytest.mark.parametrize("is_written", [False, True])
def test_results_may_share_memory(name, is_written):
    def scenario(compile):
        function = compile(SHARING[name])
        for _ in range(3):
            leaf, scale = inbook.randn(3, 4, requires_grad=True), inbook.randn((), requires_grad=True)
            first, second = function(x := (leaf * 2)[1:])
            if is_written:
                first.add_(scale)
            (first.sin().sum() + second.square().sum() + x.sum()).backward()
            yield first, second, leaf.grad, scale.grad

    assert both_ways(scenario)[0].replays == 2


def test_several_calls_may_come_before_one_backward():
    def scenario(compile):
        cell, hidden = compile(nn.GRUCell(2, 3)), inbook.zeros(1, 3, requires_grad=True)
        start = hidden
        for _ in range(6):
            hidden = cell(inbook.randn(1, 2), hidden)
        hidden.sum().backward()
        yield start.grad, [each.grad for each in cell.parameters()]

    assert both_ways(scenario)[0].replays == 4


def test_second_derivatives_where_one_input_depends_on_another():
    function = inbook.compile(lambda a, b: (a * b).sin() * b + inbook.softmax(a, 0))
    x = inbook.randn(3, dtype=inbook.float64, requires_grad=True)
    assert inbook.autograd.gradcheck(lambda x: function(x, x.exp()), [x])
    assert inbook.autograd.gradgradcheck(lambda x: function(x, x.exp()), [x])
    assert function.replays > 10


def test_gradients_that_are_passed_through_are_not_shared():
    function = inbook.compile(lambda a, b: a + b)
    for _ in range(4):
        a, b, incoming = (
            inbook.ones(2, requires_grad=True),
            inbook.ones(2, requires_grad=True),
            inbook.ones(2),
        )
        function(a, b).backward(incoming)
        a.grad.zero_()
        assert b.grad.tolist() == incoming.tolist() == [1, 1]
    assert function.replays == 3


def test_retaining_hooking_and_spending_a_replayed_history():
    function, x = inbook.compile(lambda x: x.exp()), inbook.zeros(1, requires_grad=True)
    function(x)
    out = function(x)
    out.register_hook(lambda gradient: gradient * 3)
    out.backward(retain_graph=True)
    out.backward()
    assert x.grad == 6 and function.replays == 1
    with pytest.raises(RuntimeError, match="a second time"):
        out.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        function(x).add_(1).backward()


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: (x.register_hook(lambda gradient: -gradient), x + 1)[1], "gives a hook"),
        (lambda x: inbook.utils.checkpoint.checkpoint(inbook.sin, x), "compile the whole step"),
        (lambda x: x.mul_(2) + 1, "changes the history"),
    ],
)
def test_histories_that_stay_eager(function, reason):
    def scenario(compile):
        compiled = compile(function)
        for _ in range(4):
            leaf = inbook.randn(2, 2, requires_grad=True)
            compiled(x := leaf * 2).mul_(3).sum().backward(retain_graph=True)
            yield leaf.grad, x

    with pytest.warns(UserWarning, match=reason):
        both_ways(scenario)


def test_a_compiled_module_is_its_original_in_all_but_speed():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    compiled = inbook.compile(model)
    assert isinstance(compiled, nn.Sequential) and repr(compiled) == repr(model) and len(compiled) == 2
    assert list(compiled.state_dict()) == list(model.state_dict()) and type(compiled[:1]) is nn.Sequential
    compiled.eval().append(nn.ReLU())
    assert not model.training and len(model) == 3
    x = inbook.randn(2)
    assert all(inbook.equal(compiled(x), model(x)) for _ in range(3)) and compiled.replays == 2
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        nn.init.zeros_(twin[0].weight), nn.init.ones_(twin[0].bias)
        assert [twin(x).tolist() for _ in range(2)] == [[1, 1]] * 2 and twin.replays == 1
    assert model[0].weight.any()


def test_a_module_compiles_in_place_and_a_method_by_decoration():
    class Scaler(nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        @inbook.compile
        def forward(self, x):
            return x * self.factor

    double, triple, layer = Scaler(2), Scaler(3), nn.ReLU()
    layer.compile(mode="default")
    assert [layer(triple(double(inbook.ones(1)))).item() for _ in range(3)] == [6, 6, 6]
    assert (double.forward.replays, layer.replays) == (4, 2)
