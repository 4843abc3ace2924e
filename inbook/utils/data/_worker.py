"""What runs inside one of a DataLoader's worker processes."""

from __future__ import annotations

import enum
import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

import inbook
from inbook.utils.data._fetch import Fetcher


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker this is, of how many, with its random seed and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Outcome(enum.Enum):
    """A worker answers each request with one of these, and a value."""

    BATCH = enum.auto()
    EXHAUSTED = enum.auto()
    FAILED = enum.auto()  # the value is (exception, its traceback as text)


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a `DataLoader` worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return _info


def serve(
    info: WorkerInfo,
    fetcher: Fetcher,
    initialise: Callable[[int], None] | None,
    connection: Connection,
    stop: Connection,
) -> None:
    """Answer the (epoch, request) pairs from `connection` in order, until `stop` becomes readable."""
    global _info
    _info = info
    # Ctrl-C reaches the whole process group. What follows is for the main process to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # A thread does the sending, so that the next batch is made while this one waits to be read.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(answers, connection), daemon=True).start()

    inbook.set_num_threads(1)
    inbook.set_default_device("cpu")  # a forked process can't use its parent's GPU
    _seed_generators(info)
    current_epoch = None
    while stop not in wait([connection, stop]):
        epoch, request = connection.recv()
        try:
            if initialise is not None:
                initialise(info.id)
                initialise = None
            if epoch != current_epoch:
                fetcher.start_epoch()
                current_epoch = epoch
            answers.put(pickle.dumps((Outcome.BATCH, fetcher.fetch(request)), pickle.HIGHEST_PROTOCOL))
        except StopIteration:
            answers.put(pickle.dumps((Outcome.EXHAUSTED, None)))
        except Exception as error:
            answers.put(_pickle_failure(error))


def _exit_with_parent() -> None:
    """Leave no orphan, even if the main process is killed while the data set is stuck."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _send_all(answers: queue.SimpleQueue[bytes], connection: Connection) -> None:
    while True:
        connection.send_bytes(answers.get())


def _seed_generators(info: WorkerInfo) -> None:
    """Without this, forked workers would all repeat the same random augmentations."""
    random.seed(info.seed)
    inbook.manual_seed(info.seed)
    high, low = divmod(info.seed - info.id, 2**32)
    np.random.seed(np.random.SeedSequence([info.id, low, high, 0]).generate_state(4))


def _pickle_failure(error: Exception) -> bytes:
    trace = "".join(traceback.format_exception(error))
    try:
        answer = pickle.dumps((Outcome.FAILED, (error, trace)))
        pickle.loads(answer)
    except Exception:  # not every exception survives pickling, but its text does
        return pickle.dumps((Outcome.FAILED, (RuntimeError(f"{type(error).__name__}: {error}"), trace)))
    return answer
