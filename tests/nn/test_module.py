import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import pytest

import inbook
from inbook import nn
from inbook.core.state import current
from tests.core.twins import assert_agree
from tests.nn.oracle import compare, nested_model, outcome, same_as_pytorch


def layout(module):
    """Where each member is listed, having checked that its attribute agrees."""
    registries = module._parameters, module._buffers, module._modules
    assert all(getattr(module, name) is value for members in registries for name, value in members.items())
    return [list(members) for members in registries], [name for name in "wbcxy" if hasattr(module, name)]


@pytest.mark.parametrize(
    "settings", [{}, {"prefix": "net"}, {"recurse": False}, {"remove_duplicate": False}], ids=str
)
def test_named_parameters_and_buffers(settings):
    def program(lib, nn):
        model = nested_model(nn)
        return list(model.named_parameters(**settings)), list(model.named_buffers(**settings))

    compare(program)


@same_as_pytorch
def test_walking_the_tree(lib, nn):
    model, visited = nested_model(nn), []
    model.twin = model.encoder
    assert model.apply(visited.append) is model
    walks = [
        model.named_modules(),
        model.named_modules({model.heads}, "net", False),
        model.named_children(),
        model.modules(),
        model.children(),
        visited,
        map(model.get_submodule, ["", "encoder.1", "heads.out"]),
    ]
    return [repr(list(walk)) for walk in walks], list(model.parameters(False)), list(model.buffers())


@same_as_pytorch
def test_training_a_nested_model(lib, nn):
    model = nested_model(nn)
    for size in (6, 9, 7):
        model.zero_grad()
        nn.MSELoss()(model(lib.randn(size, 3)), lib.randn(size, 2)).backward()
        with lib.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
    return model.state_dict(), model.eval()(lib.randn(1, 3))


@same_as_pytorch
def test_modes_freezing_and_zero_grad(lib, nn):
    model = nested_model(nn)
    model.eval().encoder.train()
    model.heads.requires_grad_(False)
    model(lib.randn(4, 3)).sum().backward()
    model.zero_grad(set_to_none=False)
    zeroed = [p.grad for p in model.parameters()]
    model.zero_grad()
    return [m.training for m in model.modules()], zeroed, [p.grad for p in model.parameters()]


@pytest.mark.parametrize("settings", ["", "one", "one\ntwo"])
@pytest.mark.parametrize("has_child", [False, True])
def test_repr_of_a_custom_module(settings, has_child):
    def program(lib, nn):
        custom = type("Custom", (nn.Module,), {"extra_repr": lambda self: settings})()
        if has_child:
            custom.child = nested_model(nn)
        return repr(nn.Sequential(custom))

    compare(program)


@pytest.mark.parametrize(
    "edit",
    [
        "m.w = nn.Parameter(t)",
        "m.w = None",
        "m.b = t",
        "m.b = None",
        "m.c = None",
        "m.b = nn.Parameter(t)",
        "m.c = nn.Parameter(t)",
        "m.x = nn.Parameter(t)",
        "m.x = nn.Tanh()",
        "m.b = nn.Tanh()",
        "m.x = t",
        "del m.w, m.b, m.c, m.x",
        "del m.w; m.w = t",
        "m.register_parameter('y', None); m.y = nn.Parameter(t)",
        "m._parameters['w'] = t",
        "m._buffers['b'] = t",
        "m._modules['y'] = nn.Tanh()",
        "m._modules.update(y=nn.Tanh())",
        "m._modules.setdefault('y', nn.Tanh())",
        "m._modules |= {'y': nn.Tanh()}",
        "m._modules.pop('c')",
        "m._modules.pop('y', None)",
        "m._parameters.popitem()",
        "m._parameters.clear()",
        "del m._buffers['b']",
        "m._modules = OrderedDict(y=m.c)",
        "m._modules = m._modules",
        "nn.Module.__init__(m)",
    ],
)
def test_attributes_and_registries_stay_in_step(edit):
    def program(lib, nn):
        m = nn.Module()
        m.w, m.last = nn.Parameter(lib.ones(1)), nn.Parameter(lib.ones(1))
        m.register_buffer("b", lib.ones(1))
        m.c, m.x = nn.ReLU(), 3
        exec(edit, {"m": m, "nn": nn, "t": lib.zeros(2), "OrderedDict": OrderedDict})
        return layout(m), m.state_dict()

    compare(program)


@same_as_pytorch
def test_a_child_never_hides_a_method(lib, nn):
    model = nn.Module()
    model._modules["eval"] = nn.Tanh()
    return model.eval().training, list(model._modules)


def test_a_module_may_be_its_own_key():
    model, block = nn.Sequential(), nn.Linear(2, 2)
    model._modules[block] = block
    assert (model(inbook.ones(2)).shape, len(list(model.parameters()))) == ((2,), 2)


