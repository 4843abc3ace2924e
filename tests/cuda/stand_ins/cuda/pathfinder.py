"""Stands in for NVIDIA's finder of libraries. The emulator has its own cuBLAS."""

import os
from types import SimpleNamespace


class DynamicLibNotFoundError(RuntimeError):
    pass


def load_nvidia_dynamic_lib(libname):
    assert libname == "cublas"
    return SimpleNamespace(abs_path=os.environ["INBOOK_CUDA_KERNELS"])
