"""Reads batches from a data set, in the main process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import inbook
from inbook.utils.data._collate import default_collate
from inbook.utils.data.dataset import IterableDataset, Subset, TensorDataset
from inbook.utils.data.sampler import in_batches


@dataclass
class Fetcher:
    """Answers each request with a batch. A request is what the loader's sampler gave."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: int | None
    drop_last: bool
    _stream: Iterator[Any] | None = None

    def start_epoch(self) -> None:
        if isinstance(self.dataset, IterableDataset):
            self._stream = iter(self.dataset)
            if self.batch_size is not None:
                self._stream = in_batches(self._stream, self.batch_size, self.drop_last)

    def fetch(self, request: Any) -> Any:
        """The batch for `request`. A stream ignores the request, and raises StopIteration at its end."""
        if self._stream is not None:
            return self.collate(next(self._stream))
        if not self.batched:
            return self.collate(self.dataset[request])

        dataset, indices = self.dataset, request
        while _indexes_like(dataset, Subset):
            dataset, indices = dataset.dataset, _select(dataset.indices, indices)
        if fetch_many := getattr(dataset, "__getitems__", None):
            return self.collate(fetch_many(indices))
        if self.collate is default_collate and _indexes_like(dataset, TensorDataset):
            indices = _as_list(indices)
            if _are_integers(indices):
                rows = inbook.from_numpy(np.array(indices, dtype=np.int64))
                return [tensor[rows].contiguous() for tensor in dataset.tensors]
        return self.collate([dataset[index] for index in indices])


def _indexes_like(dataset: Any, kind: Any) -> bool:
    """Whether `dataset` is a `kind` with no look-up of its own, which a short cut would skip."""
    return (
        isinstance(dataset, kind)
        and type(dataset).__getitem__ is kind.__getitem__
        and not hasattr(dataset, "__getitems__")
    )


def _as_list(indices: Any) -> list[Any]:
    return indices.tolist() if isinstance(indices, inbook.Tensor) else list(indices)


def _are_integers(indices: list[Any]) -> bool:
    kinds = set(map(type, indices))
    return bool(kinds) and all(kind is int or issubclass(kind, np.integer) for kind in kinds)


def _select(indices: Any, positions: Any) -> list[Any]:
    """A subset's indices at these positions. A position that is a list selects a list."""
    positions = _as_list(positions)
    if isinstance(indices, inbook.Tensor) and _are_integers(positions):
        return _as_list(indices[positions])
    return [_select(indices, each) if isinstance(each, list) else indices[each] for each in positions]
