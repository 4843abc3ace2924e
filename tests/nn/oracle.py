"""Runs one piece of user code on inbook and on PyTorch, and compares what it returns."""

import numpy as np
import torch

import inbook
from tests.ops.oracle import REFUSALS

TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert isinstance(ours, inbook.Tensor), ours
        assert ours.requires_grad == theirs.requires_grad
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), strict=True, **TOLERANCE)
    elif isinstance(theirs, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list if isinstance(theirs, list) else tuple)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert not isinstance(ours, inbook.Tensor) and ours == theirs, f"{ours!r} is not {theirs!r}"


def run_seeded(program, lib):
    lib.manual_seed(0)
    return program(lib, lib.nn)


def compare(program):
    """Assert that `program(lib, nn)` returns the same on both libraries, from the same seed."""
    expected = run_seeded(program, torch)
    assert expected is not None, "the program must return something to compare"
    assert_same(run_seeded(program, inbook), expected)


def same_as_pytorch(program):
    """Turn `program(lib, nn)` into a test."""

    def test():
        compare(program)

    return test


def outcome(call):
    """What a call returns, or that it was refused."""
    try:
        return call()
    except (*REFUSALS, AssertionError):
        return "refused"


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, inbook.Tensor | torch.Tensor) else []


def nested_model(nn):
    """A model with parameters, buffers, a missing bias and a shared layer, at several depths."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            shared = nn.Linear(4, 4, bias=False)
            self.encoder = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), shared)
            self.heads = nn.ModuleDict({"again": shared, "out": nn.Linear(4, 2)})
            self.gain = nn.Parameter(shared.weight[0, :2].clone())
            self.register_buffer("offset", shared.weight[1, :2].detach().clone())
            self.register_buffer("scratch", self.offset * 2, persistent=False)
            self.add_module("unused", None)

        def forward(self, x):
            return self.heads["out"](self.heads["again"](self.encoder(x))) * self.gain + self.offset

    return Model()
