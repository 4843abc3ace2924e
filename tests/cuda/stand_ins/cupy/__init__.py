"""Stands in for the parts of CuPy 14 that inbook and its tests call, over the emulator in tests/cuda/shim."""

from cupy import cuda
from cupy._array import asarray, default_pool, from_dlpack, ndarray

__all__ = ["asarray", "cuda", "from_dlpack", "get_default_memory_pool", "ndarray"]


def get_default_memory_pool():
    return default_pool
