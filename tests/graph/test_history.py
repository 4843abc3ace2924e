import weakref

import pytest

import inbook
from inbook.backend.library import lib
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


def test_values_that_backward_did_not_save_are_worked_out_again():
    x = inbook.tensor([1.0, -2.0, 4.0], requires_grad=True)
    graph = read_history(((x + 1) * 3 - 2).sum())
    numbers = {
        vertex.label: vertex.outputs[0].data.numbers for vertex in graph.vertices if vertex.kind == "op"
    }
    assert numbers == {"add": (2, -1, 5), "mul": (6, -3, 15), "sub": (4, -5, 13), "sum": (12,)}
    assert graph.notes == []


def test_dropout_and_batch_norm_replay_as_they_ran():
    model = inbook.nn.Sequential(inbook.nn.Linear(3, 4), inbook.nn.BatchNorm1d(4), inbook.nn.Dropout())
    for mode in (True, False):
        out = model.train(mode)(inbook.randn(5, 3))
        graph = read_history((out + 1).sum())
        shifted = next(vertex for vertex in graph.vertices if vertex.label == "add")
        assert shifted.outputs[0].data.numbers == tuple((out + 1).flatten().tolist())
        assert graph.notes == []


def test_values_are_not_made_up_after_a_step():
    weight = inbook.tensor([1.0, 2.0], requires_grad=True)
    loss = (weight + 1).sum()
    weight.data += 1
    graph = read_history(loss)
    assert [vertex.outputs[0].data for vertex in graph.vertices if vertex.label == "add"] == [None]
    assert graph.vertices[-1].outputs[0].data.numbers == (5,)
    assert "has changed since the forward pass" in graph.notes[0]


def test_a_shared_tensor_lists_what_each_user_sent():
    x = inbook.tensor(3.0, requires_grad=True)
    graph = read_history(x * x + x)
    arrivals = graph.vertices[0].outputs[0].arrivals
    told = [(graph.vertices[op].label, share, total) for op, share, total in arrivals]
    assert told == [("add", 1, 1), ("mul", 3, 4), ("mul", 3, 7)]


def under_no_grad(x):
    with inbook.no_grad():
        return x * 2


def frozen(x):
    return x.requires_grad_(False) * 2


@pytest.mark.parametrize(
    ("cut", "reason", "line"),
    [
        (lambda x: x.detach(), "detach", "x.detach()"),
        (lambda x: x.data, "detach", "x.data"),
        (lambda x: x.detach().numpy().sum() * inbook.ones(2), "", None),
        (lambda x: x.argmax().float(), "integer", "x.argmax()"),
        (under_no_grad, "no_grad", "x * 2"),
        (frozen, "frozen", "requires_grad_(False)"),
    ],
)
def test_a_cut_is_remembered_through_later_ops(cut, reason, line):
    lost = (cut(inbook.ones(2, requires_grad=True)) + 1).exp()
    graph = read_history((lost * inbook.ones(2, requires_grad=True)).sum())
    (data,) = (vertex for vertex in graph.vertices if vertex.kind == "data")
    assert data.cut == reason
    assert line in data.cut_line.text if line else data.cut_line is None


def test_a_cut_holds_no_history():
    activation = inbook.ones(2, requires_grad=True) * 2
    kept, node = activation.detach() + 1, weakref.ref(activation.grad_fn)
    del activation
    assert node() is None
    assert kept.tolist() == [3, 3]


def test_weight_gradients_are_dropped_one_by_one():
    model = inbook.nn.Sequential(*(inbook.nn.Linear(256, 256) for _ in range(20)))
    probe, live = inbook.ones((), requires_grad=True), []

    class Probe(inbook.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.expand(1, 256).clone())
        backward = staticmethod(lambda ctx, grad: (live.append(lib.ib_live_bytes()), grad.sum())[1])

    loss = model(Probe.apply(probe)).sum()
    before = lib.ib_live_bytes()
    read_history(loss)
    assert live[0] - before < 2 * 256 * 256 * 4
