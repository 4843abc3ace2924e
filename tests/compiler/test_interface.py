import pytest
import torch

import inbook
from tests.core.twins import assert_same, leaf


def trained(T, prepare):
    T.manual_seed(0)
    model = T.nn.Sequential(T.nn.Linear(3, 4), T.nn.Tanh(), T.nn.Linear(4, 1)).double()
    compiled, x = prepare(model), leaf(T, 0, 5, 3)
    compiled(x).square().mean().backward()
    T.optim.SGD(compiled.parameters(), lr=0.5).step()
    return x.grad, model(x), compiled.eval()(x[:2])


@pytest.mark.parametrize(
    "prepare",
    [
        inbook.compile,
        inbook.compile(mode="reduce-overhead"),
        lambda model: inbook.compile(model, fullgraph=True, dynamic=False, backend="eager"),
    ],
)
def test_a_compiled_model_trains_its_original_as_pytorch_does(prepare):
    assert_same(trained(inbook, prepare), trained(torch, lambda model: model), tolerance=1e-6)


def test_it_decorates_a_function():
    @inbook.compile
    def halved_if_large(x):
        return x / 2 if x.sum() > 4 else x

    with pytest.warns(UserWarning, match="runs eagerly"):
        assert [halved_if_large(inbook.full((2,), value)).tolist() for value in (1.0, 6.0)] == [
            [1, 1],
            [3, 3],
        ]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "mode must be one of", lambda: inbook.compile(abs, mode="fast")),
        (ValueError, "backend must be one of", lambda: inbook.compile(backend="tvm")),
        (TypeError, "options", lambda: inbook.compile(abs, options={"epilogue_fusion": True})),
        (TypeError, "a module or a function, got Tensor", lambda: inbook.compile(inbook.ones(1))),
    ],
)
def test_bad_arguments(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_torchscript_s_names_leave_code_eager():
    layer = inbook.nn.ReLU()
    assert inbook.jit.script(layer) is layer and inbook.jit.script(inbook.sin) is inbook.sin
    assert not (isinstance(layer, inbook.jit.ScriptModule) or inbook.jit.is_scripting())
    with pytest.raises(AttributeError, match="commonly used part"):
        inbook.jit.trace(layer, inbook.ones(1))
