import random

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.graph.recording import record_run


def ops(graph):
    return [vertex.label for vertex in graph.vertices if vertex.kind == "op"]


class Restless(nn.Module):
    """Changes all that it can reach."""

    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(5, 4, max_norm=0.1), nn.BatchNorm1d(4)
        self.calls, self.seen, self.dice = 0, [], inbook.Generator().manual_seed(1)
        self.register_buffer("average", inbook.zeros(4))

    def forward(self, tokens, x):
        h = self.norm(self.table(tokens) + x.mul_(2) + inbook.rand(4, generator=self.dice))
        self.calls += 1
        self.seen.append(h)
        self.last, self.average = h, self.average + h.detach().mean(0)
        self.norm.bias.data += random.random() + np.random.rand()
        self.norm.weight.data = self.norm.weight.data * 2
        return nn.functional.dropout(h)


def snapshot(model, x):
    tensors = [x, inbook.get_rng_state(), model.dice.get_state(), *model.state_dict().values()]
    seeds = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    grads = [parameter.grad for parameter in model.parameters()]
    return [each.tolist() for each in tensors], seeds, grads, model.calls, len(model.seen), set(vars(model))


def test_a_run_leaves_no_trace_even_if_it_fails():
    model, x = Restless(), inbook.randn(3, 4)
    before = snapshot(model, x)
    assert "batch_norm" in ops(record_run(model, (inbook.arange(3),), {"x": x}))
    assert snapshot(model, x) == before
    with pytest.raises(RuntimeError, match="add: "):
        record_run(model, (inbook.arange(2), x), {})
    assert snapshot(model, x) == before


def test_a_pending_backward_survives_a_look():
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(2, 1)), inbook.tensor([[-1.0, 2.0]])
    pending = model[1](x).sum()
    record_run(model, (x,), {})
    pending.backward()
    assert model[1].weight.grad.tolist() == [[-1, 2]]


def test_lazy_layers_stay_lazy():
    model = nn.Sequential(nn.LazyLinear(3))
    graph = record_run(model, (inbook.ones(2, 7),), {})
    assert ("0.weight", (3, 7)) in [(vertex.label, vertex.outputs[0].shape) for vertex in graph.vertices]
    assert model(inbook.ones(2, 5)).shape == (2, 3)


def test_ops_without_gradients_are_recorded_with_their_cuts():
    layer = nn.Linear(2, 2)

    def forward(x):
        h = layer(x * 2)
        inbook.ones(1).exp()  # leads nowhere
        return h.detach().sum() + h.argmax() + h.sum()

    graph = record_run(forward, (inbook.ones(1, 2),), {})
    assert ops(graph) == ["mul", "linear", "detach", "sum", "argmax", "add", "sum", "add"]
    assert {each.label: each.cut for each in graph.vertices if each.cut} == {
        "detach": "detach",
        "argmax": "integer",
    }
    assert graph.vertices[0].label == "input"
    assert graph.notes == []


def test_gradients_are_a_losss_or_else_those_of_a_random_mix():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.Softmax(1)), inbook.randn(4, 2)
    mixed = record_run(model, (x,), {})
    weight = next(vertex for vertex in mixed.vertices if vertex.label == "0.weight")
    assert weight.outputs[0].gradient > 1e-4
    assert "random mix" in mixed.notes[0]
    with inbook.no_grad():
        graph = record_run(lambda x: {"scores": model(x), "loss": model(x)[:, 0].sum()}, (x,), {})
    model(x)[:, 0].sum().backward()
    found = next(vertex for vertex in graph.vertices if vertex.label == "0.weight").outputs[0].gradient
    assert found == pytest.approx(model[0].weight.grad.abs().mean().item())


def test_functions_views_and_earlier_history_join_the_graph():
    class Twice(inbook.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    def forward(x):
        out = inbook.zeros(3)
        out[:2] = Twice.apply(x)
        return out.sum()

    start = inbook.ones(2, requires_grad=True)
    graph = record_run(forward, (start.exp(),), {})
    assert {"exp", "Twice", "sum"} <= set(ops(graph)) and "mul" not in ops(graph)
    first = next(vertex for vertex in graph.vertices if vertex.label == "start")
    assert first.outputs[0].gradient == pytest.approx(2 * np.e)


def test_a_detach_between_layers_belongs_to_neither():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    graph = record_run(lambda x: second(first(x).detach()), (inbook.ones(2),), {})
    assert [vertex.layers for vertex in graph.vertices if vertex.label == "detach"] == [()]
