import copy

import numpy as np
import pytest

import inbook
from inbook import nn
from tests.nn.oracle import nested_model, same_as_pytorch


def values(model):
    return {key: tensor.tolist() for key, tensor in model.state_dict().items()}


@same_as_pytorch
def test_keys_and_values(lib, nn):
    model = nested_model(nn)
    model.state_dict()["gain"].fill_(3)
    return model.state_dict(), model.state_dict(destination={"step": 1}, prefix="net.", keep_vars=True)


@same_as_pytorch
def test_loading_copies_into_the_same_parameters(lib, nn):
    source, model = nested_model(nn).double(), nested_model(nn)
    source(lib.randn(5, 3).double())
    gain = model.gain
    report = model.load_state_dict(source.state_dict())
    source.gain.data.zero_()
    return repr(report), model.gain is gain, gain.is_leaf, model.state_dict(keep_vars=True)


@same_as_pytorch
def test_loading_without_strict_reports_the_keys(lib, nn):
    model = nested_model(nn)
    report = model.load_state_dict(
        {"gain": lib.ones(2), "scratch": lib.ones(2), "heads.x": lib.ones(1)}, False
    )
    return repr(report), report.missing_keys, model.state_dict()


@same_as_pytorch
def test_assign_takes_the_tensors_themselves(lib, nn):
    model, state = nn.BatchNorm1d(2), nn.BatchNorm1d(2).double().state_dict()
    model.bias.requires_grad_(False)
    model.load_state_dict(state, assign=True)
    state["weight"].fill_(4)
    return isinstance(model.weight, nn.Parameter), model.state_dict(keep_vars=True)


def test_assign_keeps_tied_weights_tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    assert model[1].weight is model[0].weight


def test_weights_from_before_the_batch_counter_load():
    state = nn.BatchNorm2d(2).state_dict()
    del state["num_batches_tracked"]
    assert nn.BatchNorm2d(2).load_state_dict(state) == ([], [])


def test_a_mismatch_lists_everything_and_changes_nothing():
    model, state = nested_model(nn), nested_model(nn).state_dict()
    before = values(model)
    state["heads.out.weight"] = inbook.ones(10, 4)
    state["heads.out.bias"] = np.ones(2)
    state["module.gain"] = state.pop("gain")
    with pytest.raises(RuntimeError) as caught:
        model.load_state_dict(state)
    assert str(caught.value).split("\n\t")[1:] == [
        'Missing key(s) in state_dict: "gain" (shape [2])',
        'Unexpected key(s) in state_dict: "module.gain" (shape [2])',
        "size mismatch for heads.out.weight: the state_dict has shape [10, 4], the model shape [2, 4]",
        "heads.out.bias must be an inbook Tensor, got numpy.ndarray",
    ]
    assert values(model) == before


@pytest.mark.parametrize(
    ("bias", "settings", "words"),
    [
        ([1.0], {"strict": False}, "size mismatch for bias"),
        ([1, 2], {"assign": True}, "bias requires gradients"),
    ],
)
def test_other_refusals_change_nothing(bias, settings, words):
    layer = nn.Linear(2, 2)
    before = values(layer)
    with pytest.raises(RuntimeError, match=words):
        layer.load_state_dict({"weight": inbook.ones(2, 2), "bias": inbook.tensor(bias)}, **settings)
    assert values(layer) == before


def test_a_path_is_not_a_state_dict():
    with pytest.raises(TypeError, match="got str"):
        nn.Linear(2, 2).load_state_dict("weights.pt")
