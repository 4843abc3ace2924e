"""Collections of samples, and ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import inbook
from inbook.utils.data.sampler import drawn_from

__all__ = ["ConcatDataset", "Dataset", "IterableDataset", "Subset", "TensorDataset", "random_split"]

Sample_co = TypeVar("Sample_co", covariant=True)


class Dataset(Generic[Sample_co]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`.

    It may also define `__getitems__(indices)`, to return a batch's list of samples in one call.
    """

    def __getitem__(self, index: Any) -> Sample_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__(self, index)")

    def __add__(self, other: Dataset[Sample_co]) -> ConcatDataset[Sample_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample_co], Iterable[Sample_co]):
    """A stream of samples. A subclass defines `__iter__`.

    Every worker of a `DataLoader` runs the whole stream, unless it takes a share by `get_worker_info()`.
    """


class TensorDataset(Dataset[tuple["inbook.Tensor", ...]]):
    """Tensors of one length. Sample `i` is the tuple of their rows `i`."""

    def __init__(self, *tensors: inbook.Tensor) -> None:
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, inbook.Tensor):
                raise TypeError(
                    f"TensorDataset takes tensors, but argument {position} is of type "
                    f"{type(tensor).__name__}. Convert it with inbook.as_tensor()."
                )
        if len({tensor.size(0) for tensor in tensors}) > 1:
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in tensors)
            raise AssertionError(f"Size mismatch between tensors: the first dimensions of {shapes} differ")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[inbook.Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Sample_co]):
    """The samples of `dataset` at `indices`, in that order. Nothing is copied."""

    def __init__(self, dataset: Dataset[Sample_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> Sample_co:
        if isinstance(index, list):
            return self.dataset[[self.indices[each] for each in index]]
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample_co]):
    """Several data sets, one after the other. `a + b` makes one too."""

    def __init__(self, datasets: Iterable[Dataset[Sample_co]]) -> None:
        self.datasets: list[Any] = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one data set")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError(
                "ConcatDataset looks samples up by index, so it can't hold an IterableDataset"
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Sample_co:
        if not -len(self) <= index < len(self):
            kind = ValueError if index < 0 else IndexError  # as in PyTorch
            raise kind(f"index {index} is out of range for a ConcatDataset of {len(self)} samples")
        index = index % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        sample: Sample_co = self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]
        return sample

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


def random_split(
    dataset: Dataset[Sample_co], lengths: Sequence[float], generator: inbook.Generator | None = None
) -> list[Subset[Sample_co]]:
    """Deal `dataset` at random into subsets that share no sample.

    `lengths` are counts that add up to `len(dataset)`, or fractions that add up to 1.
    """
    total = len(dataset)  # type: ignore[arg-type]
    if any(length < 0 for length in lengths):
        raise ValueError(f"lengths must not be negative, but got {list(lengths)}")
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for leftover in range(total - sum(counts)):
            counts[leftover % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"Split {counts.index(0)} of {total} samples is empty", stacklevel=2)
    else:
        counts = [int(length) for length in lengths]
        if counts != list(lengths) or sum(counts) != total:
            raise ValueError(
                f"lengths must be whole numbers that add up to the data set's length, {total}, "
                f"or fractions that add up to 1, but got {list(lengths)}"
            )
    order = iter(inbook.randperm(total, **drawn_from(generator)).tolist())
    return [Subset(dataset, list(itertools.islice(order, count))) for count in counts]
