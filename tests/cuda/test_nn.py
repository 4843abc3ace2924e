"""Layers and optimisers on the GPU, against the CPU."""

import copy
import inspect
import pickle

import pytest

import inbook
from inbook import nn
from inbook.nn.utils import rnn
from tests.cuda.traffic import Traffic, assert_alike, compare_devices, uneven
from tests.nn import catalogue
from tests.nn.oracle import nested_model, tensors_in
from tests.ops.oracle import for_each
from tests.optim.test_algorithms import SETTINGS

pytestmark = pytest.mark.filterwarnings("ignore")


def devices_of(tensors):
    return {each.device.type for each in tensors}


def is_random(case):
    return case.name in ("Dropout1d", "Dropout2d", "Dropout3d")


def waits(case):
    """These have results whose size depends on values, or read a count."""
    return case.source.endswith(("padding_idx=4)", "include_last_offset=True)", "1e-2, None, bias=False)"))


@pytest.mark.parametrize("group", ["ACTIVATIONS", "DENSE", "WINDOWS", "NORMS", "SEQUENCES", "LOSSES"])
def test_a_moved_layer_trains_as_on_the_cpu(group):
    def check(case):
        def program(device):
            layer, drawn = case.build(inbook), case.draw(inbook)
            if "Lazy" in case.name:
                layer(*drawn)
            layer.to(device)
            inputs = [x.to(device) if inbook.is_tensor(x) else x for x in drawn]
            sources = [x for x in (*tensors_in(inputs), *layer.parameters()) if x.requires_grad]
            with Traffic() as forward:
                results = layer(*[x.clone() if inbook.is_tensor(x) else x for x in inputs])
            tracked = [y for y in tensors_in(results) if y.requires_grad]
            seeds = [uneven(y) / max(y.numel(), 1) ** 0.5 for y in tracked]
            with Traffic() as backward:
                found = tracked and inbook.autograd.grad(tracked, sources, seeds, allow_unused=True)
            if device == "cuda":
                # The key of a random mask comes from the CPU's generator.
                assert forward.on_host | backward.on_host == (
                    {"random_integers"} if is_random(case) else set()
                )
                assert (bool(forward.waits), backward.waits) == (waits(case), 0)
            if is_random(case):
                return (results - inputs[0] / (1 - layer.p)) * results, found[0] * (results == 0)
            return results, found, layer.state_dict()

        compare_devices(program)

    for_each(getattr(catalogue, group), check)


def test_layers_are_built_on_the_device_that_they_are_given():
    def takes_a_device(case):
        names = inspect.signature(getattr(nn, case.name)).parameters
        is_passed_on = case.name.startswith(("Lazy", "RNN", "LSTM", "GRU"))
        return case.source.startswith(f"{case.name}(") and ("device" in names or is_passed_on)

    def check(case):
        layer = case.given("device='cuda'").build(inbook)
        assert devices_of([*layer.parameters(), *layer.buffers()]) <= {"cuda"}
        with inbook.device("cuda"):
            layer = case.given("device='cpu'").build(inbook)
        assert devices_of([*layer.parameters(), *layer.buffers()]) <= {"cpu"}

    for_each({case.name: case for case in catalogue.CASES if takes_a_device(case)}.values(), check)


def test_moving_a_model_keeps_its_parameters_and_takes_all_along():
    model = nested_model(nn)
    parameters, x = list(model.parameters()), inbook.randn(5, 3)
    model(x).sum().backward()
    before = copy.deepcopy(model)

    def devices():
        return devices_of([*parameters, *(each.grad for each in parameters), *model.buffers()])

    assert model.cuda() is model and devices() == {"cuda"}
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))
    assert_alike([each.grad for each in parameters], [each.grad for each in before.parameters()], 0)
    assert_alike(copy.deepcopy(model)(x.cuda()), before(x))
    assert model.double() is model and devices() == {"cuda"}
    assert model.type(inbook.FloatTensor) is model and devices() == {"cpu"}
    assert model.type(inbook.cuda.FloatTensor) is model and devices() == {"cuda"}
    with inbook.device("cuda"):
        assert model.cpu().float() is model and devices() == {"cpu"}


def test_a_lazy_layer_can_move_before_it_has_a_shape():
    model = nn.Sequential(nn.LazyLinear(3), nn.LazyBatchNorm1d()).to("cuda")
    weight = model[0].weight
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert each[0].weight.is_cuda and each(inbook.ones(2, 4, device="cuda")).is_cuda
        assert devices_of(each.state_dict().values()) == {"cuda"}
    assert model[0].weight is weight


def test_data_parallel_moves_its_inputs():
    layer, x = nn.RNNCell(2, 2), inbook.ones(3, 2)
    wanted = layer(x, hx=x)
    assert_alike(nn.DataParallel(layer).cuda()(x, hx=x), wanted)


