"""Programs that make it hard to look without changing something, or without showing a false figure."""

import gc
import math
import weakref

import pytest

import inbook
from inbook import nn
from inbook.autograd import anomaly_mode
from inbook.graph.history import read_history
from inbook.graph.recording import record_run
from inbook.utils.checkpoint import checkpoint


class NoisyGradient(inbook.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient + inbook.randn_like(gradient)


def value_of(graph, label):
    return next(vertex for vertex in graph.vertices if vertex.label == label).outputs[0].data


def test_a_checkpoint_runs_again_without_a_trace():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout())
    loss = checkpoint(model, inbook.randn(4, 2)).square().sum()
    mean = model[1].running_mean.clone()
    graph = read_history(loss)
    assert model[1].num_batches_tracked == 1 and inbook.equal(model[1].running_mean, mean)
    loss.backward()
    assert model[1].num_batches_tracked == 2  # so the look left no activations behind
    assert graph.vertices[0].outputs[0].gradient == pytest.approx(model[0].weight.grad.abs().mean().item())


def test_a_checkpoint_whose_input_changed_is_still_drawn():
    x = inbook.ones(2)
    loss = checkpoint(nn.Linear(2, 2), x).sum()
    x += 1
    assert not read_history(loss).has_all_gradients


def test_a_functions_backward_leaves_the_random_state():
    loss = NoisyGradient.apply(inbook.ones(2, requires_grad=True)).sum()
    state = inbook.get_rng_state()
    read_history(loss)
    assert inbook.equal(state, inbook.get_rng_state())


@pytest.mark.parametrize("has_gradient", [False, True])
def test_a_function_that_calls_backward_leaves_grad(has_gradient):
    layer = nn.Linear(2, 1)
    layer.weight.grad = before = inbook.full((1, 2), 7.0) if has_gradient else None

    def step(x):
        loss = layer(x).sum()
        loss.backward()
        return loss

    record_run(step, [inbook.ones(2)], {})
    assert layer.weight.grad is before and (before is None or before.tolist() == [[7, 7]])


def test_a_nan_is_shown_under_anomaly_detection():
    with inbook.autograd.detect_anomaly():
        graph = read_history((inbook.zeros(2, requires_grad=True).sqrt() * 0).sum())
        assert anomaly_mode.is_on
    assert math.isnan(graph.vertices[0].outputs[0].gradient)


def test_a_step_after_a_nan_loss_does_not_move_the_blame():
    layer, x = nn.Linear(2, 2), inbook.ones(2)
    loss = (layer(x) - 9).sqrt().sum()
    loss.backward()
    assert value_of(read_history(loss), "linear").nans == 0
    inbook.optim.SGD(layer.parameters(), lr=0.1).step()
    assert value_of(read_history(loss), "linear") is None


def test_a_held_tensor_does_not_vouch_for_values_before_it():
    weight = inbook.ones(2, requires_grad=True)
    hidden = NoisyGradient.apply(weight * 3)
    loss = hidden.sin().sum()
    loss.backward()
    with inbook.no_grad():
        weight += 1
    graph = read_history(loss)
    assert value_of(graph, "mul") is None
    assert value_of(graph, "sin").mean == pytest.approx(math.sin(6))


def test_an_in_place_write_is_not_blamed_on_backward():
    y = inbook.ones(2, requires_grad=True).exp()
    y += 1
    assert read_history(y.sum()).notes[0].startswith("A tensor that exp saved for backward has been written")


def test_a_write_through_a_view_is_a_copy_into_its_base():
    y = inbook.ones(2, 2, requires_grad=True) + 1
    y[0].mul_(3)
    assert [vertex.label for vertex in read_history(y).vertices[-2:]] == ["mul", "copy_"]


@pytest.mark.parametrize("read", [lambda m, x: read_history(m(x).sum()), lambda m, x: record_run(m, [x], {})])
def test_tensors_are_freed_without_the_collector(read):
    gc.disable()
    try:
        layer = nn.Linear(2, 2)
        weight = weakref.ref(layer.weight)
        graph = read(layer, inbook.ones(2))
        del layer
        assert graph.vertices and weight() is None
    finally:
        gc.enable()
