"""Every exported name of nn, optim and distributions has a docstring, PyTorch's signature, and a test."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import inbook
from tests.nn.catalogue import CASES
from tests.ops.rows import whole_table


def source_of(*files):
    return "".join((Path(__file__).parents[1] / file).read_text() for file in files)


MODULE_TESTS = source_of(
    *(f"nn/test_{name}.py" for name in ("module", "container", "hooks", "state_dict", "parameter", "lazy"))
)
# Each namespace, and the code of the cases that compare it with PyTorch's.
CASES_OF = {
    "nn": " ".join(f"nn.{case}" for case in CASES) + MODULE_TESTS + source_of("nn/test_rnn.py"),
    "nn.functional": " ".join(map(str, whole_table()))
    + source_of("nn/test_functional.py").partition("mistakes_raise")[0],
    "nn.init": source_of("nn/test_init.py"),
    "nn.utils": source_of("nn/test_utils.py"),
    "nn.utils.parametrizations": source_of("nn/test_parametrizations.py"),
    "nn.utils.rnn": source_of("nn/test_utils.py"),
    "optim": source_of("optim/test_algorithms.py", "optim/test_lbfgs.py"),
    "optim.lr_scheduler": source_of("optim/test_lr_scheduler.py"),
    "distributions": source_of("test_distributions.py"),
}
each_namespace = pytest.mark.parametrize("path", CASES_OF)


def exported(path):
    namespace = attrgetter(path)(inbook)
    return [name for name in namespace.__all__ if not inspect.ismodule(getattr(namespace, name))]


def methods(cls):
    if not inspect.isclass(cls) or issubclass(cls, inbook.Tensor):
        return []
    return [name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name, None))]


def without_a_case(names, code):
    return [name for name in names if not re.search(rf'[."]{name}[(",)]', code)]


@each_namespace
def test_every_name_has_a_case(path):
    assert without_a_case(exported(path), CASES_OF[path]) == []


def test_every_layer_is_in_the_catalogue():
    holders = ("Module", "Parameter", "Buffer", "Uninitialized", "RNNBase")  # which can't be called
    layers = {name for name in exported("nn") if not name.startswith(holders)}
    assert layers == {case.name for case in CASES}


def test_every_method_of_a_module_has_a_case():
    assert without_a_case(methods(inbook.nn.Module), MODULE_TESTS) == []


def test_a_name_without_a_case_is_noticed():
    assert without_a_case(["Conv2d", "Conv2", "Conv4d"], CASES_OF["nn"]) == ["Conv2", "Conv4d"]


def pairs(path):
    """Each exported name and each method of an exported class, in both libraries."""
    for name in exported(path):
        ours, theirs = (attrgetter(f"{path}.{name}")(T) for T in (inbook, torch))
        yield name, ours, theirs
        for method in methods(ours):
            yield f"{name}.{method}", getattr(ours, method), getattr(theirs, method)


@each_namespace
def test_every_name_has_a_docstring(path):
    def docstring(thing):
        return thing.__doc__ if inspect.isclass(thing) else inspect.getdoc(thing)  # a class can't inherit one

    assert [name for name, ours, _ in pairs(path) if not docstring(ours)] == []


def pytorchs_signature(function):
    if inspect.isbuiltin(function):  # its docstring starts with it
        written = re.search(r"\((.*?)\)\s*->", function.__doc__, re.DOTALL)[1]
        return inspect.signature(eval(f"(lambda {written.replace('tensor,', 'input,')}: None)"))
    if inspect.isfunction(function):  # pooling chooses between two functions, by `return_indices`
        function = inspect.getclosurevars(function).nonlocals.get("if_false", function)
    return inspect.signature(function)


def arguments(signature):
    """Those that a caller can name. `out=` is not offered anywhere."""
    return [
        (each.name, getattr(each.default, "__name__", each.default))
        for each in signature.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and each.name not in ("_stacklevel", "_instance", "out")
    ]


def differs(ours, theirs):
    wanted = arguments(pytorchs_signature(theirs))
    if wanted in ([], [("self", "_empty")]):  # PyTorch hides some behind *args: the cases call those
        return False
    return arguments(inspect.signature(ours)) != wanted


@each_namespace
def test_every_signature_is_pytorchs(path):
    # PyTorch names the first one's argument `sequential`, and gives the second a default that it refuses.
    excused = {"Sequential.extend", "PackedSequence"}
    assert {name for name, ours, theirs in pairs(path) if differs(ours, theirs)} <= excused
