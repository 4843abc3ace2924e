"""Turning indices of classes or words into vectors."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import integer
from inbook.ops.comparison import where
from inbook.ops.creation import arange
from inbook.ops.indexing import embedding
from inbook.ops.precision import narrowed, widened
from inbook.ops.requiring import require
from inbook.ops.sorting import searchsorted

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _not_classes(count: int, input: Tensor | None = None) -> Exception:
    rule = f"one_hot: classes must be from 0 to {count - 1}"
    if input is None:
        return RuntimeError(rule)
    lowest, highest = int(input.min()), int(input.max())
    return explained(RuntimeError(f"{rule}, got {lowest if lowest < 0 else highest}"), input=input)


def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Return an int64 row for each class index, with a 1 at that index and 0 elsewhere.

    By default the rows are just long enough for the largest index.
    """
    require_tensor("one_hot", input=input)
    count = integer("num_classes", num_classes)
    if input.dtype is not dtypes.int64:
        message = f"one_hot: expected int64 indices, got {input.dtype.name}; convert them with .long()"
        raise explained(RuntimeError(message), input=input)
    if input.numel():
        count = int(input.max()) + 1 if count == -1 else count
        require((input >= 0) & (input < count), functools.partial(_not_classes, count), input)
    elif count < 1:
        raise explained(RuntimeError("one_hot: an empty input needs num_classes"), input=input)
    return input.new_zeros(*input.shape, count).scatter_(-1, input.unsqueeze(-1), 1)


def _misplaced(count: int, offsets: Tensor | None = None) -> Exception:
    error = RuntimeError(f"embedding_bag: offsets must be integers that rise from 0 to at most {count}")
    return error if offsets is None else explained(error, offsets=offsets)


def _bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags. Indices past the last bag get that number."""
    if input.ndim == 2 and offsets is None:
        return arange(len(input), device=input.device)[:, None].expand(input.shape).flatten(), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        error = ValueError(
            "embedding_bag: expected a 2-D input and no offsets, or a 1-D input with 1-D offsets"
        )
        raise explained(error, input=input, offsets=offsets)
    if offsets.dtype.is_floating_point or len(offsets) < include_last_offset:
        raise _misplaced(len(input), offsets)
    in_order = (offsets[:1] == 0).all() & (offsets <= len(input)).all() & (offsets[1:] >= offsets[:-1]).all()
    require(in_order, functools.partial(_misplaced, len(input)), offsets)
    starts, places = offsets.long(), arange(len(input), device=input.device)
    return searchsorted(starts[1:], places, right=True), len(starts) - include_last_offset


def _largest_in_each(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    # Sorted by value and then by bag, each bag's run starts with its largest.
    by_value = rows.detach().argsort(0, descending=True, stable=True)
    order = by_value.gather(0, bags[by_value].argsort(0, stable=True))
    starts = searchsorted(bags, arange(count + 1, device=bags.device))
    largest = rows.gather(0, order[starts[:-1].clamp(max=len(rows) - 1)])
    return where((starts[1:] > starts[:-1])[:, None], largest, 0)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Return the "mean", "sum" or "max" of the embeddings in each bag, or zeros for an empty one.

    The bags are the rows of a 2-D input, or the runs of a 1-D one that start at `offsets`.
    """
    given = {"offsets": offsets, "per_sample_weights": per_sample_weights}
    require_tensor(
        "embedding_bag", input=input, weight=weight, **{k: v for k, v in given.items() if v is not None}
    )
    if mode not in ("mean", "sum", "max"):
        raise explained(ValueError(f"embedding_bag: mode must be 'mean', 'sum' or 'max', got {mode!r}"))
    bags, count = _bags(input, offsets, include_last_offset)
    words = input.flatten()
    rows = embedding(words, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    rows = widened("embedding_bag", rows)
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            error = ValueError("embedding_bag: per_sample_weights must have the input's shape")
            raise explained(error, input=input, per_sample_weights=per_sample_weights)
        if mode != "sum":
            raise explained(NotImplementedError("embedding_bag: per_sample_weights needs mode='sum'"))
        rows = rows * per_sample_weights.reshape(len(words), 1)
    if padding_idx is not None or include_last_offset or not count:  # finding out waits for a GPU
        kept = bags < count if padding_idx is None else (bags < count) & (words != padding_idx % len(weight))
        if not kept.all():
            rows, bags = rows[kept], bags[kept]
    if mode == "max" and len(rows):
        out = _largest_in_each(rows, bags, count)
    else:
        out = rows.new_zeros(count, rows.shape[1]).index_add_(0, bags, rows)
    if mode == "mean":
        out = out / bags.new_zeros(count).index_add_(0, bags, bags.new_ones(len(bags))).clamp(min=1)[:, None]
    return narrowed(out, weight, "EmbeddingBagBackward0")
