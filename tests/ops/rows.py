"""What a row of the table of ops is, and the checks that a row drives.

A row is an expression and its inputs: `row("t.mul(a, b)", (3, 5), (5,))`. The inputs are called `a`, `b`,
`c`..., the framework is `t`, and its `nn.functional` is `F`. Each file of `table/` lists a family's `ROWS`.
"""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import inbook
from tests.ops.oracle import FLOATS, LAYOUTS, as_tuple, assert_same, gradients, to_inbook, to_numpy


class Input(NamedTuple):
    shape: tuple[int, ...]
    draw: Callable  # (generator, shape, dtype) -> array
    dtype: str | None = None  # None follows the dtype under test
    has_gradient: bool = True
    may_repeat: bool = True


def _anything(generator, shape, dtype):
    if dtype in FLOATS:
        return generator.normal(size=shape) * 1.5
    return generator.integers(*{"bool": (0, 2), "uint8": (0, 9)}.get(dtype, (-6, 7)), size=shape)


def anything(*shape):
    return Input(shape, _anything)


def between(low, high, *shape):
    return Input(shape, lambda generator, shape, dtype: generator.uniform(low, high, size=shape))


def positive(*shape):
    return between(1, 4, *shape)


def distinct(*shape):
    """No ties, for results that PyTorch leaves open when there are some."""

    def draw(generator, shape, dtype):
        return generator.permutation(np.prod(shape)).reshape(shape)

    return Input(shape, draw, may_repeat=False)


def nonzero(*shape):
    def draw(generator, shape, dtype):
        signs = 1 if dtype == "uint8" else generator.choice([-1, 1], size=shape)
        return generator.uniform(1, 4, size=shape) * signs

    return Input(shape, draw)


def constant(input):
    """An input that takes no gradient. It may be written to, as running statistics are."""
    return input._replace(has_gradient=False, may_repeat=False)


def index(shape, size, lowest=0):
    return Input(shape, lambda generator, shape, _: generator.integers(lowest, size, size=shape), "int64")


def mask(*shape):
    return Input(shape, _anything, "bool")


class Row(NamedTuple):
    expression: str
    inputs: list[Input]
    # The two ways in which a row may declare that inbook differs from PyTorch.
    floats_only: bool = False  # integers are refused
    always_contiguous: bool = False  # whatever the inputs' memory order
    # Where PyTorch's second derivative is missing or inexact, finite differences take its place.
    has_second_oracle: bool = True

    def __str__(self):
        return " ".join([self.expression, *("x".join(map(str, x.shape)) or "0-d" for x in self.inputs)])

    def run(self, framework, inputs):
        names = {"t": framework, "F": framework.nn.functional, **dict(zip("abcdefgh", inputs, strict=False))}
        return as_tuple(eval(f"({self.expression})", names))

    def draw(self, dtype):
        """The inputs as PyTorch tensors, the same on each call."""
        generator, drawn = np.random.default_rng(0), []
        for x in self.inputs:
            values = np.asarray(x.draw(generator, x.shape, x.dtype or dtype))
            drawn.append(torch.from_numpy(values).to(getattr(torch, x.dtype or dtype)))
        return drawn

    def track(self, inputs):
        """Ask for gradients, and return the inputs that have one."""
        pairs = zip(inputs, self.inputs, strict=True)
        return [x.requires_grad_() for x, spec in pairs if spec.has_gradient and x.is_floating_point()]


def row(expression, *inputs, **differences):
    return Row(expression, [x if isinstance(x, Input) else anything(*x) for x in inputs], **differences)


def families():
    names = sorted(path.stem for path in Path(__file__).with_name("table").glob("*.py"))
    return {name: importlib.import_module(f"tests.ops.table.{name}").ROWS for name in names}


def whole_table():
    return [each for rows in families().values() for each in rows]


def both_inputs(row, dtype, layout="contiguous", device="cpu"):
    drawn = row.draw(dtype)
    arrangers = [LAYOUTS[layout if x.may_repeat or layout != "expanded" else "sliced"] for x in row.inputs]
    pairs = list(zip(arrangers, drawn, strict=True))
    return [arrange(to_inbook(x, device)) for arrange, x in pairs], [arrange(x) for arrange, x in pairs]


def assert_all_same(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        assert_same(mine, other)


def check_against_pytorch(row, dtype, layout="contiguous", device="cpu"):
    """Compare values, gradients and what became of the inputs. Return both frameworks' results."""
    ours, theirs = both_inputs(row, dtype, layout, device)
    our_leaves, their_leaves = row.track(ours), row.track(theirs)
    got, wanted = row.run(inbook, ours), row.run(torch, theirs)
    assert_all_same([*got, *ours], [*wanted, *theirs])
    assert [x.requires_grad for x in got] == [x.requires_grad for x in wanted]
    found = gradients(inbook, got, our_leaves, LAYOUTS[layout])
    assert_all_same(found, gradients(torch, wanted, their_leaves, LAYOUTS[layout]))
    assert {x.device.type for x in (*got, *found)} == {device}
    return got, wanted


def check_finite_differences(function, inputs, step=1e-6):
    """Compare the gradient of `function(*inputs)` with its slope along a random direction for each input."""
    generator = np.random.default_rng(1)
    outputs = function(*inputs)
    weights = [generator.normal(size=tuple(output.shape)) for output in outputs]
    tracked = [place for place, output in enumerate(outputs) if output.requires_grad]

    def total(results):
        return sum(
            (results[place] * inbook.tensor(weights[place], device=inputs[0].device)).sum()
            for place in tracked
        )

    for place, x in enumerate(inputs):
        if not (tracked and x.requires_grad):
            continue
        (gradient,) = inbook.autograd.grad(total(outputs), [x], retain_graph=True, allow_unused=True)
        direction = generator.normal(size=tuple(x.shape))
        ahead, behind = (
            total(function(*inputs[:place], x + x.new_tensor(direction * move), *inputs[place + 1 :])).item()
            for move in (step, -step)
        )
        slope = 0 if gradient is None else (to_numpy(gradient) * direction).sum()
        np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), rtol=1e-6, atol=1e-6)
