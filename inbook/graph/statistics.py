"""A tensor's figures, from one kernel call. It bypasses `apply`, so no history or observer sees it."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from inbook.backend import gpu
from inbook.backend.library import CData, KernelPlan, ffi
from inbook.core.layout import Layout, Walk, walk
from inbook.core.state import current

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.core.array import Array

# These follow `measurement` in kernels/cpu/measure.c.
BINS, MOST_LISTED = 24, 32
_FIGURES = struct.Struct(f"8d{2 * BINS}s{2 * BINS}s")
_RECORD = ffi.typeof(f"double[{_FIGURES.size // 8 + MOST_LISTED}]")


class Statistics(NamedTuple):
    """The range and the means leave out NaN and infinity, and are NaN if nothing else is there."""

    elements: int
    nans: float
    infinities: float
    zeros: float
    minimum: float
    maximum: float
    mean: float
    deviation: float
    finite_mean_size: float
    # Each histogram is BINS 16-bit counts, of a sample of up to 2,048 elements.
    by_value: bytes  # evenly from the minimum to the maximum
    by_size: bytes  # of those that aren't zero, by powers of two, down from that of the largest
    numbers: tuple[float, ...]  # all of a small tensor, in row-major order

    @property
    def mean_size(self) -> float:
        """The mean of |element|, which a NaN or an infinity takes over."""
        return math.nan if self.nans else math.inf if self.infinities else self.finite_mean_size

    @property
    def figure(self) -> float:
        """One number to stand for the tensor: a scalar's own value, or else the mean size."""
        return self.numbers[0] if self.elements == 1 else self.mean_size

    def size_counts(self) -> list[tuple[int, int]]:
        """Pairs (exponent, count): how much of the sample has a size from 2**exponent to twice that."""
        top = math.frexp(max(self.maximum, -self.minimum))[1] - 1
        return [
            (top - place, count) for place, count in enumerate(memoryview(self.by_size).cast("H")) if count
        ]


def _kernel(name: str, walks: Sequence[Walk], attribute: int, on_gpu: bool) -> KernelPlan:
    if on_gpu:
        return gpu.GpuKernel(gpu.machine.runtime(), name, walks, [attribute])
    return KernelPlan(name, walks, [attribute])


@functools.lru_cache(maxsize=64)
def _download_plan(size: int) -> KernelPlan:
    return _kernel("download", (), size, True)


def _fill(record: CData, plan: KernelPlan, pointers: list[CData]) -> None:
    """Run a kernel that has `record` among its operands. The GPU is given a twin of that, to copy back."""
    context = current.state.context
    if type(plan) is KernelPlan:
        plan.function(context, plan.pointer, pointers)
        return
    twin, download = gpu.machine.runtime().allocate(ffi.sizeof(record)), _download_plan(ffi.sizeof(record))
    plan.function(context, plan.pointer, [twin if each is record else each for each in pointers])
    download.function(context, download.pointer, (twin, record))


@functools.lru_cache(maxsize=1024)
def _plan(layout: Layout, roughly: bool) -> KernelPlan:
    order = layout.order if layout.numel > MOST_LISTED else None
    return _kernel("measure", [walk(layout, order=order)], roughly, layout.on_gpu)


def measure(tensor: Tensor, roughly: bool = False) -> Statistics:
    """The figures of a tensor of any dtype and layout; `roughly`, from 512 of its elements."""
    array, record = tensor._array, ffi.new(_RECORD)
    layout, pointer = array.layout, array.pointer
    _fill(record, _plan(layout, roughly), [pointer, record])
    count = layout.numel
    numbers = tuple(ffi.unpack(record + _FIGURES.size // 8, count)) if count <= MOST_LISTED else ()
    return Statistics._make((count, *_FIGURES.unpack_from(ffi.buffer(record)), numbers))


@functools.lru_cache(maxsize=64)
def _distances_plan(layouts: tuple[Layout, ...], has_others: bool) -> KernelPlan:
    count = len(layouts) // (1 + has_others)
    orders = [layout.order for layout in layouts[:count]] * (1 + has_others)
    walks = [walk(each, order=order) for each, order in zip(layouts, orders, strict=True)]
    return _kernel("distances", walks, count, any(layout.on_gpu for layout in layouts))


def distances(arrays: Sequence[Array], others: Sequence[Array] = ()) -> list[float]:
    """Each array's Euclidean distance from its fellow among `others`, or else from zero, in one call."""
    found, every = ffi.new("double[]", len(arrays)), (*arrays, *others)
    if len({array.layout.on_gpu for array in every}) > 1:
        return _distances_on_both(arrays, others)
    plan = _distances_plan(tuple([array.layout for array in every]), bool(others))
    _fill(found, plan, [found, *[array.pointer for array in every]])
    return list(found)


def _distances_on_both(arrays: Sequence[Array], others: Sequence[Array]) -> list[float]:
    """A model may be split between the devices, or be moved while it is watched."""
    fellows = [
        y if y.layout.on_gpu is x.layout.on_gpu else y.converted(y.layout.like().on(x.layout.on_gpu))
        for x, y in zip(arrays, others, strict=False)
    ]
    found: dict[int, float] = {}
    for on_gpu in (False, True):
        places = [place for place, array in enumerate(arrays) if array.layout.on_gpu is on_gpu]
        part = distances([arrays[at] for at in places], [fellows[at] for at in places if fellows])
        found.update(zip(places, part, strict=True))
    return [found[place] for place in range(len(arrays))]


class GradientCheck:
    """Whether these tensors' gradients are all finite, for a caller that asks at every step."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.tensors, self._layouts = tensors, list[Layout]()
        self._found = ffi.new("double[]", len(tensors))

    def passes(self, context: CData) -> bool:
        layouts, pointers = [], [self._found]
        for tensor in self.tensors:
            if (gradient := tensor._grad) is not None:
                layouts.append(gradient._array.layout)
                pointers.append(gradient._array.pointer)
        if layouts != self._layouts:
            if any(layout.on_gpu for layout in layouts):
                return (
                    sum(distances([x._grad._array for x in self.tensors if x._grad is not None])) < math.inf
                )
            self._layouts, self._plan = layouts, _distances_plan(tuple(layouts), False)
            pointers[0] = self._found = ffi.new("double[]", len(layouts))
        if not layouts:
            return True
        self._plan.function(context, self._plan.pointer, pointers)
        return bool((self._found[0] if len(layouts) == 1 else sum(self._found)) < math.inf)
