"""Carrying tensors between PyTorch and inbook, and comparing what the two compute."""

import numpy as np
import pytest
import torch

import inbook
from inbook.core.layout import channels_last
from inbook.ops.copying import convert

FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", *FLOATS]
# Relative to each element, plus as much again of the largest, which allows for sums that cancel.
TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 4e-6, "float64": 1e-13}
REFUSALS = (RuntimeError, TypeError, IndexError, ValueError)


def for_each(cases, check):
    """One test for many cases, since pytest spends longer on a test than most of these checks take."""
    failures = []
    for case in cases:
        try:
            check(case)
        except (Exception, pytest.fail.Exception) as error:
            failures.append(f"[{case}] {type(error).__name__}: {error}")
    assert not failures, "\n".join(failures)


def dtype_name(tensor):
    return str(tensor.dtype).rpartition(".")[2]


def to_numpy(tensor):
    """Either framework's tensor, without loss. The clone leaves a hidden layout hidden."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if dtype_name(tensor) == "bfloat16" else tensor.clone()).numpy()


def to_inbook(tensor, device="cpu"):
    shared = inbook.from_numpy(np.array(to_numpy(tensor), order="C"))
    return shared.to(getattr(inbook, dtype_name(tensor))).to(device)


def assert_same(ours, theirs, *, exactly=False):
    name = dtype_name(theirs)
    assert (dtype_name(ours), tuple(ours.shape)) == (name, tuple(theirs.shape))
    got, wanted = to_numpy(ours), to_numpy(theirs)
    if np.array_equal(got, wanted):
        return
    if exactly or name not in FLOATS:
        np.testing.assert_array_equal(got, wanted)
    else:
        got, wanted = got.astype(float), wanted.astype(float)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=TOLERANCES[name], atol=TOLERANCES[name] * largest)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def _transposed(x):
    backwards = list(range(x.ndim))[::-1]
    return x.permute(backwards).contiguous().permute(backwards)


def _sliced(x):
    window = (slice(1, None, 2),) * x.ndim
    whole = x.new_zeros([2 * size + 1 for size in x.shape])
    whole[window] = x
    return whole[window]


def _channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 2 else x


def _hidden(x):
    """What conv2d returns: channels-last in memory, but contiguous to the user."""
    if isinstance(x, torch.Tensor) or x.ndim < 3:
        return x
    return convert(x, channels_last(x.dtype, tuple(x.shape), hidden=True))


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": _transposed,
    "sliced": _sliced,
    "expanded": lambda x: x[..., :1].expand(x.shape) if x.ndim else x,
    "channels-last": _channels_last,
    "hidden": _hidden,
}


def random_like(tensor, seed):
    generator = np.random.default_rng([seed, 1])  # not the stream that the inputs came from
    return torch.from_numpy(generator.normal(size=tuple(tensor.shape))).to(getattr(torch, dtype_name(tensor)))


def gradients(framework, outputs, inputs, arrange=LAYOUTS["contiguous"], create_graph=False):
    """Each input's gradient, for a random gradient of the outputs that is the same in both frameworks."""
    outputs = list(outputs)
    seeds = [random_like(output, place) for place, output in enumerate(outputs)]
    pairs = [
        (output, arrange(seed if framework is torch else to_inbook(seed, output.device)))
        for output, seed in zip(outputs, seeds, strict=True)
        if output.requires_grad
    ]
    found = [None] * len(inputs)
    if pairs:
        found = framework.autograd.grad(
            [output for output, _ in pairs],
            inputs,
            [seed for _, seed in pairs],
            allow_unused=True,
            create_graph=create_graph,
        )
    return [framework.zeros_like(x) if grad is None else grad for x, grad in zip(inputs, found, strict=True)]
