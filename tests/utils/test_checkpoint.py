import gc
import weakref

import pytest
import torch.utils.checkpoint

import inbook
from inbook import nn
from inbook.utils.checkpoint import checkpoint, checkpoint_sequential
from tests.core.twins import assert_agree, assert_same


def directly(function, *args, **kwargs):
    return function(*args, **kwargs)


def tied_model(call):
    """The block's input comes from a weight that the block uses too, and is one of its outputs."""
    inbook.manual_seed(0)
    first, gru, norm = nn.Linear(4, 4), nn.GRU(4, 4), nn.BatchNorm1d(4)

    def block(x, *, scale):
        hidden = nn.functional.dropout(norm(first(x)), 0.3).relu_()
        return {"out": call(lambda h: gru(h)[0].sin(), hidden) * scale, "others": (x, hidden, 7)}

    result = call(block, first(inbook.randn(5, 4)).tanh(), scale=2)
    loss = result["out"].square().sum() + sum(each.cos().sum() for each in result["others"][:2])
    return loss, [*first.parameters(), *gru.parameters(), *norm.parameters()]


def by_backward(loss, parameters):
    loss.backward(retain_graph=True)
    loss.backward()
    return [parameter.grad for parameter in parameters]


def twice(loss, parameters):
    gradients = inbook.autograd.grad(loss, parameters, create_graph=True)
    return inbook.autograd.grad(sum(each.square().sum() for each in gradients), parameters)


@pytest.mark.parametrize("differentiate", [by_backward, inbook.autograd.grad, twice])
def test_gradients_and_later_random_numbers_keep_their_bits(differentiate):
    def outcome(call):
        return [each.tolist() for each in (*differentiate(*tied_model(call)), inbook.rand(2))]

    assert_same(outcome(checkpoint), outcome(directly))


@pytest.mark.parametrize("segments", [1, 2, 3, 5])
def test_a_sequence_matches_pytorch_and_repeats_the_same_layers(segments):
    def program(T):
        T.manual_seed(0)
        model = T.nn.Sequential(*(T.nn.Sequential(T.nn.Linear(3, 3), T.nn.Tanh()) for _ in range(5)))
        calls = []
        for index, layer in enumerate(model):
            layer.register_forward_pre_hook(lambda *_, index=index: calls.append(index))
        run = checkpoint_sequential if T is inbook else torch.utils.checkpoint.checkpoint_sequential
        run(model, segments, T.randn(2, 3), use_reentrant=False).sum().backward()
        return calls, [parameter.grad for parameter in model.parameters()]

    assert_agree(program, tolerance=1e-6)


def test_activations_live_only_while_backward_needs_them():
    arrays = []

    def block(x):
        hidden = x.exp()
        arrays.append(weakref.ref(hidden._array.storage))
        return hidden.sin()

    gc.disable()
    try:
        loss = checkpoint(block, inbook.ones(3, requires_grad=True)).sum()
        assert [each() for each in arrays] == [None]
        loss.backward()
        assert [each() for each in arrays] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("written", [0, 1])
def test_a_write_to_an_input_or_a_weight_is_noticed(written):
    x, weight = tensors = [inbook.ones(3, requires_grad=True) for _ in range(2)]
    loss = checkpoint(lambda x: (x + 1) * weight, x).sum()
    tensors[written].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_mistakes_raise():
    x, steps = inbook.ones(3, requires_grad=True), [inbook.sin, inbook.cos]
    with pytest.raises(RuntimeError, match="other ops or shapes"):
        checkpoint(lambda x: steps.pop()(x), x).sum().backward()
    with pytest.raises(TypeError, match="debug= is not supported"):
        checkpoint(inbook.sin, x, debug=True)
    with pytest.raises(ValueError, match="1 layers into 2 segments"):
        checkpoint_sequential([inbook.sin], 2, x)
