import pytest

import inbook
from tests.core.twins import as_in_pytorch, backward_unevenly, leaf


def function(T, forward, backward, **others):
    methods = {"forward": forward, "backward": backward, **others}
    return type("Custom", (T.autograd.Function,), {k: staticmethod(v) for k, v in methods.items()}).apply


def exponential(T):
    def forward(ctx, x):
        ctx.save_for_backward(x, result := x.exp())
        return result

    return function(T, forward, lambda ctx, grad: grad * ctx.saved_tensors[1] + ctx.saved_tensors[0])


@as_in_pytorch
def test_saved_inputs_and_outputs_carry_a_second_derivative(T):
    x = leaf(T, 1, 3)
    y = exponential(T)(x)
    (first,) = T.autograd.grad(y.sum(), x, create_graph=True)
    backward_unevenly(T, first)
    return first, x.grad, y.grad_fn.name()


@as_in_pytorch
def test_several_inputs_and_outputs(T):
    seen = []

    def forward(ctx, a, scale, b, plain):
        seen.extend([ctx.needs_input_grad, (a * 2).requires_grad])
        ctx.scale, sign = scale, a.sign()
        ctx.mark_non_differentiable(sign)
        return a + b, sign, a * scale, a.argmax()

    def backward(ctx, unused, sign, grad, place):
        seen.append(unused)
        return grad * ctx.scale, None, grad, None

    a, b = leaf(T, 1, 2, 3), leaf(T, 2, 3)
    outputs = function(T, forward, backward)(a, 4, b, T.ones(1))
    backward_unevenly(T, outputs[2])
    return outputs, seen, a.grad, b.grad


@as_in_pytorch
def test_gradient_reversal_returns_its_input(T):
    def setup_context(ctx, inputs, output):
        ctx.scale = inputs[1]

    reverse = function(T, lambda x, _: x, lambda ctx, g: (g * ctx.scale, None), setup_context=setup_context)
    x = leaf(T, 1, 3)
    backward_unevenly(T, reverse(x, -2) + x)
    return x.is_leaf, x.grad


@as_in_pytorch
def test_backward_may_run_a_backward_of_its_own(T):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with T.enable_grad():
            x.sin().backward(grad)
        return x.grad

    x = leaf(T, 1, 3)
    backward_unevenly(T, function(T, forward, backward)(x * 2))
    return x.grad


def test_a_saved_tensor_is_checked_for_writes():
    y = exponential(inbook)(inbook.ones(1, requires_grad=True))
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"y\.add_\(1\)"):
        y.backward()


@pytest.mark.parametrize(
    ("error", "backward"),
    [
        (RuntimeError, lambda ctx, grad: (grad, grad)),
        (RuntimeError, lambda ctx, grad: grad[:1]),
        (TypeError, lambda ctx, grad: 1.0),
    ],
)
def test_what_backward_returns_is_checked(error, backward):
    output = function(inbook, lambda ctx, x: x * 2, backward)(inbook.ones(3, requires_grad=True))
    with pytest.raises(error, match=r"Custom\.backward"):
        output.sum().backward()


def test_a_write_to_a_returned_input_leaves_the_input_true_to_its_history():
    x = inbook.ones(2, requires_grad=True)
    before = x * 1
    after = function(inbook, lambda ctx, x: x, lambda ctx, grad: -grad)(before)
    after.mul_(3)
    (before + after).sum().backward()
    assert (before.tolist(), x.grad.tolist()) == ([1, 1], [-2, -2])


def test_once_differentiable_refuses_a_second_derivative():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    backward = inbook.autograd.function.once_differentiable(lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])
    x = inbook.tensor(3.0, requires_grad=True)
    (slope,) = inbook.autograd.grad(function(inbook, forward, backward)(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.backward()
