"""The C library for this processor, and the few calls into it that are not kernels."""

import functools
import os
import types
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from typing import Any, TypeAlias

CData: TypeAlias = Any

INSTRUCTION_SETS = ("avx512", "avx2", "neon", "baseline")  # best first

FOLDER = os.environ.get("INBOOK_KERNELS") or os.path.join(os.path.dirname(__file__), "lib")


def _path(instruction_set: str) -> str:
    return os.path.join(FOLDER, f"libinbook_{instruction_set}.so")


if not os.path.exists(_path("baseline")):
    raise ImportError(f"inbook's kernels are not in {FOLDER}: build them with `make -C kernels`")

# The build turns inbook.h into this module; see kernels/declare.py.
_declarations = types.ModuleType("declarations")
SourceFileLoader("declarations", os.path.join(FOLDER, "declarations.py")).exec_module(_declarations)
ffi: Any = _declarations.ffi

# The baseline runs anywhere, so it is the one to ask what else does.
_baseline: Any = ffi.dlopen(_path("baseline"))


def _runs_here(instruction_set: str) -> bool:
    return os.path.exists(_path(instruction_set)) and _baseline.ib_cpu_supports(instruction_set.encode())


def usable_instruction_sets() -> list[str]:
    return [name for name in INSTRUCTION_SETS if _runs_here(name)]


instruction_set = os.environ.get("INBOOK_ISA", "").lower() or usable_instruction_sets()[0]
if not _runs_here(instruction_set):
    _usable = ", ".join(usable_instruction_sets())
    raise ImportError(f"INBOOK_ISA is {instruction_set!r}, but this machine runs only {_usable}")

path = _path(instruction_set)
lib: Any = ffi.dlopen(path)

# Memory goes back through a C finaliser. One written in Python could swallow a Ctrl-C.
_allocator = ffi.new_allocator(lib.ib_allocate, lib.ib_release, should_clear_after_alloc=False)
_BYTES = ffi.typeof("char[]")


def out_of_memory(size: int) -> MemoryError:
    return MemoryError(
        f"could not allocate {size / 2**30:,.1f} GiB ({size:,} bytes), "
        f"with {lib.ib_live_bytes() / 2**30:,.1f} GiB held by other tensors"
    )


def allocate(size: int) -> CData:
    try:
        return _allocator(_BYTES, size)
    except (MemoryError, OverflowError):
        raise out_of_memory(size) from None


def new_context() -> CData:
    return ffi.new("ib_context *")


@functools.cache
def find_kernel(name: str) -> CData:
    kernel = lib.ib_find_kernel(name.encode())
    if not kernel:
        raise RuntimeError(f"the library has no kernel {name!r}: rebuild it with `make -C kernels`")
    return kernel


class KernelPlan:
    """A kernel with its `ib_plan`, and the memory that the plan points into. No name means no work."""

    __slots__ = ("_parts", "attributes", "function", "layouts", "name", "pointer")

    def __init__(self, name: str, layouts: Sequence[Any], attributes: Sequence[int]) -> None:
        self.name, self.layouts, self.attributes = name, layouts, attributes
        self.function: CData = find_kernel(name) if name else None
        numbers = ffi.new("int64_t[]", [n for layout in layouts for n in (*layout.shape, *layout.strides)])
        rows, place = [], numbers + 0
        for layout in layouts:
            rank = len(layout.shape)
            rows.append((layout.dtype.code, rank, place, place + rank))
            place += 2 * rank
        self._parts = (numbers, ffi.new("ib_layout[]", rows), ffi.new("int64_t[]", list(attributes)))
        self.pointer: CData = ffi.new("ib_plan *", (len(rows), *self._parts[1:]))
