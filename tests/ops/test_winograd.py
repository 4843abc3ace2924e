"""3×3 convolutions that are large enough for kernels/cpu/typed/winograd.h, in all three directions."""

import numpy as np
import pytest
import torch

import inbook


def results(T, image, weight, bias, padding):
    inputs = [T.tensor(each, requires_grad=True) for each in (image, weight, bias)]
    out = T.nn.functional.conv2d(*inputs, padding=padding)
    incoming = np.random.default_rng(1).integers(-3, 4, tuple(out.shape)).astype(image.dtype)
    return [each.detach().numpy() for each in (out, *T.autograd.grad(out, inputs, T.tensor(incoming)))]


@pytest.mark.parametrize("seed", range(24))
def test_small_integers_come_out_exact(seed):
    random = np.random.default_rng(seed)
    inputs, outputs = random.choice([12, 16, 17, 24, 37, 64, 70, 133], 2)
    height, width = random.integers(4, 36, 2)
    batch, dtype = 1 + 700 // (height * width) * 3, ["float32", "float64"][seed % 2]
    shapes = (batch, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    operands = [random.integers(-3, 4, shape).astype(dtype) for shape in shapes]
    padding = tuple(random.integers(0, 4, 2).tolist())
    for got, want in zip(*(results(T, *operands, padding) for T in (inbook, torch)), strict=True):
        np.testing.assert_array_equal(got, want)


def test_accuracy_is_that_of_float32():
    random = np.random.default_rng(0)
    operands = [
        random.standard_normal(shape, "float32") for shape in ((8, 64, 16, 16), (64, 64, 3, 3), (64,))
    ]
    exact = results(torch, *(each.astype("float64") for each in operands), 1)
    for got, want in zip(results(inbook, *operands, 1), exact, strict=True):
        assert np.abs(got - want).max() < 1e-6 * np.abs(want).max()


@pytest.mark.parametrize("place", [(0, 0), (6, 7), (9, 4), (20, 20)])
def test_a_nan_reaches_only_the_outputs_that_see_it(place):
    image = inbook.ones(2, 16, 21, 21)
    image[(1, 3, *place)] = inbook.nan
    spoiled = inbook.nn.functional.conv2d(image, inbook.ones(16, 16, 3, 3), padding=1).isnan()
    wanted = inbook.zeros_like(spoiled)
    wanted[(1, slice(None), *(slice(max(at - 1, 0), at + 2) for at in place))] = True
    assert inbook.equal(spoiled, wanted)
