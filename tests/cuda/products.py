"""What the tests of matmul, convolution, attention and recurrence share."""

import numpy as np

import inbook
from tests.ops.oracle import as_tuple, assert_same


def drawn(shape, dtype="float32", seed=0):
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return inbook.tensor(values * 9 if dtype == "int64" else values).to(getattr(inbook, dtype))


def results_on(device, function, inputs):
    """The function's results, and its inputs' gradients."""
    leaves = [x.to(device).detach().requires_grad_(x.is_floating_point()) for x in inputs]
    outputs = as_tuple(function(*leaves))
    if not outputs[0].requires_grad:
        return outputs
    seeds = [drawn(x.shape, seed=99).to(device, x.dtype) for x in outputs]
    return [*outputs, *inbook.autograd.grad(outputs, leaves, seeds)]


def check_against_cpu(function, *shapes, dtype="float32"):
    inputs = [drawn(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    there, here = (results_on(device, function, inputs) for device in ("cuda", "cpu"))
    for ours, wanted in zip(there, here, strict=True):
        assert ours.is_cuda
        assert_same(ours.cpu(), wanted)
