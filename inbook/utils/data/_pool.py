"""The main process's side of a DataLoader's workers: starts them, feeds them and stops them."""

from __future__ import annotations

import itertools
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from inbook.utils.data._fetch import Fetcher
from inbook.utils.data._worker import Outcome, WorkerInfo, serve

# Seconds that workers get to finish the batch in hand, which may be writing a file.
_GRACE = 2.0


class _Worker(NamedTuple):
    id: int
    process: BaseProcess
    connection: Connection


class WorkerPool:
    """Processes that fetch batches ahead. They stop at `close()`, or when the pool is dropped.

    Requests are dealt round the workers, and a worker gets a new one for each that it answers.
    Each answers in order, so reading them in turn gives the batches in the sampler's order.
    """

    def __init__(
        self,
        fetcher: Fetcher,
        *,
        count: int,
        base_seed: int,
        initialise: Callable[[int], None] | None,
        context: Any,
        timeout: float,
        in_order: bool,
    ) -> None:
        self._timeout = timeout or None
        self._in_order = in_order
        self._epoch = 0
        self._requests: Iterator[Any] = iter(())
        self._awaited: deque[_Worker] = deque()  # who has each unanswered request, oldest first
        self._workers: list[_Worker] = []
        stop = context.Pipe(duplex=False)
        self.close = weakref.finalize(self, _stop_workers, self._workers, stop, os.getpid())
        for number in range(count):
            info = WorkerInfo(number, count, base_seed + number, fetcher.dataset)
            ours, theirs = context.Pipe()
            with theirs:  # closed here, so that the worker's death reads as the end of the pipe
                arguments = (info, fetcher, initialise, theirs, stop[0])
                process = context.Process(target=serve, args=arguments, daemon=True)
                process.start()
            self._workers.append(_Worker(number, process, ours))

    @property
    def running(self) -> bool:
        return self.close.alive

    def start_epoch(self, requests: Iterator[Any], prefetch: int) -> None:
        """Forget what is left of the last epoch, and give each worker `prefetch` requests."""
        while self._awaited:
            self._receive()
        self._epoch += 1
        self._requests = requests
        for worker in self._workers * prefetch:
            self._ask(worker)

    def next_batch(self) -> Any:
        """The next batch. Raises what its worker raised, or StopIteration at the end of the epoch."""
        if self._awaited and not self.running:
            raise RuntimeError("This epoch's workers were stopped by an earlier error. Start a new epoch.")
        while self._awaited:
            worker, outcome, value = self._receive()
            if outcome is Outcome.EXHAUSTED:
                continue
            self._ask(worker)
            if outcome is Outcome.BATCH:
                return value
            error, trace = value
            error.add_note(f"Raised in DataLoader worker process {worker.id}:\n{trace}")
            try:
                raise error
            finally:
                del error, value  # a cycle through the traceback would keep the workers alive
        raise StopIteration

    def _ask(self, worker: _Worker) -> None:
        for request in itertools.islice(self._requests, 1):
            self._awaited.append(worker)
            self._transfer(worker, worker.connection.send, (self._epoch, request))

    def _receive(self) -> tuple[_Worker, Outcome, Any]:
        candidates = [self._awaited[0]] if self._in_order else self._awaited
        by_connection: dict[Any, _Worker] = {worker.connection: worker for worker in candidates}
        try:
            ready = wait(by_connection, self._timeout)
            if not ready:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
        except BaseException:
            self.close()
            raise
        worker = by_connection[ready[0]]
        outcome, value = self._transfer(worker, worker.connection.recv)
        self._awaited.remove(worker)
        return worker, outcome, value

    def _transfer(self, worker: _Worker, move: Callable[..., Any], *message: Any) -> Any:
        """Send or receive. A pipe is useless after half a message, so any failure stops the pool."""
        try:
            return move(*message)
        except (EOFError, OSError) as error:
            self.close()
            raise RuntimeError(
                f"DataLoader worker {worker.id} (pid {worker.process.pid}) exited unexpectedly, with code "
                f"{worker.process.exitcode}. It may have run out of memory. Try num_workers=0 to see why."
            ) from error
        except BaseException:
            self.close()
            raise


def _stop_workers(workers: list[_Worker], stop: tuple[Connection, Connection], owner: int) -> None:
    if os.getpid() != owner:  # a forked process has copies of the pools, which aren't its to stop
        return
    stop[1].send(None)  # nobody takes it out, so every worker sees it
    deadline = time.monotonic() + _GRACE
    try:
        for worker in workers:
            worker.process.join(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()
            worker.connection.close()
        for end in stop:
            end.close()
