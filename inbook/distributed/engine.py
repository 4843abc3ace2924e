"""What MPI and NCCL are asked to do. Each call returns at once, and may write over its contiguous tensor."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class ReduceOp(enum.Enum):
    """How `all_reduce` combines the ranks' elements."""

    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()


class Work(NamedTuple):
    """A transfer that is under way. It holds the tensors, which must outlive it."""

    is_done: Callable[[], bool]  # asking also moves it on
    then: Callable[[], Tensor | Work]  # once it is done: the result, or a second stage
    held: object = None


class Engine(Protocol):
    def reduce(self, tensor: Tensor, op: ReduceOp) -> Work: ...

    def gather(self, tensor: Tensor) -> Work:
        """The result has a new first dimension, for the ranks."""

    def broadcast(self, tensor: Tensor, source: int) -> Work: ...
