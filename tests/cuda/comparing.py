"""Inputs for the tests that compare a kernel with the CPU's."""

import numpy as np

import inbook


def normal(*shape, seed=0):
    return inbook.tensor(np.random.default_rng(seed).normal(size=shape), dtype=inbook.float32)


def misaligned(x):
    """A dense copy that starts one element into its memory, so that no vector load can take it."""
    return x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x)
