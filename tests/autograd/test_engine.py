import gc

import numpy as np
import pytest

import inbook
from inbook.backend.library import lib
from inbook.core.state import current
from tests.core.twins import as_in_pytorch, backward_unevenly, eighths, leaf


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@as_in_pytorch
def test_each_gradient_takes_its_operands_shape_and_dtype(T):
    a, b, c = leaf(T, 1, 2, 1, 3, 1, 2), leaf(T, 2, 4, 1, 2, 1), leaf(T, 3)
    narrow = T.ones(1, 2, requires_grad=True)
    backward_unevenly(T, (a * b + c) * narrow)
    return a.grad, b.grad, c.grad, narrow.grad


@as_in_pytorch
def test_gradients_meet_their_inputs_through_concat_split_merge_and_reuse(T):
    a, b, c = leaf(T, 1, 2, 3), leaf(T, 2, 2, 3), leaf(T, 3, 2, 3)
    first, _, third, last = T.cat([b, a.detach(), c, a, b], 1).split([2, 4, 7, 2], 1)
    top, bottom = T.stack([last - first, first * last]).unbind()
    backward_unevenly(T, T.cat([third, bottom, top, third], 1))
    return a.grad, b.grad, c.grad


def test_a_node_runs_once_however_many_paths_reach_it():
    y = x = inbook.tensor(3.0, requires_grad=True)
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad.item() == 2**60


def test_a_long_chain_is_differentiated_and_freed_without_recursion():
    y = x = inbook.zeros(1, requires_grad=True)
    for _ in range(15_000):
        y = y + x
    y.backward()
    del y
    assert x.grad.item() == 15_001


@pytest.mark.parametrize("pieces", [iter, lambda x: x.unbind(), lambda x: x.split(1)])
def test_a_loop_over_slices_moves_each_element_a_few_times(pieces, monkeypatch):
    x, moved = inbook.ones(200, 10, requires_grad=True), []
    total = sum((piece * 2).sum() for piece in pieces(x + 0))

    def count(op, inputs, attributes, results):
        moved.append(0 if op.is_view else results[0].numel())

    monkeypatch.setattr(current.state, "observer", count)
    total.backward()
    assert x.numel() <= sum(moved) <= 6 * x.numel()
    assert (x.grad == 2).all()


@pytest.mark.parametrize(
    "combine",
    [
        lambda a, b: a + b,
        lambda a, b: (a + b) * 2,
        lambda a, b: (a.view(4) + b.clone().view(4)).view(2, 2),
        lambda a, b: inbook.cat([a, b])[1:3] * 1,
        lambda a, b: (a + b).sum().expand(2, 2),
    ],
)
def test_no_grad_attribute_shares_memory_with_anything(combine):
    a, b, seen = leaf(inbook, 1, 2, 2), leaf(inbook, 2, 2, 2), []
    given, output = inbook.ones(2, 2).double(), combine(a, b)
    output.retain_grad()
    b.register_hook(seen.append)
    output.backward(given)
    kept = [a.grad, b.grad, output.grad]
    for gradient in kept:
        for other in (*kept, given, *seen):
            assert other is gradient or not np.shares_memory(gradient.numpy(), other.numpy())
    assert len(set(map(id, kept))) == 3


@as_in_pytorch
def test_a_slices_gradient_is_not_added_into_the_callers_tensor(T):
    x, given = leaf(T, 1, 3), eighths(T, 2, 3)
    part = x[1]
    (part + x).backward(given)
    return x.grad, given


@as_in_pytorch
def test_gradients_add_up_in_place_in_the_leafs_own_order(T):
    x = eighths(T, 1, 3, 4).T.requires_grad_()
    (x * x).sum().backward()
    first = x.grad
    x.sum().backward()
    return x.grad is first, first, first.stride()


def test_activations_are_freed_as_backward_passes_them(no_collector):
    x, held = inbook.ones(2**16, requires_grad=True), []
    size, start, y = 2**18, lib.ib_live_bytes(), x
    for _ in range(10):
        y = y.tanh()
        y.register_hook(lambda _: held.append(round((lib.ib_live_bytes() - start) / size)))
    loss = y.sum()
    del y
    loss.backward()
    assert all(now <= 11 - passed for passed, now in enumerate(held)), held
    assert held[0] >= 10
    assert round((lib.ib_live_bytes() - start) / size) == 1  # x.grad, although the loss is still held


