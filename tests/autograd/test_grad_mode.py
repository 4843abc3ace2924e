from concurrent.futures import ThreadPoolExecutor

import pytest

import inbook
from tests.core.twins import as_in_pytorch


@as_in_pytorch
def test_modes_nest_and_unwind(T):
    x, seen = T.ones(1, requires_grad=True), []
    with T.no_grad():
        seen.append(x * 2)
        with T.enable_grad():
            seen.append(x * 2)
            with pytest.raises(KeyError), T.set_grad_enabled(False):
                raise KeyError
            seen.append(x * 2)
        T.set_grad_enabled(True)
        seen.append(x * 2)
    return seen, x * 2


@as_in_pytorch
def test_decorators_switch_only_during_the_call(T):
    def mode():
        return T.is_grad_enabled()

    decorated = [each(mode) for each in (T.no_grad, T.no_grad(), T.set_grad_enabled(False))]
    return mode(), [(each(), each.__name__) for each in decorated], mode()


@as_in_pytorch
def test_a_generators_caller_keeps_its_own_mode(T):
    seen = []

    @T.no_grad()
    def steps():
        try:
            seen.append((yield T.is_grad_enabled()))
            yield
        except KeyError:
            yield T.is_grad_enabled()
        finally:
            seen.append(T.is_grad_enabled())

    running = steps()
    seen += [next(running), T.is_grad_enabled(), running.send("sent"), running.throw(KeyError())]
    running.close()
    return seen, T.is_grad_enabled()


def test_each_thread_has_its_own_mode():
    def gradient(scale):
        x = inbook.ones(1, requires_grad=True)
        for _ in range(100):
            (x * scale).backward()
        return x.grad.item()

    with inbook.no_grad(), ThreadPoolExecutor(3) as pool:
        assert list(pool.map(gradient, [1, 2, 3])) == [100, 200, 300]
        assert not inbook.is_grad_enabled()


@as_in_pytorch
def test_inference_mode(T):
    x = T.ones(1, requires_grad=True)
    with T.inference_mode():
        inside = x * 2
        with T.inference_mode(False):
            switched_back = x * 2
    decorated = [each(lambda: x * 2)() for each in (T.inference_mode, T.inference_mode())]
    return inside, switched_back, decorated, x * 2


@as_in_pytorch
def test_variable_makes_a_leaf_of_the_same_memory(T):
    data = T.ones(2)
    tracked = T.autograd.Variable(data, requires_grad=True)
    data += 1
    return data, tracked, tracked.is_leaf, T.autograd.Variable(tracked * 2)
