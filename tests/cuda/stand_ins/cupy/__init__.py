"""Stands in for the parts of CuPy 14 that inbook calls, over the emulator in tests/cuda/shim."""

from cupy import cuda

__all__ = ["cuda", "get_default_memory_pool"]
_default_pool = cuda.MemoryPool()


def get_default_memory_pool():
    return _default_pool
