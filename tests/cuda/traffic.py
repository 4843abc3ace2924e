"""Noting what leaves the GPU, and comparing a program's results on the two devices."""

import numpy as np

import inbook
from inbook.backend.gpu import GpuKernel
from inbook.core.state import current
from inbook.core.tracer import Tracer


class Traffic(Tracer):
    """Notes, during a `with` block, the CPU's kernels that ran, and the copies between the devices."""

    def __init__(self):
        self.on_host, self.waits, self.uploads = set(), 0, 0

    def __enter__(self):
        current.state.tracer = self
        return self

    def __exit__(self, *_):
        current.state.tracer = None

    def launch(self, kernel, inputs, outputs, plan):
        if kernel.name and not isinstance(kernel, GpuKernel):
            self.on_host.add(kernel.name)
        self.waits += kernel.name == "download"
        self.uploads += kernel.name == "upload"
        return super().launch(kernel, inputs, outputs, plan)


def uneven(like, seed=0):
    """Values that are the same on either device, as seeded random numbers are not."""
    return like.new_tensor(np.random.default_rng(seed).normal(size=tuple(like.shape)))


def assert_alike(there, here, tolerance=1e-5):
    """The GPU's results against the CPU's: tensors, plain values, or collections of them."""
    if isinstance(here, inbook.Tensor):
        assert (there.is_cuda, here.is_cuda) == (True, False)
        assert (there.shape, there.dtype, there.requires_grad) == (here.shape, here.dtype, here.requires_grad)
        np.testing.assert_allclose(there.tolist(), here.tolist(), rtol=tolerance, atol=tolerance)
    elif isinstance(here, dict):
        assert_alike(list(there.items()), list(here.items()), tolerance)
    elif isinstance(here, list | tuple):
        for pair in zip(there, here, strict=True):
            assert_alike(*pair, tolerance)
    else:
        assert there == here


def compare_devices(program, tolerance=1e-5):
    """`program` takes a device's name. What it draws on the CPU is the same both times."""
    results = []
    for device in ("cuda", "cpu"):
        inbook.manual_seed(0)
        results.append(program(device))
    assert_alike(*results, tolerance)
