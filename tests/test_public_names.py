"""Every function of the package and every method of a tensor is documented, and compared with PyTorch's."""

import inspect
import re
from pathlib import Path

import pytest
import torch

import inbook
from tests.core.calls import CALLS, operands
from tests.core.twins import assert_same, eighths
from tests.ops.rows import whole_table

FUNCTIONS = {name: getattr(inbook, name) for name in inbook.__all__}
METHODS = {name: getattr(inbook.Tensor, name) for name in dir(inbook.Tensor) if not name.startswith("_")}

# What one expression can't test, and the file that does.
TESTED_IN = {
    "widgets/test_error_view.py": "show_error",
    "compiler/test_interface.py": "compile",
    "onnx/test_loading.py": "onnx",
    "serialization/test_round_trips.py": "save load",
    "backend/test_threads.py": "set_num_threads get_num_threads",
    "test_alias.py": "alias_torch",
    "diagnose/test_run.py": "watch load_run diagnose",
    "profiling/test_profile.py": "profile",
    "cuda/test_namespace.py": "OutOfMemoryError",
    "test_printing.py": "set_printoptions",
    "amp/test_autocast.py": "is_autocast_enabled set_autocast_enabled get_autocast_dtype set_autocast_dtype "
    "is_autocast_cache_enabled set_autocast_cache_enabled clear_autocast_cache is_autocast_cpu_enabled "
    "get_autocast_cpu_dtype get_autocast_gpu_dtype",
    "test_without_a_gpu.py": "autocast GradScaler cuda pin_memory set_default_device "
    "set_float32_matmul_precision use_deterministic_algorithms",
    "widgets/test_flow.py": "show_gradients",
    "widgets/test_graph_view.py": "show_graph",
    "widgets/test_summary.py": "summary",
    "widgets/test_tensor_view.py": "show",
}


def flattened(results):
    if isinstance(results, tuple | list):
        return [each for part in results for each in flattened(part)]
    return [results]


def outcome(t, call):
    """What a call gives, then the gradients of its operands. All but tensors are compared as text."""
    leaves, names = operands(t)
    t.manual_seed(0)
    results = flattened(eval(call, names))
    tracked = [each for each in results if t.is_tensor(each) and each.requires_grad]
    if tracked:
        sum((each * eighths(t, seed, *each.shape)).sum() for seed, each in enumerate(tracked)).backward()
    gradients = [t.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves.values()]
    return [each if t.is_tensor(each) else repr(each) for each in (*results, *gradients)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_what_pytorch_gives(call):
    assert_same(outcome(inbook, call), outcome(torch, call), tolerance=1e-5)


def test_every_public_name_has_a_docstring():
    spaces = [FUNCTIONS, METHODS]
    for package in (
        "amp",
        "autograd",
        "cuda",
        "distributed",
        "linalg",
        "onnx",
        "random",
        "special",
        "testing",
    ):
        spaces.append({name: getattr(FUNCTIONS[package], name) for name in FUNCTIONS[package].__all__})
    described = [(name, value) for space in spaces for name, value in space.items()]
    assert [name for name, value in described if value is not None and not value.__doc__] == []


def test_every_public_name_has_a_test():
    text = " ".join([*CALLS, *(row.expression for row in whole_table())])
    called_functions = set(re.findall(r"\bt\.(\w+)", text))
    called_methods = set(re.findall(r"(?<!\bt)(?<!\bF)(?<!linalg)\.(\w+)", text))
    for file, names in TESTED_IN.items():
        source = (Path(__file__).parent / file).read_text()
        assert [name for name in names.split() if name not in source] == [], file
        called_functions.update(names.split())
        called_methods.update(names.split())
    # A test of `x.f()` is one of `f(x)` too, where both are the same function.
    for name in FUNCTIONS.keys() & METHODS.keys() & (called_functions | called_methods):
        if inspect.unwrap(FUNCTIONS[name]) is inspect.unwrap(METHODS[name]):
            called_functions.add(name)
            called_methods.add(name)
    untested = [name for name, value in FUNCTIONS.items() if not inspect.ismodule(value)]
    assert sorted(set(untested) - called_functions) == []
    assert sorted(METHODS.keys() - called_methods) == []


def test_only_a_few_names_are_not_pytorchs():
    assert sorted(name for name in FUNCTIONS if not hasattr(torch, name)) == [
        "alias_torch",
        "diagnose",
        "load_run",
        "profile",
        "show",
        "show_error",
        "show_gradients",
        "show_graph",
        "summary",
        "text",
        "vision",
        "watch",
    ]
    assert sorted(METHODS.keys() - dir(torch.Tensor)) == []
