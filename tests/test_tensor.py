import copy
import operator
import pickle

import numpy as np
import pytest
import torch

import inbook
from tests.core.twins import DTYPES, as_in_pytorch, assert_agree, assert_same, leaf

COPIERS = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_copy_has_the_values_and_its_own_memory(copier, dtype):
    def program(T):
        whole = T.arange(12).to(getattr(T, dtype)).view(3, 4)
        twins = [copier(each) for each in (whole.T, whole[1, 1], whole[:0], whole[::2, 1:])]
        whole.zero_()
        return twins

    assert_agree(program)


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_keeps_class_attributes_and_ties(copier):
    weight = inbook.nn.Parameter(inbook.ones(2))
    weight.note = ["mine"]
    first, second, *others = copier([weight, weight, weight.shape, weight.dtype, weight.device])
    assert first is second
    assert (type(first), first.note) == (inbook.nn.Parameter, ["mine"])
    assert others == [weight.shape, weight.dtype, weight.device]
    first.sum().backward()
    assert (first.grad.tolist(), weight.grad) == ([1, 1], None)


@as_in_pytorch
def test_deepcopy_takes_the_gradient_and_copy_shares_memory(T):
    x = leaf(T, 1, 3)
    x.sum().backward()
    deep, shallow = copy.deepcopy(x), copy.copy(x)
    x.grad.zero_()
    x.data.add_(1)
    return deep, deep.grad, shallow


@as_in_pytorch
def test_pythons_protocols(T):
    x = T.tensor([[1.5, 2], [3, 4]])
    numbers = float(x[0, 0]), int(x[0, :1]), bool(x[1, 1]), "abc"[T.tensor(1)], f"{x[0, 0]:.2f}"
    return numbers, len(x), list(x), 3 in x, x == "text", {x: 1}[x], 2 - x, 2**x, np.float32(2) * x


@pytest.mark.parametrize("T", [inbook, torch])
@pytest.mark.parametrize(
    ("error", "call"),
    [
        (RuntimeError, bool),
        (ValueError, float),
        (ValueError, int),
        (TypeError, operator.index),
        (RuntimeError, lambda x: x.item()),
        (TypeError, lambda x: len(x[0])),
        (TypeError, lambda x: list(x[0])),
        (TypeError, lambda x: x + "a"),
        (TypeError, lambda x: operator.setitem(x, [0], None)),
        (RuntimeError, lambda x: x.byte().fill_(np.int64(300))),
        (IndexError, lambda x: x.size(1)),
        (RuntimeError, lambda x: copy.deepcopy(x.requires_grad_() * 2)),
    ],
)
def test_exception_classes(T, error, call):
    with pytest.raises(error):
        call(T.ones(2))


@as_in_pytorch
def test_new_data_replaces_the_values_and_keeps_the_leaf(T):
    x, other = leaf(T, 1, 3), T.ones(2, 2)
    x.data = other
    other += 1
    (x * x).sum().backward()
    return x, x.grad, x.is_leaf


@as_in_pytorch
def test_to_copies_only_when_it_must(T):
    x = T.ones(2)
    same = [x.to("cpu"), x.to(x), x.to("cpu", T.float32, True), x.to(T.float32, False, True), x.to(copy=True)]
    return [each is x for each in same], x.to("cpu", T.int8, True), x.to(T.ones(1).double())


def test_the_highest_rank_works():
    x = inbook.ones([1] * 63 + [2], requires_grad=True)
    (x * x).sum().backward()
    assert_same(x.grad.flatten(), torch.full((2,), 2.0))
    with pytest.raises(RuntimeError, match="64 dimensions"):
        x[None]