def test_a_training_step_leaves_no_cycles_and_no_memory(no_collector):
    class Exp(inbook.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(result := x.exp())
            return result

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    def step(finish):
        model = inbook.nn.Sequential(inbook.nn.Conv2d(2, 3, 1), inbook.nn.BatchNorm2d(3))
        model.kept = hidden = model(inbook.ones(2, 2, 4, 4)).tanh() * 2
        hidden.retain_grad()
        hidden[0].relu_()
        finish(Exp.apply(hidden).sum())

    step(inbook.Tensor.backward)
    gc.collect()
    start = lib.ib_live_bytes()
    for finish in (inbook.Tensor.backward, id, lambda loss: loss.backward(create_graph=True)):
        step(finish)
        assert lib.ib_live_bytes() == start


def test_a_kept_loss_does_not_keep_its_batch(no_collector):
    weight = inbook.ones(1, requires_grad=True)
    start = lib.ib_live_bytes()
    loss = (inbook.ones(2**16) * weight).square().mean()
    loss.backward()
    assert lib.ib_live_bytes() - start < 2**14


@as_in_pytorch
def test_hooks_see_the_whole_gradient_once_and_may_replace_it(T):
    x, seen = leaf(T, 1, 3), []
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda grad: seen.append(grad.clone()))
    y.register_hook(lambda grad: grad + 1)
    y.register_hook(lambda grad: grad * 100).remove()
    x.register_hook(lambda grad: grad * 3)
    (y * y + y).sum().backward()
    return seen, y.grad, x.grad


@as_in_pytorch
def test_after_a_write_a_hook_keeps_to_the_old_value_and_grad_to_the_new(T):
    y, seen = leaf(T, 1, 3) * 1, []
    y.register_hook(seen.append)
    y.retain_grad()
    y.mul_(5).sum().backward()
    return seen, y.grad


@pytest.mark.parametrize(
    ("error", "hook"),
    [(TypeError, lambda g: 3), (RuntimeError, lambda g: g[:1]), (ZeroDivisionError, lambda g: 1 / 0)],
)
def test_a_failing_hook_leaves_recording_on(error, hook):
    x = inbook.ones(2, requires_grad=True)
    x.register_hook(hook)
    with pytest.raises(error):
        x.sum().backward()
    assert x.grad is None
    assert (x * 2).requires_grad


@as_in_pytorch
def test_backward_to_chosen_inputs(T):
    a, b = leaf(T, 1, 3), leaf(T, 2, 3)
    middle = a * b
    T.autograd.backward([(middle * a).sum(), middle], [None, eighths(T, 3, 3)], inputs=[b, middle])
    return a.grad, b.grad, middle.grad


@as_in_pytorch
def test_grad_returns_gradients_and_stores_none(T):
    a, unused = leaf(T, 1, 3), leaf(T, 2, 2)
    middle = a * a
    found = T.autograd.grad((middle * a).sum(), [middle, unused, a, a], allow_unused=True)
    return found, a.grad, T.autograd.grad(a, a, a.detach())


@as_in_pytorch
def test_third_derivatives(T):
    x = leaf(T, 1, 4)
    derivatives = [(x.sin() * x[1] * x[[0, 0, 3, 2]]).log_softmax(0)]
    for _ in range(3):
        derivatives += T.autograd.grad(derivatives[-1].square().sum(), x, create_graph=True)
    return derivatives


@as_in_pytorch
def test_a_gradient_penalty_through_fused_ops(T):
    F, image, kernel, weight = (
        T.nn.functional,
        leaf(T, 1, 3, 2, 4, 4),
        leaf(T, 2, 2, 2, 3, 3),
        leaf(T, 3, 4, 8),
    )
    hidden = F.batch_norm(F.conv2d(image, kernel, padding=1), None, None, training=True)
    loss = F.cross_entropy(F.linear(F.max_pool2d(hidden, 2).flatten(1), weight), T.tensor([0, 3, 1]))
    T.autograd.grad(loss, image, create_graph=True)[0].square().sum().backward()
    return kernel.grad, weight.grad, image.grad


@as_in_pytorch
def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient(T):
    a, b = leaf(T, 1, 2), leaf(T, 2, 2)
    loss = (a * b).sum()
    a.requires_grad = False
    loss.backward()
    return a.grad, b.grad


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("scalar outputs", lambda x: x.backward()),
        ("output's shape", lambda x: x.backward(inbook.ones(3))),
        ("does not require grad", lambda x: x.detach().sum().backward()),
        ("does not require grad", lambda x: inbook.autograd.grad(x.sum(), x.detach())),
        ("allow_unused", lambda x: inbook.autograd.grad(x.sum(), x * 2)),
        ("can't be empty", lambda x: x.sum().backward(inputs=[])),
        ("only a leaf", lambda x: (x * 2).requires_grad_(False)),
        ("shape and dtype", lambda x: setattr(x, "grad", inbook.ones(3))),
    ],
)
def test_misuse(message, call):
    with pytest.raises(RuntimeError, match=message):
        call(inbook.ones(2, requires_grad=True))


def test_reading_the_grad_of_a_non_leaf_warns():
    with pytest.warns(UserWarning, match="retain_grad"):
        assert (inbook.ones(1, requires_grad=True) * 2).grad is None


def test_the_gradient_of_a_mean_can_be_written_to():
    weight = inbook.ones(4, requires_grad=True)
    (gradient,) = inbook.autograd.grad(weight.mean(), weight)
    assert gradient.mul_(2).tolist() == [0.5] * 4
