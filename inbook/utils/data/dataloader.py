"""The loader: joins a data set, a sampler and a collate function into a stream of batches."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Generic

import inbook
from inbook.core.state import current
from inbook.utils.data._collate import default_collate, default_convert
from inbook.utils.data._fetch import Fetcher
from inbook.utils.data._pool import WorkerPool
from inbook.utils.data.dataset import Dataset, IterableDataset, Sample_co
from inbook.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, count_batches, draw_seed

__all__ = ["DataLoader"]

# Other settings are derived from these, so a later change would be half obeyed.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"})


class DataLoader(Generic[Sample_co]):
    """Batches of a data set. Each `for` loop over the loader is one epoch.

    Args:
        dataset: An `IterableDataset`, or anything with `__getitem__` and `__len__`.
        batch_size: Samples per batch. None hands the samples out one by one, unbatched.
        shuffle: Whether to visit the samples in a new random order in each epoch.
        sampler: The indices to visit, in place of `shuffle`.
        batch_sampler: Each batch's indices, in place of `batch_size`, `shuffle`, `sampler` and `drop_last`.
        num_workers: Processes that prepare batches ahead. With 0, this process does it on demand.
        collate_fn: Makes a batch from a list of samples. The default is `default_collate`.
        pin_memory: A hint for copying to an accelerator. On the CPU it changes nothing, as in PyTorch.
        drop_last: Whether to leave out a last batch that is too short.
        timeout: Seconds to wait for a worker's batch. 0 waits for ever.
        worker_init_fn: Called in each worker with its number, after it is seeded.
        multiprocessing_context: How to start workers. Only the default, "fork", can reach a class
            defined in a notebook.
        generator: The source of the shuffling and of the workers' seeds.
        prefetch_factor: Batches that each worker prepares ahead (2 by default).
        persistent_workers: Whether workers, with their copies of the data set, outlive an epoch.
        pin_memory_device: The accelerator that `pin_memory` is meant for.
        in_order: If False, a batch is handed out as soon as any worker has one.
    """

    def __init__(
        self,
        dataset: Dataset[Sample_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: inbook.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_worker_options(
            num_workers, timeout, prefetch_factor, persistent_workers, multiprocessing_context
        )
        if isinstance(dataset, IterableDataset):
            _reject(
                "an IterableDataset, which has its own order",
                shuffle=bool(shuffle),
                sampler=sampler is not None,
                batch_sampler=batch_sampler is not None,
            )
        if batch_sampler is not None:
            _reject(
                "batch_sampler, which decides the batches alone",
                batch_size=batch_size != 1,
                shuffle=bool(shuffle),
                sampler=sampler is not None,
                drop_last=drop_last,
            )
            batch_size = None
        elif batch_size is None:
            _reject("batch_size=None, which makes no batches", drop_last=drop_last)

        source: Any = dataset  # Dataset declares no __len__, since a stream has none
        if sampler is not None:
            _reject("sampler, which decides the order", shuffle=bool(shuffle))
        elif isinstance(dataset, IterableDataset):
            sampler = _Endless()
        elif shuffle:
            sampler = RandomSampler(source, generator=generator)
        else:
            sampler = SequentialSampler(source)
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset = source
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self._persistent_pool: WorkerPool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and name in vars(self):
            raise ValueError(f"A DataLoader's {name} can't be changed. Make a new DataLoader.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_persistent_pool": None}  # a copy starts its own workers

    @property
    def _requests(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.sampler, _Endless):
            return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)
        return len(self._requests)

    def __iter__(self) -> Iterator[Any]:
        pool = self._persistent_pool
        if pool is None or not pool.running:
            # The sampler starts first, and the seed is drawn even with no workers to use it:
            # PyTorch does both, and a seeded program's later numbers depend on them.
            requests = iter(self._requests)
            base_seed = draw_seed(self.generator)
            batched = self.batch_sampler is not None
            fetcher = Fetcher(self.dataset, self.collate_fn, batched, self.batch_size, self.drop_last)
            if self.num_workers == 0:
                fetcher.start_epoch()
                return _Epoch(self, lambda: fetcher.fetch(next(requests)))
            pool = WorkerPool(
                fetcher,
                count=self.num_workers,
                base_seed=base_seed,
                initialise=self.worker_init_fn,
                context=self.multiprocessing_context or multiprocessing.get_context("fork"),
                timeout=self.timeout,
                in_order=self.in_order,
            )
            if self.persistent_workers:
                self._persistent_pool = pool
        pool.start_epoch(iter(self._requests), self.prefetch_factor or 2)
        return _Epoch(self, pool.next_batch, None if self.persistent_workers else pool.close)


class _Epoch:
    """One pass over a loader. Not a generator, since it must carry on after a sample that raises."""

    _given = 0  # batches

    def __init__(
        self, loader: DataLoader[Any], next_batch: Callable[[], Any], finish: Callable[[], Any] | None = None
    ) -> None:
        self._loader = loader
        self._next_batch = next_batch
        self._finish = finish

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        try:
            batch = self._next_batch()
        except StopIteration:
            if self._finish is not None:
                self._finish()
            raise
        self._given += 1
        if (listener := current.state.listener) is not None:
            listener.on_batch(self._loader, self._given)
        return batch

    def __len__(self) -> int:
        return len(self._loader)


class _Endless:
    """The sampler of a stream, which needs no indices and ends by itself."""

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(None)


def _reject(rival: str, **given: bool) -> None:
    if names := [name for name, is_given in given.items() if is_given]:
        raise ValueError(f"DataLoader can't take {' or '.join(names)} together with {rival}")


def _check_worker_options(
    count: int, timeout: float, prefetch: int | None, persistent: bool, context: object
) -> None:
    if count < 0:
        raise ValueError(f"num_workers must not be negative, but got {count}")
    if timeout < 0:
        raise ValueError(f"timeout must not be negative, but got {timeout}")
    if prefetch is not None and prefetch < 1:
        raise ValueError(f"prefetch_factor must be at least 1, but got {prefetch}")
    if not isinstance(context, BaseContext | str | None):
        raise TypeError(f"multiprocessing_context must be a start method or a context, but got {context!r}")
    if count == 0:
        _reject(
            "num_workers=0, which starts no workers",
            timeout=timeout > 0,
            prefetch_factor=prefetch is not None,
            persistent_workers=persistent,
            multiprocessing_context=context is not None,
        )
