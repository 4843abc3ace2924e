import pytest
import torch

import inbook
from tests.core.twins import as_in_pytorch, assert_agree, eighths, leaf


def two_to_three(a, b):
    return (a @ b).sin(), a.exp().sum(), b * b


def two_to_one(a, b):
    return (a @ b).sin().pow(3).sum()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "function", "shapes"),
    [
        ("jacobian", two_to_three, None),
        ("hessian", two_to_one, None),
        ("vjp", two_to_three, [(2,), (), (3,)]),
        ("jvp", two_to_three, [(2, 3), (3,)]),
        ("vhp", two_to_one, [(2, 3), (3,)]),
        ("hvp", two_to_one, [(2, 3), (3,)]),
    ],
)
def test_tuples(name, function, shapes, create_graph):
    def program(T):
        inputs = leaf(T, 1, 2, 3), leaf(T, 2, 3)
        v = [tuple(eighths(T, 3, *shape) for shape in shapes)] if shapes else []
        found = getattr(T.autograd.functional, name)(function, inputs, *v, create_graph=create_graph)
        parts = [x for part in found for x in (part if isinstance(part, tuple) else [part])]
        if create_graph:
            sum(x.sum() for x in parts).backward()
        return [x.detach() if create_graph else x for x in parts], [x.grad for x in inputs]

    assert_agree(program, 1e-9)


@as_in_pytorch
def test_single_tensors_under_no_grad(T):
    F, x = T.autograd.functional, eighths(T, 1, 2, 2)
    with T.no_grad():
        return (
            F.jacobian(T.tanh, x),
            F.jacobian(lambda x: x @ x, x, vectorize=True),
            F.jacobian(T.mul, (x, x)),
            F.hessian(lambda x: (x @ x).sum(), x),
            F.hessian(T.sum, x),
            F.vjp(lambda x: x.prod(), x),
            F.jvp(T.exp, x[0, 0]),
            x.requires_grad,
        )


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, lambda F, x: F.jacobian(lambda a, b: a * 2, (x, x), strict=True)),
        (RuntimeError, lambda F, x: F.hessian(lambda a: a.sum(), x, strict=True)),
        (RuntimeError, lambda F, x: F.hessian(lambda a: a * a, x)),
        (RuntimeError, lambda F, x: F.vjp(lambda a: a * a, x)),
        (RuntimeError, lambda F, x: F.jvp(lambda a: a * a, x, x[:1])),
        (TypeError, lambda F, x: F.jacobian(lambda a: 1.0, x)),
        (TypeError, lambda F, x: F.jacobian(lambda a: a, [x])),
    ],
)
def test_bad_input(error, call):
    for T in (torch, inbook):
        with pytest.raises(error):
            call(T.autograd.functional, T.ones(2))
