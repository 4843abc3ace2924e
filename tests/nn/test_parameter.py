import copy
import pickle

import pytest

import inbook
from inbook import nn
from tests.nn.oracle import same_as_pytorch


@same_as_pytorch
def test_repr(lib, nn):
    return [
        repr(p) for p in (nn.Parameter(), nn.Parameter(lib.ones(2, 2)), nn.Parameter(lib.arange(3), False))
    ]


@same_as_pytorch
def test_it_shares_memory_but_not_history(lib, nn):
    source = lib.ones(3, requires_grad=True) * 2
    parameter = nn.Parameter(source)
    source.data[0] = 5
    with lib.no_grad():
        made_without_grad = nn.Parameter(lib.ones(1))
    return parameter, parameter.is_leaf, made_without_grad, type(parameter + 1) is lib.Tensor


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
@pytest.mark.parametrize("requires_grad", [True, False])
def test_a_copy_is_an_independent_parameter(duplicate, requires_grad):
    original = nn.Parameter(inbook.ones(2), requires_grad)
    twin = duplicate(original)
    original.data.zero_()
    assert (type(twin), twin.requires_grad, twin.tolist()) == (nn.Parameter, requires_grad, [1, 1])


def test_bad_data_is_refused():
    with pytest.raises(TypeError, match="list"):
        nn.Parameter([1.0, 2.0])
    with pytest.raises(RuntimeError, match="floating"):
        nn.Parameter(inbook.arange(3))


@same_as_pytorch
def test_assigning_a_buffer_registers_it(lib, nn):
    model = nn.Module()
    model.kept, model.scratch = nn.Buffer(lib.ones(2)), nn.Buffer(lib.zeros(2), persistent=False)
    model.kept = model.kept + 1
    kinds = isinstance(model.scratch, nn.Buffer), isinstance(lib.ones(1), nn.Buffer)
    return kinds, dict(model.double().named_buffers()), model.state_dict()
