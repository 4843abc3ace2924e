"""Memory, and strided arrays over it. An array knows nothing of gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from inbook.backend import gpu
from inbook.backend.library import CData, KernelPlan, allocate, ffi
from inbook.core.layout import NUMBERS, Layout, copy_walks
from inbook.core.state import current

if TYPE_CHECKING:
    from inbook.core.source import Origin
    from inbook.core.traced import Traced


class Storage:
    """What all the arrays over one block of memory share."""

    # Defaults live on the class, so that making a storage sets one attribute.
    version = 0  # counts in-place writes, so that backward can tell that a saved value is stale
    last_write: Origin | None = None
    original: Storage | None = None  # of a `.data` alias
    last_change: Origin | None = None  # like `last_write`, but an alias's writes count as its original's
    is_shared = False  # with NumPy or a `.data` alias, which may write to it unseen
    is_exported = False  # NumPy or another library can write to it, which leaves no `last_change`
    is_read_only = False

    def __init__(self, owner: object) -> None:
        self.owner = owner


class Array:
    __slots__ = ("__weakref__", "layout", "pointer", "storage")

    def __init__(self, layout: Layout, pointer: CData, storage: Storage) -> None:
        self.layout = layout
        self.pointer = pointer
        self.storage = storage

    @property
    def address(self) -> int:
        return int(ffi.cast("uintptr_t", self.pointer))

    def view(self, layout: Layout, offset: int) -> Array:
        return Array(layout, self.pointer + offset * layout.dtype.itemsize, self.storage)

    def converted(self, layout: Layout) -> Array:
        """A copy in another dtype or memory order, or on another device."""
        copy = new_array(layout)
        copy.assign(self)
        return copy

    def assign(self, source: Array) -> None:
        # Each pair is read in one step, so that another thread's reveal() can't come between.
        layout, pointer = self.layout, self.pointer
        source_layout, source_pointer = source.layout, source.pointer
        if (plan := _copy_plan(source_layout, layout)) is None:
            dense = source if source_layout.is_dense else source.converted(source_layout.like())
            self.assign(dense.converted(dense.layout.on(layout.on_gpu)))
        elif (state := current.state).tracer is None:
            plan.function(state.context, plan.pointer, (source_pointer, pointer))
        else:
            state.tracer.launch(plan, [source], [self], None)

    def reveal(self) -> None:
        """Put hidden channels-last memory into the order that it reports.

        Every tensor over hidden memory shares this one array, since a view or an export reveals it
        first. So all the aliases move together.
        """
        hidden = self.layout
        if hidden.hidden:
            plain = self.converted(hidden.reported)
            if (tracer := current.state.tracer) is not None:
                tracer.on_reveal(self, plain)
            if self.layout is hidden:  # or another thread was quicker
                self.layout, self.pointer, self.storage.owner = plain.layout, plain.pointer, plain.pointer


def memory_of(array: Array) -> Storage:
    """Its storage, or for a `.data` alias the original's."""
    return array.storage.original or array.storage


def allocator(on_gpu: bool) -> Callable[[int], CData]:
    return gpu.machine.runtime().allocate if on_gpu else allocate


def new_array(layout: Layout) -> Array:
    memory = allocator(layout.on_gpu)(layout.nbytes)
    return announced(Array(layout, memory, Storage(memory)))


def announced(array: Array, whole: Array | None = None) -> Array:
    """Tell any tracer of an array that no kernel made: a new one, or a view of `whole`."""
    if (tracer := current.state.tracer) is not None:
        tracer.on_new(array) if whole is None else tracer.on_view(array, whole)
    return array


_C_TYPES = {bool: ffi.typeof("uint8_t *"), int: ffi.typeof("int64_t *"), float: ffi.typeof("double *")}
_NO_STORAGE = Storage(None)


def number_array(number: float) -> Array:
    kind = type(number)
    try:
        return Array(NUMBERS[kind], ffi.new(_C_TYPES[kind], number), _NO_STORAGE)
    except OverflowError:
        raise OverflowError("an integer operand does not fit in 64 bits; write it as a float") from None


def traced_array(number: Traced) -> Array:
    """A number whose storage tells where it came from."""
    array = number_array(float(number.value))
    array.storage = Storage(number)
    return array


@functools.lru_cache(maxsize=1024)
def _copy_plan(source: Layout, target: Layout) -> KernelPlan | None:
    """None where it takes several steps: only a dense block, unchanged, crosses between devices."""
    if not (source.on_gpu or target.on_gpu):
        return KernelPlan("copy", copy_walks(source, target), [0])
    runtime = gpu.machine.runtime()
    if source.on_gpu is target.on_gpu:
        return gpu.GpuKernel(runtime, "copy", copy_walks(source, target), [0])
    if source.is_dense and source.shape == target.shape and source.serves_as(target):
        return gpu.GpuKernel(runtime, "upload" if target.on_gpu else "download", (), [target.nbytes])
    return None
