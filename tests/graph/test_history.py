import pytest

import inbook
from inbook.graph.history import read_history


def labels(graph):
    return [vertex.label for vertex in graph.vertices]


def gradients(graph):
    return {vertex.label: vertex.outputs[0].gradient for vertex in graph.vertices}


def test_before_backward_every_gradient_is_known():
    weight, batch = inbook.ones(2, requires_grad=True), inbook.tensor([[1.0, -3.0]])
    graph = read_history((batch * weight - 2).sum())
    assert labels(graph) == ["weight", "batch", "mul", "2", "sub", "sum"]
    assert [edge.vertex for edge in graph.vertices[2].inputs] == [1, 0]
    assert graph.vertices[2].outputs[0].shape == (1, 2)
    assert graph.vertices[2].line.text.startswith("graph = read_history")
    assert gradients(graph) == {"weight": 2, "batch": None, "mul": 1, "2": None, "sub": 1, "sum": 1}
    assert graph.has_all_gradients


def test_after_backward_the_structure_and_kept_gradients_remain():
    weight = inbook.full((2,), 3.0, requires_grad=True)
    hidden = weight * weight
    hidden.retain_grad()
    loss = hidden.mean()
    loss.backward()
    graph = read_history(loss)
    assert gradients(graph) == {"weight": 3, "mul": 0.5, "mean": None}
    assert not graph.has_all_gradients


def test_looking_changes_nothing():
    model = inbook.nn.Sequential(inbook.nn.Linear(3, 4), inbook.nn.BatchNorm1d(4), inbook.nn.Dropout())
    loss, calls = model(inbook.randn(5, 3)).square().sum(), []
    model[0].weight.register_hook(calls.append)
    before = [each.clone() for each in (inbook.get_rng_state(), *model.state_dict().values())]
    graph = read_history(loss)
    assert all(map(inbook.equal, before, (inbook.get_rng_state(), *model.state_dict().values())))
    assert not calls
    assert all(parameter.grad is None for parameter in model.parameters())
    loss.backward()
    assert gradients(graph)["0.weight"] == pytest.approx(model[0].weight.grad.abs().mean().item())
    norm = next(vertex for vertex in graph.vertices if vertex.label == "batch_norm")
    assert [(layer.path, layer.kind) for layer in norm.layers] == [("", "Sequential"), ("1", "BatchNorm1d")]


def test_functions_and_writes_through_views():
    class Pair(inbook.autograd.Function):
        @staticmethod
        def forward(ctx, x, label):
            return x * 2, label

        @staticmethod
        def backward(ctx, grad, _):
            return grad * 2, None

    x = inbook.ones(2, requires_grad=True)
    doubled, _ = Pair.apply(x, "label")
    doubled[0] = 5
    graph = read_history(doubled)
    assert "Pair" in labels(graph)
    assert gradients(graph)["x"] == 1


def test_a_tensor_without_history_is_refused():
    with pytest.raises(RuntimeError, match="does not require grad"):
        read_history(inbook.ones(1))
