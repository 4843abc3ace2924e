"""Runs a function on both devices, with the CPU's results as the oracle."""

import numpy as np

import inbook
from tests.ops.oracle import as_tuple, assert_same


def noise(*shape, dtype="float32", seed=0):
    """Normal numbers, which for integers are spread out, and for booleans are true where positive."""
    values = inbook.tensor(np.random.default_rng([seed, *shape]).normal(size=shape))
    wanted = getattr(inbook, dtype)
    return values > 0 if dtype == "bool" else (values if wanted.is_floating_point else values * 20).to(wanted)


def assert_agree(function, *inputs, exactly=False):
    """Views must be taken inside `function`, since a transfer makes a tensor dense and aligned."""
    there = as_tuple(function(*(x.cuda() for x in inputs)))
    here = as_tuple(function(*(x.clone() for x in inputs)))
    for ours, wanted in zip(there, here, strict=True):
        assert ours.is_cuda
        assert_same(ours.cpu(), wanted, exactly=exactly)
