"""Elementwise kernels and chains, on each path through them."""

import operator
import random
import re
from pathlib import Path

import pytest

import inbook
from inbook.backend import gpu
from inbook.backend.library import lib
from inbook.core.layout import walk
from inbook.core.state import current
from inbook.nn import functional as F
from tests.cuda.both import assert_agree, noise
from tests.ops.oracle import DTYPES, FLOATS, assert_same, for_each

LIST = Path(__file__).parents[2] / "kernels/shared/elementwise_ops.h"
FREQUENT = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv")},
    **{name: lambda x, _, name=name: getattr(x, name)() for name in ("neg", "square", "sqrt", "exp", "log")},
    **{
        name: lambda x, _, name=name: getattr(F, name)(x)
        for name in ("relu", "sigmoid", "tanh", "silu", "gelu")
    },
    "leaky_relu": lambda x, _: F.leaky_relu(x, 0.3),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
}
OPERANDS = {
    "flat": lambda x, y: (x, y),
    "a tail": lambda x, y: (x.flatten()[:-3], y.flatten()[:-3]),
    "misaligned": lambda x, y: (x.flatten()[1:-7], y.flatten()[8:]),
    "a row": lambda x, y: (x, y[0]),
    "a ragged row": lambda x, y: (x[:, :22], y[0, :22]),
    "a column": lambda x, y: (x, y[:, :1]),
    "channels": lambda x, y: (x.view(20, 20, 48), y[:20, :1]),
    "slices": lambda x, y: (x[:, 8:24], y[:, 32:]),
    "steps": lambda x, y: (x[:, ::2], y[:, 1::2]),
    "transposed": lambda x, y: (x[:48], y[:48].t()),
    "an element": lambda x, y: (x, y[1, 1]),
    "a host tensor": lambda x, y: (x, y[1, 1].cpu()),
    "a float": lambda x, _: (x, 2.5),
    "a float first": lambda x, _: (2.5, x),
    "an int": lambda x, _: (x, -3),
    "one of each": lambda x, _: (x[0, 0], 2.5),
}


def test_every_op_is_there_with_the_cpus_number():
    names = re.findall(r"^[A-Z_]+\((\w+),", LIST.read_text(), re.MULTILINE)
    runtime = gpu.machine.runtime()
    assert "add" in names and all(map(runtime.has_kernel, names))
    for name in (name.encode() for name in (*names, "matmul")):
        assert runtime.lib.ib_find_elementwise(name) == lib.ib_find_elementwise(name)


@pytest.mark.parametrize("dtype", ["int16", "int64", *FLOATS])
def test_each_arrangement_of_operands(dtype):
    x, y = noise(400, 48, dtype=dtype), noise(400, 48, dtype=dtype, seed=1)
    for_each(
        OPERANDS,
        lambda name: assert_agree(lambda x, y: operator.sub(*OPERANDS[name](x, y)), x, y, exactly=True),
    )


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_frequent_ops_give_the_same_bits_on_either_kernel(dtype):
    def with_gradient(function, x, y):
        x = x.detach().requires_grad_()
        out = function(x, y)
        return out.detach(), *inbook.autograd.grad(out, x, y)

    def check(name):
        x, y = noise(64, dtype=dtype), noise(64, dtype=dtype, seed=1)
        assert_agree(lambda x, y: with_gradient(FREQUENT[name], x, y), x, y)
        x, y = x.cuda(), y.cuda()
        wholes, parts = with_gradient(FREQUENT[name], x, y), with_gradient(FREQUENT[name], x[1:], y[1:])
        for whole, part in zip(wholes, parts, strict=True):
            assert_same(whole[1:].cpu(), part.cpu(), exactly=True)

    for_each(FREQUENT, check)


def test_mixed_dtypes():
    def check(pair):
        x, y = (noise(14, dtype=name, seed=seed) for seed, name in enumerate(pair))
        assert_agree(lambda x, y: (x * y, x < y, inbook.where(x > 0, x, y)), x, y, exactly=True)

    for_each(
        [(first, second) for first in DTYPES for second in ("bool", "int32", "float16", "float32")], check
    )


def test_masks_combine():
    x, y = noise(1001, dtype="bool"), noise(1001, dtype="bool", seed=1)
    assert_agree(lambda x, y: (x & y, x | y, x ^ y, ~x, x & True, x[1:] | y[:-1]), x, y)


def test_writing_in_place_touches_only_the_view():
    def write(x):
        x[:, 1:6].mul_(2), x[:, 8:16].add_(x[:, 16:]), x[1, :7].neg_(), x[2:].sub_(1)
        return x

    assert_agree(write, noise(5, 24), exactly=True)


QUICK_LINKS = {"add": 2, "sub": 2, "mul": 2, "tanh": 1, "maximum": 2, "lerp": 3, "sigmoid": 1}


@pytest.mark.parametrize("ops", [QUICK_LINKS, QUICK_LINKS | {"sin": 1, "atan2": 2}], ids=["quick", "any"])
@pytest.mark.parametrize(("dtype", "columns"), [("float32", 48), ("float32", 23), ("float64", 48)])
@pytest.mark.parametrize("reads", [3, 9, 17])  # which take blocks of three sizes
def test_a_chain_gives_the_bits_of_its_ops(ops, dtype, columns, reads):
    """A random chain fills all 24 registers. The two after those that it reads are written to memory."""
    choose, shape = random.Random(reads).choice, (101, columns)
    shapes = [shape, (columns,), (101, 1), ()]
    values = {i: noise(*shapes[i % 4], dtype=dtype, seed=i).cuda() for i in range(reads)}
    outs = [values[0].new_empty(shape), values[0].new_empty(shape, dtype=inbook.bool)]
    operands, runtime = [*values.values(), *outs], gpu.machine.runtime()
    attributes = [getattr(inbook, dtype).code, reads, 24 - reads]
    for result in (*range(reads + 2, 23), reads, 23, reads + 1):
        name = "gt" if result == reads + 1 else choose(list(ops))
        inputs = [list(values)[-1], *(choose(list(values)) for _ in range(ops.get(name, 2) - 1))]
        values[result] = getattr(inbook, name)(*(values[i] for i in inputs))
        attributes += runtime.lib.ib_find_elementwise(name.encode()), *(inputs * 4)[:4], result
    kernel = gpu.GpuKernel(runtime, "chain", [walk(x._array.layout, shape) for x in operands], attributes)
    kernel.function(current.state.context, kernel.pointer, [x._array.pointer for x in operands])
    for register, out in enumerate(outs, reads):
        assert_same(out.cpu(), values[register].expand(shape).cpu(), exactly=True)


@pytest.mark.parametrize("divide", [inbook.floor_divide, inbook.remainder, inbook.fmod])
def test_a_zero_divisor_is_raised_at_the_next_read(divide):
    x = inbook.arange(-2000, 5, device="cuda")
    result = divide(7, x) if divide is inbook.remainder else divide(x, x)
    with pytest.raises(RuntimeError, match=rf"(?s){divide.__name__}: ZeroDivisionError.*test_elementwise.py"):
        result.tolist()
    assert divide(x[-3:], 3).tolist() == divide(x[-3:].cpu(), 3).tolist()
