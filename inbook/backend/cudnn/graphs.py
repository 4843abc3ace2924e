"""Builds and runs the graphs of cuDNN's frontend, each of which is one operation on fixed shapes."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from inbook.backend import gpu
from inbook.backend.library import CData, ffi

# Queues a kernel's work, given its context and operands; or returns False, having done nothing.
Run: TypeAlias = Callable[[CData, Any], bool]

ALIGNMENT = 16  # which a graph assumes of every tensor
_DATA_TYPES = {"float16": "HALF", "bfloat16": "BFLOAT16", "float32": "FLOAT"}
_turn = threading.Lock()  # threads share one handle, as they share one stream


class Choices(NamedTuple):
    is_deterministic: bool
    allows_tf32: bool


class View(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@functools.cache
def frontend() -> Any:
    """The package `cudnn`, or None if it or its library is missing."""
    try:
        package = importlib.import_module("cudnn")
        return package if package.backend_version() else None
    except (ImportError, OSError, RuntimeError):
        return None


@functools.cache
def _handle() -> Any:
    return frontend().create_handle()


def address(pointer: CData) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def are_aligned(addresses: Sequence[int]) -> bool:
    return not any(each % ALIGNMENT for each in addresses)


def take_scratch(context: CData, *sizes: int) -> list[int]:
    """The address of a block of each size. They are the kernel's until it returns."""
    starts, end = [], 0
    for size in sizes:
        starts.append(end)
        end += (size // 256 + 1) * 256
    if end > context.gpu_scratch_bytes:
        gpu.machine.runtime().grow_scratch(context, end)
    first = address(context.gpu_scratch)
    return [first + start for start in starts]


class Graph:
    """`run` takes the tensors' addresses in the order in which they were declared."""

    def __init__(self, dtype: Any) -> None:
        types = frontend().data_type
        self._io_type, self._count, self.workspace_bytes = getattr(types, _DATA_TYPES[dtype.name]), 0, 0
        self.operations = frontend().pygraph(
            io_data_type=self._io_type,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=_handle(),
        )

    def _next(self, is_float32: bool) -> tuple[int, Any]:
        self._count += 1
        return self._count, frontend().data_type.FLOAT if is_float32 else self._io_type

    def input(self, view: View, *, is_float32: bool = False) -> Any:
        uid, data_type = self._next(is_float32)
        return self.operations.tensor(list(view.shape), list(view.strides), data_type, uid=uid)

    def output(self, tensor: Any, view: View, *, is_float32: bool = False) -> None:
        uid, data_type = self._next(is_float32)
        tensor.set_output(True).set_uid(uid).set_data_type(data_type)
        tensor.set_dim(list(view.shape)).set_stride(list(view.strides))

    def build(self, barred_notes: Sequence[str] = (), most_workspace: int | None = None) -> bool:
        """Whether cuDNN has an engine for it that has none of these numerical notes."""
        package, graph = frontend(), self.operations
        try:
            with _turn:
                graph.validate()
                graph.build_operation_graph()
                graph.create_execution_plans([package.heur_mode.A, package.heur_mode.FALLBACK])
                graph.deselect_numeric_notes([getattr(package.numerical_note, x) for x in barred_notes])
                if most_workspace is not None:
                    graph.deselect_workspace_greater_than(most_workspace)
                graph.check_support()
                graph.build_plans()
                self.workspace_bytes = graph.get_workspace_size()
        except (package.cudnnGraphNotSupportedError, NotImplementedError):
            return False
        return True

    def run(self, context: CData, addresses: Sequence[int], workspace: int) -> None:
        with _turn:
            handle = _handle()
            frontend().set_stream(handle, address(context.stream))
            self.operations.execute(dict(enumerate(addresses, 1)), workspace, handle=handle)
