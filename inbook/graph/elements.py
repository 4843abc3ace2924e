"""Reads a tensor of any size a little at a time. No observer hears, and the memory stays as it is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from inbook import _printing
from inbook.core import dtypes
from inbook.core.array import Array
from inbook.core.layout import strided
from inbook.core.state import observed_by
from inbook.core.tensor_base import made_here
from inbook.graph.statistics import Statistics, measure
from inbook.ops.exchange import _Exported, array_from_numpy, on_host
from inbook.ops.indexing import index_select

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_SCANNED = 2**25  # as many elements as can be read with no wait to notice
SAMPLED = 2**16


def part_of(array: Array, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Array:
    """Another walk over the same memory. The strides are the true ones, even for a hidden layout."""
    return array.view(strided(array.layout.dtype, shape, strides, on_gpu=array.layout.on_gpu), offset)


def stored(array: Array) -> np.ndarray:
    """The array's own memory, or a copy of the GPU's. `decoded` makes numbers of a piece of it."""
    return np.asarray(_Exported(on_host(array)))


def decoded(values: np.ndarray, dtype: dtypes.dtype) -> np.ndarray:
    """The same numbers, in a type that both NumPy and JavaScript have."""
    if dtype is dtypes.bfloat16:
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.astype(
        {dtypes.float16: np.float32, dtypes.bool: np.uint8}.get(dtype, values.dtype), copy=False
    )


def distinct(array: Array) -> Array:
    """The array without the repeats that `expand` made."""
    layout = array.layout
    shape = [
        size if stride else min(size, 1) for size, stride in zip(layout.shape, layout.strides, strict=True)
    ]
    return part_of(array, shape, layout.strides)


def sample(array: Array, most: int = SAMPLED) -> np.ndarray:
    """All the elements, flat, or `most` of them from all over the array."""
    layout = array.layout
    if layout.numel <= most:
        return decoded(stored(array).reshape(-1), layout.dtype)
    # A generator of its own, so the sample is the same each time, and the user's stream is untouched.
    places = np.random.default_rng(0).integers(layout.numel, size=most)
    offsets = np.zeros_like(places)
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        places, index = np.divmod(places, size)
        offsets += index * stride
    memory = part_of(array, [layout.nbytes // layout.dtype.itemsize], [1])
    if not layout.on_gpu:
        return decoded(stored(memory)[offsets], layout.dtype)
    with observed_by(None):
        chosen = made_here(array_from_numpy(offsets), "show").cuda()
        return decoded(stored(index_select(made_here(memory, "show"), 0, chosen)._array), layout.dtype)


def _measured(array: Array) -> Statistics:
    return measure(made_here(array, "show"))


class Figures(NamedTuple):
    """The range, mean and deviation are of the finite elements. If `is_sampled`, all are the sample's."""

    minimum: float
    maximum: float
    mean: float
    deviation: float
    nans: int
    infinities: int
    is_sampled: bool

    @property
    def is_centred(self) -> bool:
        """Whether the mean is only rounding error, which differs from one processor to the next."""
        return abs(self.mean) < 1e-6 * self.deviation


def figures_of(array: Array, most_scanned: float = MOST_SCANNED) -> Figures:
    """Exact figures, unless that means reading more than `most_scanned` elements."""
    own = distinct(array)
    is_sampled = own.layout.numel > most_scanned
    repeats = 1 if is_sampled else array.layout.numel // max(own.layout.numel, 1)
    if is_sampled:
        own = array_from_numpy(sample(own).astype(np.float64), dtypes.float64)
    found = _measured(own)
    nans, infinities = int(found.nans) * repeats, int(found.infinities) * repeats
    return Figures(found.minimum, found.maximum, found.mean, found.deviation, nans, infinities, is_sampled)


def first_broken(array: Array) -> list[int]:
    """The index of the first NaN, or else of the first infinity, found by halving. There must be one."""
    array = distinct(array)
    kind = "nans" if _measured(array).nans else "infinities"
    shape, strides = list(array.layout.shape), array.layout.strides
    index, offset = [0] * len(shape), 0
    for axis, stride in enumerate(strides):
        while (size := shape[axis]) > 1:
            shape[axis] = half = size // 2
            if not getattr(_measured(part_of(array, shape, strides, offset)), kind):
                shape[axis], index[axis], offset = size - half, index[axis] + half, offset + half * stride
    return index


def _figures_line(tensor: Tensor) -> str:
    found = figures_of(tensor._array)
    digits = 4 if tensor.is_floating_point() else 15
    parts: list[str] = []
    if not math.isnan(found.minimum):
        parts += (
            f"range {found.minimum:.{digits}g} to {found.maximum:.{digits}g}",
            f"mean {'≈0' if found.is_centred else format(found.mean, '.4g')}",
        )
    if tensor.is_floating_point():
        parts.append(f"{found.nans:,} NaN")
    if found.infinities:
        parts.append(f"{found.infinities:,} inf")
    source = f" (in a sample of {SAMPLED:,})" if found.is_sampled else ""
    return f"{'×'.join(map(str, tensor.shape))} {tensor.dtype.name}: {', '.join(parts)}{source}"


def display_bundle(tensor: Tensor, include: Any = None, exclude: Any = None) -> dict[str, str] | None:
    """IPython's hook: a tensor that prints shortened gets a line of figures. None leaves it to `repr`."""
    options = _printing._options
    try:
        layout = tensor._array.layout
    except ValueError:  # a lazy tensor, which has no elements yet
        return None
    if layout.numel <= options.threshold or max(layout.shape, default=0) <= 2 * options.edgeitems:
        return None
    return {"text/plain": f"{tensor!r}\n{_figures_line(tensor)}"}
