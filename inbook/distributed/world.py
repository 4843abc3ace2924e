"""This process among the others. Every wait is here, so that none lasts for ever or is deaf to Ctrl-C."""

from __future__ import annotations

import collections
import itertools
import os
import pickle
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import inbook
from inbook._tensor import Tensor
from inbook.distributed import nccl
from inbook.distributed.engine import Engine, ReduceOp, Work

SPIN_SECONDS = 0.1  # after which a waiting rank sleeps between looks
ENDING = "has ended"
DRIFT_FIX = "Give every rank the same optimiser and schedule, and call the wrapper, not its module."

Awaited = Callable[[], Tensor]


class DistError(RuntimeError):
    """A rank has failed, stalled or died, or the ranks don't agree on what they are doing."""


class Header(NamedTuple):
    """Each exchange starts with one from every rank. MPI itself would mix up calls that don't match."""

    doing: str
    figures: tuple[float, ...] = (0, 0, 0, 0)


_TEXT_BYTES = 160
_HEADER = struct.Struct(f"{_TEXT_BYTES}s4d")


class Drift(NamedTuple):
    step: int
    rank: int
    weight: str
    distance: float  # from rank 0's, over its size

    def __str__(self) -> str:
        whose = f"rank {self.rank}'s {self.weight}"
        return f"After step {self.step:,}, {whose} is {self.distance:.2%} away from rank 0's."


class World:
    """`comm` is MPI's communicator, or None for a process that is alone."""

    def __init__(self, comm: Any, backend: str, timeout: float, local_rank: int = 0) -> None:
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1
        self.backend, self.timeout, self.local_rank = backend, timeout, local_rank
        self.seconds, self.bytes_sent, self.drift = 0.0, 0, list[Drift]()
        self.is_watched = False  # if so, drift is a finding and not a warning
        self.failure = ""  # after which its messages are out of step for good
        self.models = itertools.count()  # numbers the wrappers, alike on every rank
        self.under_way: dict[int, Work] = {}
        self._doing, self._is_waiting = "", False
        self._nccl: Engine | None = None
        if comm:
            from inbook.distributed.mpi import Mpi
            from inbook.distributed.roll_call import RollCall

            self._mpi, self._roll_call = Mpi(comm.Dup()), RollCall(comm.Dup(), lambda: self._is_waiting)

    def close(self) -> None:
        if self.size > 1:
            self._roll_call.stop()
            if not (self.failure or self.under_way):
                self._mpi.comm.Free()
                self._roll_call.comm.Free()

    @contextmanager
    def communicating(self) -> Iterator[None]:
        if self.failure:
            raise DistError(f"the ranks are out of step, since an exchange {self.failure}")
        start = time.perf_counter()
        try:
            yield
        except BaseException as error:
            self.failure = f"ended with {type(error).__name__}"
            raise
        finally:
            self.seconds += time.perf_counter() - start

    def poll(self) -> None:
        """MPI moves data only while it is called."""
        for work in self.under_way.values():
            work.is_done()

    def _wait(self, work: Work) -> None:
        start, self._is_waiting = time.monotonic(), True
        while not work.is_done():
            waited = time.monotonic() - start
            if waited > self.timeout and self._doing != ENDING:
                stalled = f"rank {self.rank} {self._doing}, and has waited {self.timeout:g} s for the others"
                advice = "If that is not too long, give a longer timeout."
                raise DistError(f"{stalled}\n{self._roll_call.describe_the_late()}\n{advice}")
            os.sched_yield() if waited < SPIN_SECONDS else time.sleep(min(waited / 500, 0.02))
        self._is_waiting = False

    def _awaited(self, started: Work, sent: float) -> Awaited:
        self.bytes_sent += round(sent)
        self.under_way[id(started)] = started

        def result() -> Tensor:
            work: Work | Tensor = started
            while isinstance(work, Work):
                self.under_way[id(started)] = work
                self._wait(work)
                work = work.then()
            del self.under_way[id(started)]
            return work

        return result

    def _engine(self, tensor: Tensor) -> Engine:
        if not (tensor.is_cuda and self.backend == "nccl"):
            return self._mpi
        self._nccl = self._nccl or nccl.Nccl(self.rank, self.size, self.share)
        return self._nccl

    # Each of these starts a transfer, and may write over its tensor. Bytes are counted as a ring sends them.

    def reduce(self, tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> Awaited:
        sent = 2 * tensor._array.layout.nbytes * (self.size - 1) / self.size
        return self._awaited(self._engine(tensor).reduce(tensor.contiguous(), op), sent)

    def gather(self, tensor: Tensor) -> Awaited:
        sent = tensor._array.layout.nbytes * (self.size - 1)
        return self._awaited(self._engine(tensor).gather(tensor.contiguous()), sent)

    def broadcast(self, tensor: Tensor, source: int) -> Awaited:
        sent = tensor._array.layout.nbytes * (self.size - 1) / self.size
        return self._awaited(self._engine(tensor).broadcast(tensor.contiguous(), source), sent)

    def announce(self, header: Header) -> Callable[[], list[Header]]:
        """The result raises unless all the ranks are doing the same."""
        self._doing = header.doing
        if len(text := header.doing.encode()) > _TEXT_BYTES:  # a difference in the rest must still show
            text = text[: _TEXT_BYTES - 12] + b"... %08x" % zlib.crc32(text)
        gathered = self.gather(_as_tensor(_HEADER.pack(text, *header.figures)))

        def headers() -> list[Header]:
            rows = _HEADER.iter_unpack(gathered().numpy().tobytes())
            found = [
                Header(doing.rstrip(b"\0").decode(errors="ignore"), tuple(rest)) for doing, *rest in rows
            ]
            if len({each.doing for each in found}) > 1:
                raise DistError(_disagreement(found))
            return found

        return headers

    def share(self, value: Any, source: int = 0) -> Any:
        """The source's Python object."""
        packed = _as_tensor(pickle.dumps(value if self.rank == source else None))
        length = int(self.broadcast(inbook.tensor(len(packed)), source)())
        packed = self.broadcast(packed if self.rank == source else packed.new_empty(length), source)()
        return value if self.rank == source else pickle.loads(packed.numpy().tobytes())


def _as_tensor(data: bytes) -> Tensor:
    return inbook.from_numpy(np.frombuffer(bytearray(data), np.uint8))


def _disagreement(headers: list[Header]) -> str:
    ranks = collections.defaultdict(list)
    for rank, header in enumerate(headers):
        ranks[header.doing].append(rank)
    lines = [
        f"\n  rank {first}{f', like {len(rest)} more,' * bool(rest)} {doing}"
        for doing, (first, *rest) in ranks.items()
    ]
    is_uneven = any("gradients" in doing for doing in ranks) and not all(
        "gradients" in doing for doing in ranks
    )
    advice = (
        "\nIf some ranks have more batches than others, put the loop under `with model.join():`." * is_uneven
    )
    return f"the ranks are out of step:{''.join(lines)}{advice}"


class _Present:
    """It has slots, so a compiled step doesn't guard the world's changing counts."""

    __slots__ = ("world",)

    def __init__(self) -> None:
        self.world: World | None = None


present = _Present()


def the_world(caller: str, group: object = None) -> World:
    if group is not None:
        raise NotImplementedError(f"{caller}: the only group is that of all the ranks; leave out `group`")
    if present.world is None:
        raise ValueError(
            f"{caller}: the process group has not been initialised; call init_process_group() first"
        )
    return present.world
