"""What runs in each of ipyparallel's engines."""

from __future__ import annotations

import contextlib
import enum
import faulthandler
import itertools
import os
import pickle
import sys
import threading
import time
import traceback
from typing import NamedTuple

import psutil
from ipyparallel.engine.datapub import publish_data

import inbook
from inbook import _watch
from inbook.core.source import is_inbooks
from inbook.diagnose.record import Record
from inbook.distributed import joining
from inbook.distributed.world import DistError, present
from inbook.launching import shipping
from inbook.launching.relay import Sender, Update


class Home(NamedTuple):
    """What local ranks take over from the notebook."""

    folder: str
    path: list[str]
    notebook: int  # process ids
    helpers: list[int]
    crash_logs: str  # a folder


class Role(enum.IntEnum):
    """In a failure. The first is the likeliest cause."""

    AT_FAULT = enum.auto()
    WITNESS = enum.auto()  # it found that another had stalled or strayed
    STOPPED = enum.auto()  # as mpiexec stops the others when one dies


class Outcome(NamedTuple):
    result: bytes = b""
    error: str = ""  # a traceback
    role: Role = Role.AT_FAULT


def introduce() -> tuple[int, int]:
    """Its rank among the engines that were started with it, and its process."""
    from mpi4py import MPI

    return MPI.COMM_WORLD.rank, os.getpid()


def _end_with_the_notebook(home: Home) -> None:
    """A kernel that is killed or restarted can't stop its ranks."""
    with contextlib.suppress(psutil.NoSuchProcess):
        notebook = psutil.Process(home.notebook)
        while notebook.is_running() and notebook.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    kill_trees(home.helpers)


def kill_trees(roots: list[int]) -> list[psutil.Process]:
    doomed = []
    for root in roots:
        with contextlib.suppress(psutil.NoSuchProcess):
            doomed += [process := psutil.Process(root), *process.children(recursive=True)]
    for process in sorted(doomed, key=lambda each: each.pid == os.getpid()):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    return doomed


def _settle(home: Home, rank: int) -> None:
    os.chdir(home.folder)
    sys.path[:] = home.path
    faulthandler.enable(os.open(os.path.join(home.crash_logs, str(rank)), os.O_WRONLY | os.O_CREAT), False)
    threading.Thread(target=_end_with_the_notebook, args=(home,), daemon=True).start()


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    own = {
        frame.f_code.co_filename
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if is_inbooks(frame.f_code)
    }
    report.stack[:] = [frame for frame in report.stack if frame.filename not in own] or report.stack
    return "".join(report.format()).rstrip()


def run(packed: bytes, members: list[int], timeout: float, is_aliased: bool, home: Home | None) -> Outcome:
    """`members` are the job's ranks among all the engines'."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD.Create_group(MPI.COMM_WORLD.group.Incl(members))
    records, numbers = list[Record](), itertools.count()

    def publish(update: Update) -> None:
        publish_data({str(next(numbers)): pickle.dumps(update)})

    def relay(record: Record) -> Sender:
        records.append(record)
        return Sender(record, len(records) - 1, comm.rank, publish)

    try:
        _settle(home, comm.rank) if home else None
        inbook.alias_torch() if is_aliased else None
        joining.enter(comm, None, timeout, is_launched=True)
        _watch.relays.append(relay)
        (function, args, kwargs), own = shipping.unpack(packed)
        result = function(*args, **kwargs)
        if present.world:
            joining.destroy_process_group()
        return Outcome(b"" if comm.rank else shipping.pack_result(result, own, records))
    except BaseException as error:
        role = Role.WITNESS if isinstance(error, DistError) else Role.AT_FAULT
        return Outcome(
            b"", _users_traceback(error), Role.STOPPED if isinstance(error, KeyboardInterrupt) else role
        )
    finally:
        _watch.relays.clear()
        joining.forget_the_job()
        if present.world:
            present.world.failure = "was abandoned"
            joining.leave(present.world)
        sys.stdout.flush()
        sys.stderr.flush()
