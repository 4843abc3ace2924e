import copy
import pickle

import pytest

import inbook
from inbook import nn
from inbook.nn.utils.parametrizations import spectral_norm, weight_norm
from tests.nn.oracle import compare, same_as_pytorch


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": 1}),
        ("weight_norm", {"dim": None}),
        ("weight_norm", {"name": "bias"}),
        ("spectral_norm", {}),
        ("spectral_norm", {"n_power_iterations": 3, "dim": -2}),
        ("spectral_norm", {"name": "bias", "dim": 0}),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("layer", "training"), [("Conv2d", True), ("Conv2d", False), ("ConvTranspose2d", True)]
)
def test_state_outputs_and_gradients_match_pytorch(layer, training, kind, settings):
    def program(lib, nn):
        # Wide enough that the power method is still moving, so that a missed iteration shows.
        plain, x = getattr(nn, layer)(24, 32, 2).train(training), lib.randn(1, 24, 3, 3)
        model = getattr(nn.utils.parametrizations, kind)(plain, **settings)
        first = copy.deepcopy(model.state_dict())
        (model(x) + model(x * 2)).square().mean().backward()
        gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
        lib.optim.SGD(model.parameters(), 0.1).step()
        return repr(model), first, gradients, model.weight, model.eval()(x), model.state_dict()

    compare(program)


@same_as_pytorch
def test_two_weights_of_one_layer_can_be_normalised_and_assigned(lib, nn):
    layer, P = nn.GRU(3, 4), nn.utils.parametrizations
    P.spectral_norm(P.weight_norm(layer, "weight_ih_l0"), "weight_hh_l0").eval()
    layer.weight_ih_l0 = lib.randn(12, 3)
    weights = [(key, value) for key, value in layer.state_dict().items() if "original" in key]
    return isinstance(layer, nn.GRU), weights, layer.weight_ih_l0, layer(lib.randn(2, 3))[0].requires_grad


@pytest.mark.filterwarnings("ignore::FutureWarning")
@same_as_pytorch
def test_the_older_weight_norms_state_loads(lib, nn):
    older = nn.Sequential(nn.utils.weight_norm(nn.Linear(2, 3)))
    model = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 3)))
    return repr(model.load_state_dict(older.state_dict())), model.state_dict()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_has_its_own_weights(duplicate):
    layer, x = weight_norm(spectral_norm(nn.Linear(2, 3)), "bias").eval(), inbook.ones(2)
    twin, before = duplicate(layer), layer(x).tolist()
    layer.bias = inbook.ones(3)
    assert twin(x).tolist() == before != layer(x).tolist()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: spectral_norm(nn.ReLU()), "no parameter 'weight'"),
        (lambda: spectral_norm(weight_norm(nn.Linear(1, 1))), "already"),
        (lambda: spectral_norm(nn.Linear(1, 1), n_power_iterations=0), "at least 1"),
        (lambda: weight_norm(nn.LazyLinear(1)), "once first"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
