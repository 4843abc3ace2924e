"""Only the tests in cuda/ see a GPU. The others, and the processes that they start, are shown none."""

import functools
import os

import pytest

from inbook.backend import gpu

HIDING = {"INBOOK_CUDA_KERNELS": os.path.join(os.devnull, "hidden"), "CUDA_VISIBLE_DEVICES": ""}


@functools.cache
def hide_the_gpu():
    """Returns the real machine, and what the variables held."""
    hidden = gpu.machine, {name: os.environ.get(name) for name in HIDING}
    gpu.machine.count()  # the driver reads its variable only once, which must be before it changes
    os.environ.update(HIDING)
    gpu.machine = gpu.Machine()
    gpu.machine.count()
    return hidden


def pytest_collectstart():
    """Any earlier, and the workers of pytest-xdist would inherit the variables."""
    hide_the_gpu()


@pytest.fixture(scope="module")
def real_machine():
    machine, variables = hide_the_gpu()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.delenv(name) if value is None else patch.setenv(name, value)
        patch.setattr(gpu, "machine", machine)
        yield machine
