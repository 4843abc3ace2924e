import numpy as np
import pytest
import torch

import inbook
from inbook.nn import init
from tests.nn.oracle import compare, run_seeded

CALLS = [
    ("zeros_", {}),
    ("ones_", {}),
    ("constant_", {"val": 0.3}),
    ("uniform_", {}),
    ("uniform_", {"a": -2, "b": 5}),
    ("normal_", {}),
    ("normal_", {"mean": 1, "std": 0.02}),
    ("xavier_uniform_", {}),
    ("xavier_uniform_", {"gain": 2}),
    ("xavier_normal_", {"gain": 0.5}),
    ("kaiming_uniform_", {}),
    ("kaiming_uniform_", {"a": 0.2, "mode": "fan_out"}),
    ("kaiming_normal_", {}),
    ("trunc_normal_", {}),
    ("trunc_normal_", {"std": 0.02}),
    ("trunc_normal_", {"mean": 1, "std": 2, "a": -0.5, "b": 3}),
    ("trunc_normal_", {"a": 1, "b": 1.5}),
    ("orthogonal_", {}),
    ("orthogonal_", {"gain": 2}),
    ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
]


@pytest.mark.parametrize("shape", [(3, 4), (6, 5, 3, 2)], ids=str)
@pytest.mark.parametrize(("name", "settings"), CALLS, ids=str)
def test_initialiser_matches_pytorch(name, settings, shape):
    def program(lib, nn):
        weight = nn.Parameter(lib.full(shape, 9.0))
        assert getattr(nn.init, name)(weight, **settings) is weight
        return weight, weight.is_leaf, lib.rand(2)

    compare(program)


@pytest.mark.parametrize("name", [name for name in init.__all__ if "uniform" in name or "normal" in name])
def test_a_generator_is_used_in_place_of_the_global_one(name):
    compare(
        lambda lib, nn: (
            getattr(nn.init, name)(lib.empty(3, 4), generator=lib.Generator().manual_seed(5)),
            lib.rand(2),
        )
    )


def test_seeded_layers_start_with_pytorchs_very_bits():
    def program(lib, nn):
        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv1d(4, 6, 5, groups=2), nn.Linear(37, 11))
        return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])

    np.testing.assert_array_equal(run_seeded(program, inbook), run_seeded(program, torch))


@pytest.mark.parametrize("shape", [(3, 3), (2, 4), (4, 2)])
def test_matrices(shape):
    def program(lib, nn):
        first, second, third = (nn.Parameter(lib.rand(shape)) for _ in range(3))
        return nn.init.eye_(first), nn.init.sparse_(second, 0.4, 2), nn.init.orthogonal_(third)

    compare(program)


@pytest.mark.parametrize("shape", [(4, 3, 3), (6, 2, 3, 2), (2, 4, 1, 2, 3)])
@pytest.mark.parametrize("groups", [1, 2])
def test_dirac(shape, groups):
    compare(lambda lib, nn: nn.init.dirac_(nn.Parameter(lib.rand(shape)), groups))


def test_an_outdated_name_warns_and_works():
    with pytest.warns(FutureWarning, match="xavier_uniform_"):
        assert init.xavier_uniform is init.xavier_uniform_


@pytest.mark.parametrize(
    "name", ["linear", "conv2d", "conv_transpose1d", "sigmoid", "tanh", "relu", "selu", "leaky_relu"]
)
@pytest.mark.parametrize("slope", [None, 0, 0.2])
def test_gain(name, slope):
    assert init.calculate_gain(name, slope) == torch.nn.init.calculate_gain(name, slope)


def test_a_layer_with_no_inputs_warns_and_works():
    with pytest.warns(UserWarning, match="no elements"):
        layer = inbook.nn.Linear(0, 2)
    assert layer.bias.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: init.calculate_gain("swish"), "'swish'"),
        (lambda: init.calculate_gain("leaky_relu", "steep"), "'steep'"),
        (lambda: init.eye_(inbook.ones(3)), r"\(3,\)"),
        (lambda: init.xavier_uniform_(inbook.ones(3)), r"\(3,\)"),
        (lambda: init.kaiming_normal_(inbook.ones(3, 3), mode="fan_avg"), "'fan_avg'"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize(("name", "settings"), [*CALLS, ("eye_", {})], ids=str)
def test_a_missing_bias_is_a_type_error(name, settings):
    with pytest.raises(TypeError, match=f"{name}.*NoneType"):
        getattr(init, name)(None, **settings)