def test_members_are_plain_attributes():
    model = nested_model(nn)
    assert not hasattr(nn.Module, "__getattr__")
    assert {"gain", "offset", "encoder"} <= vars(model).keys() & set(dir(model))
    assert "0" not in dir(model.encoder)


CASTS = [".double()", ".half()", ".bfloat16().float()", ".to('cpu', lib.float64)", ".to(dtype=lib.float16)"]


@pytest.mark.parametrize("cast", [*CASTS, ".to(lib.ones(1).double())", ".to(lib.device('cpu'))", ".cpu()"])
def test_casting_keeps_parameters_gradients_and_integers(cast):
    def program(lib, nn):
        model = nested_model(nn)
        model(lib.randn(4, 3)).sum().backward()
        parameters = list(model.parameters())
        for tensor in (*model.state_dict().values(), *(p.grad for p in parameters)):
            tensor.fill_(3)  # exact in every dtype
        assert eval(f"model{cast}", {"model": model, "lib": lib}) is model
        assert list(map(id, model.parameters())) == list(map(id, parameters))
        return model.state_dict(keep_vars=True), [p.grad for p in parameters], layout(model.encoder[1])

    compare(program)


def test_a_cast_model_trains_and_keeps_tied_buffers():
    model = nested_model(nn)
    model.encoder.register_buffer("offset", model.offset)
    model(inbook.randn(4, 3)).sum().backward()
    model.double()(inbook.randn(4, 3).double()).sum().backward()
    assert model.gain.grad.dtype == model.offset.dtype == inbook.float64
    assert model.encoder.offset is model.offset


def test_refused_conversions_change_nothing():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="floating-point"):
        layer.to(inbook.int64)
    with pytest.raises(Exception) as from_tensor:
        inbook.ones(1).to("cuda:99")
    with pytest.raises(from_tensor.type, match=r"(?i)cuda"):
        layer.cuda(99)
    assert (layer.weight.dtype, layer.weight.device) == (inbook.float32, inbook.device("cpu"))


class OwnSetState(nn.Sequential):
    def __setstate__(self, state):
        self.__dict__.update(state)


@pytest.mark.parametrize("container", [nn.Sequential, OwnSetState])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_keeps_ties_and_shares_nothing(container, duplicate):
    model = container(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3)).eval()
    model[2].weight = model[0].weight
    model[1].parents = [model]
    x = inbook.randn(2, 3)
    expected = model(x).tolist()
    twin = duplicate(model)
    for tensor in model.state_dict().values():
        tensor.zero_()
    assert twin[2].weight is twin[0].weight is twin[0]._parameters["weight"]
    assert twin[1].parents[0] is twin
    assert twin(x).tolist() == expected
    twin.y = nn.Tanh()
    assert layout(twin) == ([[], [], ["0", "1", "2", "y"]], ["y"])
    assert layout(model) == ([[], [], ["0", "1", "2"]], [])


def test_a_shallow_copy_shares_weights_but_has_its_own_attributes():
    layer = nn.Linear(2, 2)
    twin = copy.copy(layer)
    twin.bias = None
    assert twin.weight is layer.weight
    assert twin.bias is None
    assert layer.bias is layer._parameters["bias"] is not None


@pytest.mark.parametrize("copied", [False, True])
def test_a_dropped_model_is_freed_without_the_collector(copied):
    gc.disable()
    try:
        model = nested_model(nn)
        if copied:
            model = copy.deepcopy(model)
        model.encoder.register_forward_hook(lambda module, args, y: setattr(module, "kept", y))
        model(inbook.randn(4, 3)).sum().backward()
        watched = [weakref.ref(member) for member in (*model.modules(), *model.parameters())]
        del model
        assert [reference() for reference in watched] == [None] * len(watched)
    finally:
        gc.enable()


def test_the_scope_is_restored_after_an_interrupt():
    class Interrupted(nn.Module):
        def forward(self, x):
            module, cls, (parent, _, outermost) = current.state.scope
            assert (module(), cls, parent(), outermost) == (self, Interrupted, model, None)
            raise KeyboardInterrupt

    model = nn.Sequential(Interrupted())
    with pytest.raises(KeyboardInterrupt):
        model(1)
    assert current.state.scope is None


class Forgetful(nn.Module):
    def __init__(self, member=None):
        self.member = member

    def forward(self, x):
        return x


@pytest.mark.parametrize(
    "use",
    [
        lambda: Forgetful(nn.ReLU()),
        lambda: Forgetful(nn.Parameter()),
        lambda: Forgetful().register_buffer("b", None),
        lambda: list(Forgetful().parameters()),
        lambda: Forgetful()(1),
    ],
)
def test_a_forgotten_super_init_is_explained(use):
    with pytest.raises(AttributeError, match=r"Forgetful.__init__\(\) must call super\(\).__init__\(\)"):
        use()


