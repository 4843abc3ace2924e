"""Running one program in inbook and in PyTorch, and comparing what comes out."""

import numpy as np
import torch

import inbook

torch.set_num_threads(1)  # on tiny tensors its threads only wait for each other

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]


def assert_same(ours, theirs, tolerance=0.0):
    """Tensors, plain values, or sequences of them."""
    if isinstance(theirs, torch.Tensor):
        assert (tuple(ours.shape), str(ours.dtype)) == (tuple(theirs.shape), str(theirs.dtype))
        assert ours.requires_grad == theirs.requires_grad
        # tolist() leaves a convolution's memory order alone, where numpy() would not.
        if tolerance:
            np.testing.assert_allclose(ours.tolist(), theirs.tolist(), rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours.tolist(), theirs.tolist())
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert ours == theirs


def assert_agree(program, tolerance=0.0):
    """`program` takes the framework's module, and returns what is to be compared."""
    assert_same(program(inbook), program(torch), tolerance)


def as_in_pytorch(program):
    """Turn such a program into a test."""

    def test():
        assert_agree(program, tolerance=1e-6)

    test.__name__, test.__module__ = program.__name__, program.__module__
    return test


def eighths(T, seed, *shape, requires_grad=False):
    """Uneven values whose short sums and products are exact, in any order."""
    values = np.random.default_rng(seed).integers(-16, 17, size=shape) / 8
    return T.tensor(values, dtype=T.float64, requires_grad=requires_grad)


def leaf(T, seed, *shape):
    return eighths(T, seed, *shape, requires_grad=True)


def backward_unevenly(T, output):
    """A gradient of all ones would hide misplaced elements."""
    output.backward(eighths(T, 99, *output.shape))
