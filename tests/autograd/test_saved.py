import pytest

import inbook
from tests.core.twins import as_in_pytorch, leaf


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[1:], inbook.detach])
def test_a_stale_value_names_the_line_that_saved_it_and_the_line_that_wrote(alias):
    result = inbook.ones(3, requires_grad=True).exp()
    alias(result).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation") as caught:
        result.sum().backward()
    saved, written = str(caught.value).splitlines()[1:]
    assert saved.endswith("result = inbook.ones(3, requires_grad=True).exp()")
    assert written.endswith("alias(result).add_(1)")


def test_an_optimiser_step_is_such_a_write():
    x, weight = inbook.ones(2, requires_grad=True), inbook.ones(2, requires_grad=True)
    loss = (x * weight).sum()
    loss.backward(retain_graph=True)
    inbook.optim.SGD([weight], lr=0.1).step()
    with pytest.raises(RuntimeError, match=r"written by .*lr=0\.1\)\.step\(\)"):
        loss.backward()


@as_in_pytorch
def test_writes_that_backward_does_not_mind(T):
    x = leaf(T, 1, 3)
    unsaved, saved = x + 1, x.exp()
    loss = (unsaved * 2 + saved).sum()
    unsaved.zero_()
    saved.data.mul_(2)
    loss.backward()
    return x.grad


def test_a_second_backward_needs_retain_graph():
    x = inbook.ones(1, requires_grad=True)
    loss = x * x
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match=r"(?s)a second time.*loss = x \* x"):
        loss.backward()
    assert x.grad.item() == 4


@pytest.mark.parametrize("size", [1, 100_000])
def test_data_of_another_shape_between_forward_and_backward(size):
    x = inbook.ones(4, requires_grad=True)
    loss = (x * x).sum()
    x.data = inbook.ones(size)
    with pytest.raises(RuntimeError, match="shape"):
        loss.backward()
    x.sum().backward()
    assert x.grad.shape == (size,)