def test_loading_leaves_a_model_where_it_is():
    here, there = nested_model(nn), nested_model(nn).cuda()
    there.load_state_dict(here.state_dict())
    assert_alike(there.state_dict(), here.state_dict(), 0)
    here.load_state_dict(there.apply(lambda each: getattr(each, "reset_parameters", list)()).state_dict())
    assert_alike(there.state_dict(), here.state_dict(), 0)


def test_an_input_left_behind_names_the_layer_and_the_line():
    model = nn.ModuleDict({"head": nn.Linear(2, 2)}).cuda()
    model.forward = model["head"].__call__
    forgotten = inbook.ones(3, 2)
    with pytest.raises(RuntimeError, match=r"weight is on cuda:0 and input is on the CPU") as caught:
        model(forgotten)
    assert "head (Linear)" in str(caught.value) and "forgotten = inbook.ones(3, 2)" in str(caught.value)


@pytest.mark.parametrize("name", [name for name in nn.init.__all__ if name.endswith("_")])
def test_initialisers(name):
    weight = inbook.full((4, 3, 3) if name == "dirac_" else (4, 3), float("nan"), device="cuda")
    arguments = (0.5,) if name in ("constant_", "sparse_") else ()
    assert getattr(nn.init, name)(weight, *arguments) is weight and weight.isfinite().all()


@pytest.mark.parametrize("space", [nn.utils, nn.utils.parametrizations], ids=["hook", "parametrization"])
def test_spectral_norm(space):
    layer = space.spectral_norm(nn.Linear(3, 2, device="cuda"), n_power_iterations=15)
    layer(inbook.ones(3, device="cuda")).sum().backward()
    assert inbook.linalg.svdvals(layer.weight)[0].item() == pytest.approx(1, abs=0.05)


def test_packed_sequences_keep_their_sizes_on_the_cpu():
    def program(device):
        layer = nn.GRU(2, 3, bidirectional=True).to(device)
        sequences = [inbook.randn(length, 2) for length in (2, 4, 1)]
        packed = rnn.pack_sequence([each.to(device) for each in sequences], enforce_sorted=False)
        moved = rnn.pack_sequence(sequences, enforce_sorted=False)
        moved = moved.cuda() if device == "cuda" else moved.cpu()
        with Traffic() as traffic:
            output, last = layer(moved)
        padded, lengths = rnn.pad_packed_sequence(output)
        assert devices_of([packed.batch_sizes, output.batch_sizes, lengths]) == {"cpu"} and not traffic.waits
        assert packed.is_cuda == moved.is_cuda == (device == "cuda")
        return packed.data, *packed[2:], *moved[2:], padded, last, lengths.tolist()

    compare_devices(program)


def test_gpt2_continues_a_text():
    def program(device):
        model, cache = inbook.text.GPT2(11, 8, 4, 1, 2).to(device), {}
        tokens = inbook.tensor([[1, 5, 2, 7]], device=device)
        return model(tokens[:, :2], cache), model(tokens[:, 2:], cache), model.generate(tokens, 2, 0)

    compare_devices(program)


def stepped(optimiser, steps):
    parameters = optimiser.param_groups[0]["params"]
    for step in steps:
        for parameter in parameters:
            parameter.grad = uneven(parameter, step)
        with Traffic() as traffic:
            nn.utils.clip_grad_norm_(parameters, 1)
            optimiser.step()
    return traffic


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_an_optimiser_follows_its_parameters(name, settings):
    def build(*devices):
        parameters = [uneven(inbook.empty(size, device=at)) for size, at in zip((3, 5), devices, strict=True)]
        return getattr(inbook.optim, name)(parameters, lr=0.05, **settings), parameters

    (reference, wanted), (optimiser, parameters) = build("cpu", "cpu"), build("cpu", "cpu")
    stepped(reference, range(4))
    stepped(optimiser, [0])
    parameters[0].data = parameters[0].cuda()
    stepped(optimiser, [1])  # on both devices
    resumed, loaded = build("cuda", "cuda")
    for target, source in zip(loaded, parameters, strict=True):
        target.copy_(source)
    resumed.load_state_dict(optimiser.state_dict())
    for state in resumed.state.values():
        counts_in_python = name in ("Adamax", "NAdam", "RAdam")
        assert all(x.is_cuda != (counts_in_python and not x.ndim) for x in state.values())
    traffic = stepped(resumed, [2, 3])
    assert (traffic.waits, traffic.uploads) == (0, 0)
    assert_alike(loaded, wanted)


def test_lbfgs():
    def program(device):
        x = inbook.tensor([1.0, -2.0], device=device, requires_grad=True)
        optimiser = inbook.optim.LBFGS([x], max_iter=3, line_search_fn="strong_wolfe")

        def closure():
            optimiser.zero_grad()
            (loss := (x - 1).cosh().sum()).backward()
            return loss

        return optimiser.step(closure), x

    compare_devices(program)
