"""Shapes and strides. A `Layout` is interned, so comparing or hashing one costs a pointer's worth."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, overload

from inbook.backend.library import lib
from inbook.core import dtypes
from inbook.core.dtypes import dtype

Shape: TypeAlias = tuple[int, ...]
MAX_RANK: int = lib.IB_MAX_RANK


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of integers."""

    __slots__ = ()
    __module__ = "inbook"

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        return super().__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """Return the number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Size(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Size:
        return Size((*self, *other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Layout:
    """How a tensor's elements lie in memory. Strides count elements, and are never negative.

    A `hidden` layout is channels-last in memory, for the convolutions' sake, but reports itself as
    contiguous, as PyTorch's would be. `Array.reveal` makes that true before anyone can tell.

    The device is part of a layout, so that it is part of every plan's key at no cost.
    """

    def __init__(
        self, dtype: dtype, shape: Shape, strides: Shape, hidden: bool, on_gpu: bool, is_number: bool = False
    ):
        if len(shape) > MAX_RANK:
            raise RuntimeError(f"a tensor may have at most {MAX_RANK} dimensions, got {len(shape)}")
        if min(shape, default=0) < 0:
            raise RuntimeError(f"a size can't be negative, got shape {shape}")
        if 0 in shape and math.prod(filter(None, shape)) >= 2**62:
            raise RuntimeError(f"the strides of shape {shape} don't fit in 64 bits")
        if math.prod(shape) >= 2**62:
            raise MemoryError(
                f"a tensor of shape {shape} would take {math.prod(shape) * dtype.itemsize:,} bytes"
            )
        self.dtype, self.shape, self.strides, self.hidden = dtype, shape, strides, hidden
        self.on_gpu = on_gpu
        self.is_number = is_number  # a Python number, which yields to a tensor's dtype
        self.size = Size(shape)
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        self.nbytes = span * dtype.itemsize if self.numel else 0
        # The dimensions from the slowest in memory to the fastest. Those that don't move stay put.
        moving = [d for d in range(self.ndim) if shape[d] > 1 and strides[d]]
        by_stride = iter(sorted(moving, key=lambda d: -strides[d]))
        self.order = [next(by_stride) if d in moving else d for d in range(self.ndim)]
        self.is_contiguous = self.has_strides(strides_in_order(shape, range(self.ndim)))
        # Dense: no gaps and no overlaps, in whatever order.
        self.is_dense = self.is_contiguous or self.has_strides(strides_in_order(shape, self.order))
        self.repeats_elements = not self.is_dense and len(moving) < sum(size > 1 for size in shape)

    def has_strides(self, strides: Shape) -> bool:
        """Whether these strides would put every element where it is."""
        pairs = zip(self.shape, self.strides, strides, strict=True)
        return self.numel == 0 or all(mine == other for size, mine, other in pairs if size != 1)

    def serves_as(self, wanted: Layout) -> bool:
        """On whichever device."""
        return self is wanted or (self.dtype is wanted.dtype and self.has_strides(wanted.strides))

    @property
    def reported(self) -> Layout:
        """The layout that a user is told of."""
        return contiguous(self.dtype, self.shape).on(self.on_gpu) if self.hidden else self

    def like(self, dtype: dtype | None = None) -> Layout:
        """A dense layout in the same memory order."""
        strides = self.strides if self.is_dense else strides_in_order(self.shape, self.order)
        return strided(dtype or self.dtype, self.shape, strides, self.hidden, self.on_gpu)

    def on(self, gpu: bool) -> Layout:
        """The same, on the GPU or on the CPU."""
        return self if gpu is self.on_gpu else strided(self.dtype, self.shape, self.strides, self.hidden, gpu)

    def broadcast_strides(self, shape: Shape) -> Shape:
        own = tuple(stride if size != 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True))
        return (0,) * (len(shape) - self.ndim) + own

    def __repr__(self) -> str:
        marks = ", hidden" * self.hidden + ", cuda" * self.on_gpu
        return f"Layout({self.dtype.name}, {self.shape}, {self.strides}{marks})"


_interned: weakref.WeakValueDictionary[object, Layout] = weakref.WeakValueDictionary()


def strided(
    dtype: dtype, shape: Sequence[int], strides: Sequence[int], hidden: bool = False, on_gpu: bool = False
) -> Layout:
    key = (dtype, tuple(shape), tuple(strides), hidden, on_gpu)
    return _interned.get(key) or _interned.setdefault(key, Layout(*key))


def strides_in_order(shape: Sequence[int], order: Sequence[int]) -> Shape:
    """Dense strides, given the dimensions from the slowest to the fastest."""
    strides, step = [0] * len(shape), 1
    for d in reversed(order):
        strides[d] = step
        step *= shape[d] or 1
    return tuple(strides)


def in_order(dtype: dtype, shape: Sequence[int], order: Sequence[int]) -> Layout:
    return strided(dtype, shape, strides_in_order(shape, order))


def contiguous(dtype: dtype, shape: Sequence[int]) -> Layout:
    return in_order(dtype, shape, range(len(shape)))


def channels_last(dtype: dtype, shape: Sequence[int], *, hidden: bool) -> Layout:
    """Dimension 1 fastest."""
    layout = in_order(dtype, shape, (0, *range(2, len(shape)), 1))
    if not hidden:
        return layout
    return contiguous(dtype, shape) if layout.is_contiguous else strided(dtype, shape, layout.strides, True)


NUMBERS = {
    kind: Layout(dtypes.as_dtype(kind), (), (), False, False, is_number=True) for kind in (bool, int, float)
}


class Walk(NamedTuple):
    """What a kernel is told of an operand: the loops that visit its elements."""

    dtype: dtype
    shape: Shape
    strides: Shape


def merged_walks(shape: Sequence[int], *operands: tuple[dtype, Sequence[int]]) -> list[Walk]:
    """Walks over one shape, with neighbouring loops merged wherever all the strides allow."""
    sizes: list[int] = []
    steps: list[list[int]] = []
    for d, size in enumerate(shape):
        if size == 1:
            continue
        here = [strides[d] for _, strides in operands]
        if steps and steps[-1] == [size * stride for stride in here]:
            sizes[-1] *= size
            steps[-1] = here
        else:
            sizes.append(size)
            steps.append(here)
    if not sizes:
        return [Walk(dtype, (1,), (1,)) for dtype, _ in operands]
    return [
        Walk(dtype, tuple(sizes), tuple(step[i] for step in steps)) for i, (dtype, _) in enumerate(operands)
    ]


def walk(layout: Layout, shape: Shape | None = None, order: Sequence[int] | None = None) -> Walk:
    """Visits a layout, broadcast to `shape`, with the dimensions nested in `order`."""
    shape = layout.shape if shape is None else shape
    order = range(len(shape)) if order is None else order
    strides = layout.broadcast_strides(shape)
    return merged_walks([shape[d] for d in order], (layout.dtype, [strides[d] for d in order]))[0]


def copy_walks(source: Layout, target: Layout) -> list[Walk]:
    return [walk(each, target.shape, target.order) for each in (source, target)]
