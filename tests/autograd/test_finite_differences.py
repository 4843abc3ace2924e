import itertools

import pytest

import inbook
from inbook.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from tests.core.twins import leaf


def cube(slope):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return slope(grad, *ctx.saved_tensors)

    return Cube.apply


def test_right_gradients_pass_and_leave_everything_as_it_was():
    x, state = leaf(inbook, 1, 2, 3), inbook.get_rng_state()
    before = x.tolist()
    with inbook.no_grad():
        assert gradcheck(cube(lambda grad, x: 3 * x * x * grad), x)
        assert gradgradcheck(cube(lambda grad, x: 3 * x * x * grad), (x,))
    assert (x.tolist(), x.grad) == (before, None)
    assert inbook.get_rng_state().equal(state)


def test_several_inputs_and_outputs_of_every_kind():
    def function(a, scale, b, fixed, unused):
        return (a @ b).sin() * scale, a.argmax(), fixed * 2, (b * fixed).sum()

    a, b, unused = leaf(inbook, 1, 3, 2).T, leaf(inbook, 2, 3), leaf(inbook, 3)
    assert gradcheck(function, (a, 2.0, b, inbook.ones(3).double(), unused))
    assert gradgradcheck(function, (a, 2.0, b, inbook.ones(3).double(), unused))


def test_a_layer_reaches_its_weight_by_another_road():
    layer, x = inbook.nn.Linear(2, 2).double(), leaf(inbook, 1, 3, 2)
    assert gradcheck(lambda weight: layer(x).tanh(), layer.weight)


@pytest.mark.parametrize(
    "slope",
    [
        lambda grad, x: 3.01 * x * x * grad,
        lambda grad, x: 3 * x * x,
        lambda grad, x: (3 * x * x * grad).T,
        lambda grad, x: 3 * x * x * grad * inbook.tensor([[1, 1], [1, 0]]),
        lambda grad, x: grad * inbook.nan,
        lambda grad, x: None,
    ],
    ids=["slightly large", "ignores grad", "transposed", "last element", "NaN", "None"],
)
def test_a_wrong_gradient_fails(slope):
    x = inbook.tensor([[1.0, 2.0], [-0.5, 1.5]], dtype=inbook.float64, requires_grad=True)
    with pytest.raises(GradcheckError, match="Jacobian mismatch for output 1 with respect to input 1"):
        gradcheck(lambda a, b: (a * b, cube(slope)(b)), (leaf(inbook, 1, 2), x))
    assert gradcheck(cube(slope), x, raise_exception=False) is False


def test_a_cut_history_fails():
    assert not gradcheck(lambda x: x.detach() * 2, leaf(inbook, 1, 2), raise_exception=False)
    assert not gradcheck(lambda x: x.detach() * x, leaf(inbook, 1, 2), raise_exception=False)


def test_a_backward_that_varies_fails():
    noise, x = itertools.count(), leaf(inbook, 1, 2)
    function = cube(lambda grad, x: 3 * x * x * grad + 1e-9 * next(noise))
    with pytest.raises(GradcheckError, match="different gradients"):
        gradcheck(function, x)
    assert gradcheck(function, x, nondet_tol=1e-7)


@pytest.mark.parametrize(
    "slope", [lambda grad, x: 3 * x * x.detach() * grad, lambda grad, x: (3 * x * x * grad).detach()]
)
def test_a_wrong_second_derivative_fails(slope):
    x = leaf(inbook, 1, 3)
    assert gradcheck(cube(slope), x)
    with pytest.raises(GradcheckError):
        gradgradcheck(cube(slope), x)
    assert not gradgradcheck(cube(slope), x, inbook.ones_like(x), raise_exception=False)


def test_unsuitable_inputs():
    with pytest.raises(ValueError, match="requires_grad=True"):
        gradcheck(inbook.sin, inbook.ones(2))
    with pytest.warns(UserWarning, match="not float64"):
        gradcheck(inbook.sin, inbook.ones(2, requires_grad=True), raise_exception=False)
    with pytest.raises(RuntimeError, match="expanded"):
        gradcheck(inbook.sin, leaf(inbook, 1, 1).expand(3))
    with pytest.raises(ValueError, match="no floating-point tensor"):
        gradcheck(lambda x: x.sum().item(), leaf(inbook, 1, 2))
