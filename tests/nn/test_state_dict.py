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


def test_assign_keeps_a_shared_layer_tied_to_another():
    shared, other = nn.Linear(2, 2), nn.Linear(2, 2)
    other.weight = shared.weight
    model = nn.Sequential(shared, other, shared)
    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    assert other.weight is shared.weight


def with_notes(nn, notes):
    class Noted(nn.Linear):
        def get_extra_state(self):
            return self.notes

        def set_extra_state(self, state):
            self.notes = [*self.notes, *state]  # shows a second call

    model = nn.Sequential(Noted(2, 2), nn.Linear(2, 2))
    model[0].notes = notes
    return model


@same_as_pytorch
def test_extra_state_is_saved_and_loaded(lib, nn):
    state, model = with_notes(nn, ["saved"]).state_dict(), with_notes(nn, ["own"])
    plain = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    pairs = (model, state), (plain, state), (model, plain.state_dict())
    reports = [repr(target.load_state_dict(source, strict=False)) for target, source in pairs]
    with pytest.raises(RuntimeError, match="get_extra_state"):
        plain.get_extra_state()
    with pytest.raises(RuntimeError, match="set_extra_state"):
        plain.set_extra_state(1)
    return state, reports, model[0].notes


def test_extra_state_survives_a_file_and_is_not_set_by_a_refused_load(tmp_path):
    inbook.save(with_notes(nn, [{"epoch": 3}]).state_dict(), tmp_path / "model.pt")
    model, state = with_notes(nn, []), inbook.load(tmp_path / "model.pt")
    with pytest.raises(RuntimeError, match="unchanged"):
        model.load_state_dict({**state, "1.bias": inbook.ones(3)})
    model.load_state_dict(state)
    assert model[0].notes == [{"epoch": 3}]


@same_as_pytorch
def test_a_subclass_can_extend_saving_and_loading(lib, nn):
    class Renaming(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain, self.new, self.calls = nn.Parameter(lib.randn(2)), nn.Linear(2, 2, bias=False), []

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "format"] = lib.tensor(2)

        def _load_from_state_dict(self, state, prefix, metadata, strict, missing, unexpected, errors):
            if state.pop(prefix + "format") > 2:
                errors.append("too new a format")
            state[prefix + "new.weight"] = state.pop(prefix + "old.weight")
            super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)
            self.calls.append((prefix, self.gain.detach().clone()))

    state, model = nn.Sequential(Renaming()).state_dict(), nn.Sequential(Renaming())
    state["0.old.weight"] = state.pop("0.new.weight")
    report = model.load_state_dict(state)
    with pytest.raises(RuntimeError, match="too new a format"):
        model.load_state_dict({**state, "0.format": lib.tensor(3)})
    return repr(report), state, model.state_dict(), model[0].calls
