"""Whole training steps beside PyTorch's, on small and odd forms of the benchmark's workloads."""

import numpy as np
import pytest
import torch

import inbook
from benchmarks.workloads import WORKLOADS


def losses(T, name, sizes):
    T.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](T, **sizes)
    found = []
    for _ in range(3):
        optimiser.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimiser.step()
        found.append(loss.item())
    return [*found, loss_of(model.eval()(x), y).item()]


@pytest.mark.parametrize("sizes", [{"width": 16, "batch": 8}, {"width": 7, "batch": 13}], ids=str)
@pytest.mark.parametrize("name", ["tiny", "mlp", "cnn", "resnet"])
def test_losses_match_pytorch(name, sizes):
    np.testing.assert_allclose(losses(inbook, name, sizes), losses(torch, name, sizes), rtol=1e-3)
