"""The tests in this folder run on the GPU if there is one, and otherwise on the emulator in shim/."""

import fcntl
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

from inbook.backend import gpu
from inbook.compiler import natures
from inbook.core.array import Array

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
    for name in [name for name in sys.modules if name.partition(".")[0] in ("cupy", "cuda", "cudnn")]:
        del sys.modules[name]  # the real ones, which have found no GPU
    return gpu.Machine()


@pytest.fixture(autouse=True, scope="module")
def is_emulated(request, real_machine):
    if real_machine.count():
        yield False
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INBOOK_CUDA_KERNELS", str(request.getfixturevalue("emulated_library")))
        patch.syspath_prepend(HERE / "stand_ins")
        patch.setenv("PYTHONPATH", str(HERE / "stand_ins"), prepend=os.pathsep)
        # The real CuPy frees its memory in C, where the reader of a compiled step can't see it.
        patch.setattr(natures, "_GPU_DRIVERS", (*natures._GPU_DRIVERS, str(HERE / "stand_ins/cupy/cuda.py")))
        patch.setattr(gpu, "machine", request.getfixturevalue("emulated_machine"))
        yield True


@pytest.fixture(autouse=True)
def no_tf32(monkeypatch):
    """Convolutions allow it by default, and would then miss the CPU's values by a part in a thousand."""
    monkeypatch.setattr("inbook.backends.cudnn.allow_tf32", False)


@pytest.fixture(autouse=True)
def no_fault_is_left():
    yield
    gpu.machine.runtime().wait()


@pytest.fixture
def no_garbage():
    """For a test that counts bytes, which a collection of earlier tests' tensors would upset."""
    gc.collect()


@pytest.fixture
def downloads(monkeypatch):
    """The bytes of each array that is copied from the GPU to the host during the test."""
    sizes, assign = [], Array.assign

    def noting(target, source):
        if source.layout.on_gpu and not target.layout.on_gpu and source.layout.serves_as(target.layout):
            sizes.append(target.layout.nbytes)
        assign(target, source)

    monkeypatch.setattr(Array, "assign", noting)
    return sizes