def test_a_missing_forward_names_the_layer():
    model = nn.Sequential(OrderedDict(head=type("Misspelt", (nn.Module,), {"foward": lambda self, x: x})()))
    with pytest.raises(NotImplementedError, match=r'(?s)Misspelt has no "forward".*head'):
        model(inbook.ones(1))


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        ("m.gain = m.gain * 2", TypeError, r"'gain' of Model.*nn.Parameter\(...\)"),
        ("m.encoder = t", TypeError, "'encoder'.*Module or None, got Tensor"),
        ("m.encoder = nn.ReLU", TypeError, "the class ReLU"),
        ("m.gain = nn.ReLU()", TypeError, "Parameter or None, got ReLU"),
        ("m.offset = [1.0]", TypeError, "Tensor or None, got list"),
        ("m.train = nn.Parameter(t)", KeyError, "already has an attribute 'train'"),
        ("m.register_buffer('gain', t)", KeyError, "already has an attribute 'gain'"),
        ("m.register_buffer('a.b', t)", KeyError, "dot"),
        ("m.register_parameter('w', t)", TypeError, "got Tensor"),
        ("m.add_module('', nn.ReLU())", KeyError, "empty"),
        ("m.get_submodule('encoder.9')", AttributeError, "Sequential has no child '9'"),
        ("m.get_submodule('gain')", AttributeError, "no module at 'gain'"),
        ("m.train([t])", ValueError, "True or False"),
        ("m.decoder", AttributeError, "'Model' object has no attribute 'decoder'"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(mistake, error, words):
    model = nested_model(nn)
    before = layout(model)
    with pytest.raises(error, match=words):
        exec(mistake, {"m": model, "nn": nn, "t": inbook.ones(2)})
    assert layout(model) == before


@same_as_pytorch
def test_members_are_found_and_replaced_by_path(lib, nn):
    model = nested_model(nn)
    model.set_submodule("encoder.2", nn.ReLU(), strict=True)
    model.set_submodule("heads.extra", nn.Linear(2, 2))
    model.register_module("last", nn.Tanh())
    missing = [
        outcome(lambda: model.set_submodule("", nn.ReLU())),
        *(hasattr(model.heads, name) for name in ("extra", "other")),
    ]
    for mistake in (
        model.get_parameter,
        model.get_buffer,
        lambda path: model.set_submodule(path, model, True),
    ):
        with pytest.raises(AttributeError, match="other"):
            mistake("heads.other")
    found = model.get_parameter("encoder.0.bias"), model.get_buffer("encoder.1.running_var")
    return repr(model), found, missing


@same_as_pytorch
def test_type_casts_by_dtype_or_tensor_type(lib, nn):
    return [nn.Linear(2, 3).type(kind).state_dict() for kind in (lib.float64, lib.DoubleTensor)]


def test_type_leaves_a_counter_an_integer():
    assert nn.BatchNorm1d(2).type(inbook.float64).num_batches_tracked.dtype is inbook.int64


def test_compiling_checks_its_settings_and_changes_nothing():
    layer, x = nn.Linear(2, 3), inbook.ones(2)
    before = layer(x).tolist()
    layer.compile(mode="reduce-overhead")
    assert layer(x).tolist() == before
    with pytest.raises(ValueError, match="'fastest'"):
        layer.compile(mode="fastest")


def test_a_method_that_only_pytorch_has_says_so():
    layer = nn.Linear(2, 3)
    with pytest.raises(AttributeError, match=r"is not in it.*nearest.*register_"):
        layer.register_load_state_dict_pre_hook(print)
    assert all(hasattr(layer, name) for name in dir(layer))
    layer.share_memory = nn.Parameter(inbook.ones(1))
    assert layer.share_memory is layer.get_parameter("share_memory")


@same_as_pytorch
def test_to_empty_gives_new_memory_to_the_same_parameters(lib, nn):
    def renewed(recurse):
        model = nested_model(nn)
        gain, before = model.gain, model.state_dict()
        after = model.to_empty(device="cpu", recurse=recurse).state_dict()
        moved = {key: (new.data_ptr() != before[key].data_ptr(), [*new.shape]) for key, new in after.items()}
        return moved, model.gain is gain, gain.requires_grad

    return renewed(True), renewed(False)


@pytest.mark.parametrize("cast", ["double()", "half()", "to(T.float64)", "type(T.float64)", "cpu()"])
def test_casts_go_through_a_subclass_s_own_apply(cast):
    def program(T):
        class Table(T.nn.Linear):
            def _apply(self, fn):
                self.table = fn(self.table) + 1
                return super()._apply(fn)

        layer = Table(2, 2)
        layer.table = T.ones(2)
        outer = T.nn.Sequential(T.nn.Sequential(layer))
        for model in (layer, outer):
            assert eval(f"model.{cast}", {"model": model, "T": T}) is model
        outer._apply(lambda tensor: tensor * 0)
        return layer.table, layer.weight

    assert_agree(program)
