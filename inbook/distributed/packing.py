"""Lays tensors end to end, so that one message carries them all, and puts the values back."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import inbook
from inbook._tensor import Tensor
from inbook.core.array import Array, memory_of
from inbook.core.layout import Layout, contiguous
from inbook.core.source import calling_source
from inbook.core.state import current


def _is_unheard() -> bool:
    """If so, copies can go array by array. An op for each costs ten times the Python."""
    state = current.state
    return not (state.tracer or state.observer or state.listener or state.before_write)


@functools.lru_cache(maxsize=1024)
def _packed(layout: Layout) -> Layout:
    return contiguous(layout.dtype, layout.shape).on(layout.on_gpu)


def _parts(values: Tensor, tensors: Sequence[Tensor]) -> Iterator[tuple[Array, Array]]:
    """Each tensor's array, and its stretch of `values`."""
    start = 0
    for array in (each._array for each in tensors):
        yield array, values._array.view(_packed(array.layout), start)
        start += array.layout.numel


def _fit_together(first: Tensor, tensors: Sequence[Tensor]) -> bool:
    kind = _kind(first)
    return all(_kind(each) == kind for each in tensors)


def _kind(tensor: Tensor) -> tuple[int, bool]:
    layout = tensor._array.layout
    return layout.dtype.code, layout.on_gpu


def flat(tensors: Sequence[Tensor]) -> Tensor:
    if not (_is_unheard() and _fit_together(tensors[0], tensors)):
        return inbook.cat([each.detach().reshape(-1) for each in tensors])
    values = tensors[0].new_empty(sum(each._array.layout.numel for each in tensors))
    for array, stretch in _parts(values, tensors):
        stretch.assign(array)
    return values


def spread(values: Tensor, tensors: Sequence[Tensor], *, are_gradients: bool = False) -> None:
    """Undo `flat`. A pending backward doesn't mind the writes, as it doesn't mind those to `.data`."""
    arrays = [each._array for each in tensors]
    if (
        _is_unheard()
        and _fit_together(values, tensors)
        and values.is_contiguous()
        and values.numel() == sum(each.layout.numel for each in arrays)
        and not any(each.layout.repeats_elements or each.storage.is_read_only for each in arrays)
    ):
        origin = "copy_", calling_source()
        for array, stretch in _parts(values, tensors):
            array.assign(stretch)
            memory_of(array).last_change = origin
        return
    for tensor, part in zip(tensors, values.split([each.numel() for each in tensors]), strict=True):
        alias = tensor.detach() if are_gradients else tensor.data
        if alias._array.layout.repeats_elements:  # as an expanded buffer does, which takes each only once
            once = tuple(slice(None if stride else 1) for stride in alias.stride())
            alias[once].copy_(part.view(alias.shape)[once])
        else:
            alias.copy_(part.view(alias.shape))


def in_groups(tensors: Iterable[Tensor]) -> list[list[Tensor]]:
    """Those that can be laid end to end."""
    return [list(group) for _, group in itertools.groupby(sorted(tensors, key=_kind), _kind)]
