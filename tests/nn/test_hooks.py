import pytest

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch


def mixer(nn):
    class Mixer(nn.Module):
        def forward(self, a, scale, b, shift=0):
            return a * b * scale + shift, "label", a - b

    return Mixer()


@same_as_pytorch
def test_forward_hooks_replace_values_in_order_until_removed(lib, nn):
    layer, x = nn.Linear(2, 2), lib.randn(3, 2)
    seen = []
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_pre_hook(lambda module, args: (args[0] * 2,), prepend=True),
        layer.register_forward_hook(lambda module, args, y: y * 3),
        layer.register_forward_hook(lambda module, args, y: y - 1, prepend=True),
        layer.register_forward_hook(lambda module, args, y: seen.append((module is layer, args, y))),
    ]
    outputs = [layer(x)]
    for handle in handles:
        handle.remove()
        outputs.append(layer(x))
    with layer.register_forward_hook(lambda module, args, y: -y):
        outputs.append(layer(x))
    return outputs, seen, layer(x)


@same_as_pytorch
def test_hooks_with_kwargs(lib, nn):
    layer = mixer(nn)
    layer.register_forward_pre_hook(lambda m, args, kwargs: (args, {**kwargs, "shift": 5}), with_kwargs=True)
    layer.register_forward_hook(lambda m, args, kwargs, y: (y, kwargs), with_kwargs=True)
    return layer(lib.randn(2), 3, b=lib.randn(2))


@same_as_pytorch
def test_a_hook_may_remove_itself(lib, nn):
    layer, calls = nn.Tanh(), []
    handle = layer.register_forward_hook(lambda *_: (calls.append("once"), handle.remove())[1])
    layer.register_forward_hook(lambda *_: calls.append("always"))
    layer(layer(lib.ones(1)))
    return calls


@same_as_pytorch
def test_always_call_runs_when_forward_fails(lib, nn):
    layer, calls = nn.Linear(2, 2), []
    layer.register_forward_hook(lambda m, args, y: calls.append("plain"))
    layer.register_forward_hook(lambda m, args, y: calls.append(y), always_call=True)
    with pytest.raises(RuntimeError):
        layer(lib.ones(3))
    return calls


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("input_needs_grad", [True, False])
def test_backward_hooks_see_both_sides_of_each_call(input_needs_grad):
    def program(lib, nn):
        shared, seen = nn.Linear(2, 2), []
        model = nn.Sequential(shared, nn.Tanh(), shared)
        for layer in model.modules():
            layer.register_full_backward_hook(
                lambda module, *gradients: seen.append((repr(module), gradients))
            )
        model(lib.randn(3, 2, requires_grad=input_needs_grad)).square().sum().backward()
        return seen, shared.weight.grad

    compare(program)


@same_as_pytorch
def test_backward_hooks_meet_inputs_by_position_and_replace_gradients(lib, nn):
    layer, seen = mixer(nn), []
    layer.register_full_backward_hook(lambda m, grad_in, grad_out: seen.append((grad_in, grad_out)))
    layer.register_full_backward_hook(
        lambda m, grad_in, _: (grad_in[0] * 10, None, -grad_in[2]), prepend=True
    )
    a, b = lib.randn(2, requires_grad=True), lib.randn(2, requires_grad=True)
    product, label, _ = layer(a, 3, b)
    product.sum().backward()
    return seen, label, a.grad, b.grad


def test_a_backward_hook_works_beside_in_place_layers():
    def gradient(hooked):
        inbook.manual_seed(0)
        model, seen = nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True), nn.Linear(3, 1)), []
        for layer in model if hooked else ():
            layer.register_full_backward_hook(lambda module, *_: seen.append(module))
        model(inbook.randn(5, 3)).sum().backward()
        assert seen == (list(model)[::-1] if hooked else [])
        return model[0].weight.grad.tolist()

    assert gradient(hooked=True) == gradient(hooked=False)


def test_a_hooked_in_place_layer_still_changes_the_callers_tensor():
    layer = nn.ReLU(inplace=True)
    layer.register_full_backward_hook(lambda *_: None)
    x = inbook.tensor([-1.0, 2.0], requires_grad=True)
    hidden = x * 3
    layer(hidden)
    hidden.sum().backward()
    assert (hidden.tolist(), x.grad.tolist()) == ([0, 6], [0, 3])


@same_as_pytorch
def test_second_derivatives_pass_through_a_backward_hook(lib, nn):
    layer, x = nn.Tanh(), lib.randn(3, requires_grad=True)
    layer.register_full_backward_hook(lambda *_: None)
    (slope,) = lib.autograd.grad(layer(x).sum(), x, create_graph=True)
    return lib.autograd.grad(slope.sum(), x)


def test_bad_hooks_are_explained():
    layer, x = nn.Tanh(), inbook.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match="callable"):
        layer.register_forward_hook(None)
    with (
        layer.register_forward_pre_hook(lambda m, args, kwargs: args, with_kwargs=True),
        pytest.raises(RuntimeError, match=r"\(args, kwargs\)"),
    ):
        layer(x)
    with (
        layer.register_full_backward_hook(lambda m, grad_in, _: grad_in * 2),
        pytest.raises(RuntimeError, match="one for each positional input"),
    ):
        layer(x).sum().backward()
    layer.register_full_backward_hook(lambda *_: None)
    layer.register_forward_hook(lambda m, args, y: {"y": y})
    with pytest.warns(UserWarning, match="won't run.*dict"):
        layer(x)


def test_the_outdated_backward_hook_acts_as_the_full_one():
    layer, seen = nn.Linear(3, 2), []
    with pytest.warns(FutureWarning, match="register_full_backward_hook"):
        layer.register_backward_hook(lambda module, grad_input, grad_output: seen.extend(grad_input))
    x = inbook.ones(4, 3, requires_grad=True)
    layer(x).sum().backward()
    assert [each.tolist() for each in seen] == [x.grad.tolist()]


@same_as_pytorch
def test_backward_pre_hooks_replace_the_outputs_gradient_in_order(lib, nn):
    layer, x, seen = nn.Linear(2, 3), lib.randn(4, 2, requires_grad=True), []
    handles = [
        layer.register_full_backward_hook(lambda module, *gradients: seen.append(gradients)),
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 3,)),
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] + 1,), prepend=True),
        layer.register_full_backward_pre_hook(lambda module, grads: seen.append(grads)),
    ]
    for handle in handles:
        seen.append(lib.autograd.grad(layer(x).square().sum(), (x, layer.weight)))
        handle.remove()
    return seen


def test_a_backward_pre_hook_must_return_a_gradient_for_each_output():
    layer = nn.Linear(2, 1)
    layer.register_full_backward_pre_hook(lambda module, grads: grads * 2)
    with pytest.raises(RuntimeError, match="1 gradients, one for each output"):
        layer(inbook.ones(2)).backward()


def test_handles_have_pytorchs_class_name():
    handles = nn.ReLU().register_forward_hook(print), inbook.ones(1).requires_grad_().register_hook(print)
    assert all(isinstance(handle, inbook.utils.hooks.RemovableHandle) for handle in handles)
