"""The order in which a data set is visited.

The random samplers draw exactly what PyTorch's draw, and when they do, so that a seeded program
sees the same batches, and the same random numbers after them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import inbook

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

Index_co = TypeVar("Index_co", covariant=True)
Item = TypeVar("Item")

_DRAWS_AT_ONCE = 32


def drawn_from(generator: inbook.Generator | None) -> dict[str, Any]:
    """The options of a draw. It is made where its generator is, whatever the default device."""
    return {"generator": generator, "device": "cpu" if generator is None else generator.device}


def draw_seed(generator: inbook.Generator | None) -> int:
    """A seed for another generator, drawn from this one or from the global one."""
    seed = inbook.empty((), dtype=inbook.int64, device=drawn_from(generator)["device"])
    return int(seed.random_(generator=generator))


def in_batches(items: Iterable[Item], size: int, drop_last: bool) -> Iterator[list[Item]]:
    """Lists of `size` items, then a shorter one of the rest unless `drop_last`."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, size)):
        if len(batch) == size or not drop_last:
            yield batch


def count_batches(length: int, size: int, drop_last: bool) -> int:
    """How many lists `in_batches` makes of `length` items."""
    return (length if drop_last else length + size - 1) // size


def _check_positive(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer, but got {name}={value!r}")


class Sampler(Generic[Index_co]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it knows its length."""

    def __iter__(self) -> Iterator[Index_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__(self)")


class SequentialSampler(Sampler[int]):
    """Every index of `data_source`, from first to last."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices of `data_source` (by default, its length), in a new order on each pass.

    Without `replacement`, no index comes again until all have come.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: inbook.Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement should be True or False, but got {replacement!r}")
        if len(data_source) == 0:
            raise ValueError("Can't shuffle or sample an empty data set (num_samples=0)")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_positive("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The number of indices in a pass. Unless it was given, it follows the data set's length."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, wanted = len(self.data_source), self.num_samples
        generator = self.generator
        if generator is None:
            generator = inbook.Generator().manual_seed(draw_seed(None))
        if self.replacement:
            for start in range(0, wanted, _DRAWS_AT_ONCE):
                count = min(_DRAWS_AT_ONCE, wanted - start)
                yield from inbook.randint(0, size, (count,), **drawn_from(generator)).tolist()
        else:
            # A last permutation is drawn even if none of it is wanted: PyTorch's generator moves on so.
            for start in range(0, wanted + 1, size):
                yield from inbook.randperm(size, **drawn_from(generator))[: wanted - start].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """Each of `indices` once, in a new order on each pass."""

    def __init__(self, indices: Sequence[int], generator: inbook.Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        order = inbook.randperm(len(self), **drawn_from(self.generator))
        yield from map(self.indices.__getitem__, order.tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight.

    There is a weight for each sample, not for each class. Without `replacement`, no index comes twice.
    """

    def __init__(
        self,
        weights: Sequence[float] | inbook.Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: inbook.Generator | None = None,
    ) -> None:
        _check_positive("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement should be True or False, but got {replacement!r}")
        self.weights = inbook.as_tensor(weights, inbook.float64, drawn_from(generator)["device"])
        if self.weights.ndim != 1:
            raise ValueError(
                f"weights should have one dimension, but its shape is {tuple(self.weights.shape)}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        drawn = inbook.multinomial(self.weights, self.num_samples, self.replacement, generator=self.generator)
        yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """The indices of `sampler` in lists of `batch_size`. `drop_last` leaves out a shorter last list."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_positive("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last should be True or False, but got {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]
