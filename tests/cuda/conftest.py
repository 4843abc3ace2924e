"""The tests in this folder run on the GPU if there is one, and otherwise on the emulator in shim/."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from inbook.backend import gpu

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def emulated_library():
    build = Path(os.environ.get("EMULATOR_BUILD", HERE.parents[1] / "kernels/build/emulated"))
    build.mkdir(parents=True, exist_ok=True)
    with open(build / "lock", "w") as lock:  # each worker of pytest-xdist comes here
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j2", "-C", HERE / "shim", f"BUILD={build}"], check=True)
    return build / "libinbook_cuda.so"


@pytest.fixture(scope="session")
def emulated_machine():
    """One for the whole run, since plans outlive a test and keep their kernels."""
    return gpu.Machine()


@pytest.fixture(autouse=True, scope="module")
def is_emulated(request):
    if gpu.machine.count():
        yield False
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INBOOK_CUDA_KERNELS", str(request.getfixturevalue("emulated_library")))
        patch.syspath_prepend(HERE / "stand_ins")
        patch.setenv("PYTHONPATH", str(HERE / "stand_ins"), prepend=os.pathsep)
        patch.setattr(gpu, "machine", request.getfixturevalue("emulated_machine"))
        yield True


@pytest.fixture(autouse=True)
def no_fault_is_left():
    yield
    gpu.machine.runtime().wait()
