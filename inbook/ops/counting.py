"""Counts and histograms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import integer, real_number
from inbook.ops.comparison import ne
from inbook.ops.copying import cast
from inbook.ops.creation import linspace
from inbook.ops.indexing import index_add_
from inbook.ops.norms import widened
from inbook.ops.reductions import Dims, sum
from inbook.ops.results import named_result
from inbook.ops.sorting import searchsorted

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """Return how many elements are not zero, overall or along some dimensions."""
    require_tensor("count_nonzero", input=input)
    return sum(ne(input, 0), dim)


def _tally(places: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    """In int64 or float64, since float32 stops counting at 2**24."""
    places = places.long()
    amounts = places.new_ones(1).expand(places.shape) if weights is None else weights.detach().double()
    return index_add_(amounts.new_zeros(size), 0, places, amounts)


def _check_weights(function: str, input: Tensor, weights: Tensor | None) -> None:
    if weights is not None:
        require_tensor(function, weights=weights)
        if weights.shape != input.shape:
            error = RuntimeError(f"{function}: expected a weight for each element")
            raise explained(error, input=input, weights=weights)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """Return how often each of 0, 1, 2... occurs, or the sum of its weights."""
    require_tensor("bincount", input=input)
    if input.ndim != 1 or (input.numel() and (input.dtype.category != dtypes.INTEGER or input.amin() < 0)):
        raise explained(
            RuntimeError("bincount: expected a 1-D tensor of integers, none negative"), input=input
        )
    if integer("minlength", minlength) < 0:
        raise RuntimeError(f"bincount: minlength can't be negative, got {minlength}")
    _check_weights("bincount", input, weights)
    counts = _tally(input, max(int(input.amax()) + 1 if input.numel() else 0, minlength), weights)
    return counts.float() if weights is not None and weights.dtype is dtypes.float32 else counts


def _flat_values(function: str, input: Tensor, bins: int) -> Tensor:
    values = widened(function, input)
    if bins <= 0:
        raise RuntimeError(f"{function}: expected at least one bin, got {bins}")
    return values.detach().reshape(-1)


def _span(function: str, values: Tensor, given: Sequence[float] | None, margin: float) -> tuple[float, float]:
    """The outer edges: those given, or the data's, and `margin` wider if they coincide."""
    if given is None:
        given = (values.amin().item(), values.amax().item()) if values.numel() else (0, 1)
    bounds = [real_number("the range", bound) for bound in given]
    if len(bounds) != 2 or not -math.inf < bounds[0] <= bounds[1] < math.inf:
        raise RuntimeError(f"{function}: expected a finite range from low to high, got {bounds}")
    low, high = bounds
    return (low - margin, high + margin) if low == high else (low, high)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Return the counts in equal bins from `min` to `max`; if those are equal, over the data's range."""
    values = _flat_values("histc", input, integer("bins", bins))
    low, high = _span("histc", values, None if min == max else (min, max), margin=1)
    values = values[(values >= low) & (values <= high)]
    places = ((values - low) * bins / (values.new_full((), high) - low)).long()
    return cast(_tally(places.clamp(0, bins - 1), bins), input.dtype)


def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """Return (hist, bin_edges). `bins` is a count or a tensor of edges; the last bin includes its end."""
    count = bins.numel() - 1 if is_a_tensor(bins) else integer("bins", bins)
    values = _flat_values("histogram", input, count)
    _check_weights("histogram", input, weight)
    if not is_a_tensor(bins):
        low, high = _span("histogram", values, range, margin=0.5)
        edges = linspace(low, high, count + 1, dtype=input.dtype, device=input.device)
    elif range is not None:
        raise TypeError("histogram() takes either a tensor of edges or a range, not both")
    elif bins.ndim != 1 or bins.dtype is not input.dtype:
        raise explained(
            RuntimeError("histogram: the edges must be 1-D, of the input's dtype"), input=input, bins=bins
        )
    else:
        edges = bins.detach().clone()
    inside = (values >= edges[0]) & (values <= edges[-1])
    places = searchsorted(edges[1:-1], values[inside], right=True)
    totals = _tally(places, count, None if weight is None else weight.reshape(-1)[inside])
    if density:
        totals = totals.double() / totals.sum() / (edges[1:] - edges[:-1])
    return named_result("histogram", hist=cast(totals, input.dtype), bin_edges=edges)
