from collections import OrderedDict

import pytest

import inbook
from inbook import nn
from tests.nn.oracle import compare, same_as_pytorch

EDITS = [
    "m = m[1:]",
    "m = m[::-1]",
    "m = m[-1]",
    "m[-2] = nn.Sigmoid()",
    "del m[1]",
    "del m[:2]",
    "m.append(nn.Sigmoid())",
    "m.extend([nn.Sigmoid(), nn.Linear(2, 2)])",
    "m.insert(1, nn.Linear(1, 1))",
    "m.insert(3, nn.Sigmoid())",
    "m.append(m.pop(0))",
    "m = m + m[:1]",
    "m += m[:2]",
]


def check_edit(make, edit):
    def program(lib, nn):
        names = {"nn": nn, "m": make(nn, [nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)])}
        exec(edit, names)
        edited = names["m"]
        assert all(getattr(edited, name) is child for name, child in edited._modules.items())
        return repr(edited), edited.state_dict(), [hasattr(edited, str(number)) for number in range(6)]

    compare(program)


@pytest.mark.parametrize("edit", [*EDITS, "m = m * 2", "m = 2 * m", "m *= 3", "m.insert(-1, nn.Tanh())"])
def test_editing_a_sequential(edit):
    check_edit(lambda nn, layers: nn.Sequential(*layers), edit)


@pytest.mark.parametrize("edit", EDITS)
def test_editing_a_module_list(edit):
    check_edit(lambda nn, layers: nn.ModuleList(iter(layers)), edit)


@same_as_pytorch
def test_a_sequential_with_names(lib, nn):
    model = nn.Sequential(OrderedDict(first=nn.Linear(2, 3), act=nn.Tanh(), last=nn.Linear(3, 1)))
    model.last = nn.Linear(3, 2)
    model[1] = nn.Sigmoid()
    x = lib.randn(4, 2)
    return repr(model), repr(model[1:]), model(x), model[:2](x), model.first is model[0], nn.Sequential()(x)


def test_appending_to_a_slice_loses_no_layer():
    layers = [nn.ReLU(), nn.Tanh(), nn.Sigmoid(), nn.Identity()]
    assert list(nn.Sequential(*layers[:3])[1:].append(layers[3])) == layers[1:]


def test_a_list_can_be_extended_with_itself():
    layers = nn.ModuleList([nn.ReLU(), nn.Tanh()])
    assert [type(layer) for layer in layers.extend(layers)] == [nn.ReLU, nn.Tanh] * 2


@same_as_pytorch
def test_a_module_list_prints_repeats_once(lib, nn):
    blocks = [nn.Sequential(nn.Linear(2, 2), nn.ReLU()) for _ in range(3)]
    return repr(nn.Sequential(nn.ModuleList([nn.Tanh(), *blocks, nn.Tanh(), nn.Tanh()]), nn.ModuleList()))


@same_as_pytorch
def test_module_dict(lib, nn):
    layers = nn.ModuleDict({"b": nn.Linear(1, 2), "a": nn.ReLU()})
    layers.update([("c", nn.Tanh()), ("b", nn.Linear(2, 1))])
    layers.update(nn.ModuleDict({"d": nn.Sigmoid()}))
    layers["e"] = layers.pop("a")
    del layers["c"]
    seen = (
        repr(layers),
        list(layers),
        len(layers),
        "a" in layers,
        layers.b is layers["b"],
        layers.state_dict(),
    )
    views = list(layers.keys()), repr(list(layers.values())), repr(list(layers.items()))
    layers.clear()
    return seen, views, repr(layers), hasattr(layers, "b")


@same_as_pytorch
def test_parameter_list(lib, nn):
    values = nn.ParameterList([lib.rand(2, 3), nn.Parameter(lib.rand(())), "label"])
    values.append(lib.rand(4))
    values += [lib.rand(1)]
    values[0] = lib.rand(5, 1)
    text = repr(nn.Sequential(values)).replace(str(lib.float32), "float32")
    return text, len(values), list(values), list(values[1::2]), values[-1], values.state_dict()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: nn.Sequential([nn.ReLU()]), TypeError, r"unpack it with \*"),
        (lambda: nn.Sequential(nn.Tanh(), nn.ReLU), TypeError, r"make one with ReLU\(...\)"),
        (lambda: nn.Sequential(inbook.relu), TypeError, "must be a Module"),
        (lambda: nn.Sequential(nn.ReLU())[1], IndexError, "index 1 .* length 1"),
        (lambda: nn.Sequential()[0], IndexError, "length 0"),
        (lambda: nn.Sequential(nn.ReLU())["0"], TypeError, "str"),
        (lambda: nn.Sequential() + nn.ReLU(), ValueError, "ReLU"),
        (lambda: nn.Sequential() * 0, ValueError, "at least once"),
        (lambda: nn.ModuleList(nn.ReLU()), TypeError, "list of modules"),
        (lambda: nn.ModuleList().insert(0, 3), TypeError, "int"),
        (lambda: nn.ModuleList([nn.ReLU()])(1), NotImplementedError, "ModuleList"),
        (lambda: nn.ModuleDict({"keys": nn.ReLU()}), KeyError, "'keys'"),
        (lambda: nn.ModuleDict({1: nn.ReLU()}), TypeError, "string"),
        (lambda: nn.ParameterList(inbook.ones(2, 2)), TypeError, "list of parameters"),
        (lambda: nn.ParameterList()[-1], IndexError, "-1"),
    ],
)
def test_mistakes_are_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


@same_as_pytorch
def test_parameter_dict(lib, nn):
    m = nn.ParameterDict({"right": nn.Parameter(lib.randn(2, 3)), "left": lib.randn(2)})
    m["note"] = "text"
    m.update([("z", lib.ones(1)), ("a", lib.zeros(1))])
    seen = [repr(m), len(m), "left" in m, list(m.keys()), list(m.values()), m.get("absent", 4), m.pop("z")]
    del m["note"]
    seen += [dict(m.items()), m.state_dict()]
    m.clear()
    return seen, list(m.parameters())
