"""Shares a data set out among the ranks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized

import inbook
from inbook.utils.data.sampler import Sampler, count_batches

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """This rank's share of the indices. Call `set_epoch` before each epoch, or all will have the same order.

    The shares are made equal by repeating a few indices, or with `drop_last` by leaving a few out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = inbook.distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = inbook.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"DistributedSampler: there is no rank {self.rank} among {self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = (
            dataset,
            shuffle,
            seed,
            drop_last,
            0,
        )
        self.num_samples = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        order = list(range(len(self.dataset)))
        if self.shuffle:
            generator = inbook.Generator().manual_seed(self.seed + self.epoch)
            order = inbook.randperm(len(order), generator=generator, device="cpu").tolist()
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the next shuffle. Every rank must give the same number."""
        self.epoch = epoch
