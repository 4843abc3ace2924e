"""`launch`."""

from __future__ import annotations

import contextlib
import datetime
import importlib.util
import pickle
import signal
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

if lacking := [
    name for name in ("cloudpickle", "ipyparallel", "mpi4py") if not importlib.util.find_spec(name)
]:
    raise ModuleNotFoundError(f"launch needs inbook's `distributed` extra, for {lacking[0]}", name=lacking[0])

import ipyparallel

from inbook import _watch
from inbook._run import Run
from inbook.core.errors import type_name
from inbook.distributed.joining import seconds_of
from inbook.distributed.world import DistError
from inbook.launching import rank, shipping
from inbook.launching.local import LocalCluster, local_cluster
from inbook.launching.rank import Outcome, Role
from inbook.launching.relay import Gathering

Result = TypeVar("Result")

MOST_LOCAL_RANKS = 256
LOOK_SECONDS, SHOW_SECONDS = 0.05, 0.3
GRACE_SECONDS = 0.5  # after a failure, for the rank that is really at fault to be heard
ANSWER_SECONDS = 120
STOP_SECONDS = 5  # for a cluster's ranks to obey an interrupt


class _Job:
    """The notebook's side: it passes on what the ranks print and watch, until all are done or one fails."""

    def __init__(self, client: Any, engines: list[int], local: LocalCluster | None) -> None:
        self.client, self.engines, self.local = client, engines, local
        self.calls: list[Any] = []
        self.runs: list[Gathering] = []
        self._printed: dict[tuple[int, str], int] = {}
        self._taken = [0] * len(engines)

    def _pass_on(self, number: int, metadata: Any, is_last: bool) -> None:
        for name in ("stdout", "stderr"):
            text, start = metadata[name], self._printed.get((number, name), 0)
            end = self._printed[number, name] = len(text) if is_last else max(text.rfind("\n") + 1, start)
            for line in text[start:end].splitlines():
                print(f"[rank {number}] {line}" if number else line, file=getattr(sys, name), flush=True)
        while packed := metadata["data"].pop(str(self._taken[number]), None):
            self._taken[number] += 1
            update = pickle.loads(packed)
            while len(self.runs) <= update.run:
                self.runs.append(Gathering(len(self.engines), _watch.display_for))
            self.runs[update.run].take(number, update)

    def catch_up(self, ending: str | None = None) -> None:
        for number, call in enumerate(self.calls):
            self._pass_on(number, call.metadata, ending is not None)
        for run in self.runs:
            run.show(ending)

    def _outcome(self, call: Any) -> Outcome | None:
        try:
            return call.get(0) if call.ready() else None
        except ipyparallel.error.RemoteError as error:
            role = Role.STOPPED if error.ename == "KeyboardInterrupt" else Role.AT_FAULT
            return Outcome(b"", f"{error.ename}: {error.evalue}", role)
        except ipyparallel.error.EngineError as error:
            return Outcome(error=f"its process died ({error})")

    def wait(self) -> bytes:
        next_show, end = 0.0, float("inf")
        while True:
            is_running = self.local is None or self.local.is_running()
            outcomes = [self._outcome(call) for call in self.calls]
            errors = {number: each for number, each in enumerate(outcomes) if each and each.error}
            if errors or not is_running:
                is_unexplained = is_running and all(each.role is Role.STOPPED for each in errors.values())
                end = min(end, time.monotonic() + (STOP_SECONDS if is_unexplained else GRACE_SECONDS))
            if all(outcomes) or time.monotonic() > end:
                break
            if time.monotonic() > next_show:
                self.catch_up()
                next_show = time.monotonic() + SHOW_SECONDS
            time.sleep(LOOK_SECONDS)
        if errors or not all(outcomes):
            raise DistError(self._blame(outcomes, errors))
        for call in self.calls:
            call.wait_for_output(STOP_SECONDS)
        assert outcomes[0]
        return outcomes[0].result

    def _blame(self, outcomes: list[Outcome | None], errors: dict[int, Outcome]) -> str:
        first = min(errors, key=lambda number: errors[number].role, default=None)
        if self.local and (
            first is None or (errors[first].role is Role.STOPPED and not self.local.is_running())
        ):
            silent = [number for number, each in enumerate(outcomes) if each is None]
            for number in silent:
                if log := self.local.crash_log(number):
                    return f"rank {number} has crashed:\n{log}"
            who = f"rank {silent[0]}" if len(silent) == 1 else "a rank"
            return f"{who} has died with no traceback, as one does that is killed for lack of memory"
        assert first is not None
        return f"rank {first} has failed:\n{errors[first].error}"

    def interrupt(self) -> None:
        """A cluster of the user's own is left ready for the next job."""
        if busy := [
            engine for engine, call in zip(self.engines, self.calls, strict=False) if not call.ready()
        ]:
            self.client.send_signal(signal.SIGINT, targets=busy, block=False)
            self.client.wait(self.calls, STOP_SECONDS)


def _members(client: Any, ranks: int | None, processes: list[int]) -> tuple[list[int], list[int]]:
    """The engines to use, and their ranks in MPI."""
    engines = client.ids[:ranks]
    if len(engines) < (ranks or 1):
        raise ValueError(
            f"launch: the cluster has {len(engines)} engines, which is too few for {ranks or 1} ranks"
        )
    answers = client[engines].apply_async(rank.introduce)
    if not answers.wait(ANSWER_SECONDS):
        raise DistError(f"launch: the engines have not answered in {ANSWER_SECONDS} s; are they busy?")
    members, pids = zip(*answers.get(), strict=True)
    processes += pids
    if len(set(members)) < len(members):
        raise ValueError(
            'launch: the engines must be started together by MPI, as with Cluster(engines="mpi")'
        )
    return engines, list(members)


def launch(
    function: Callable[..., Result],
    /,
    *args: Any,
    ranks: int | None = None,
    cluster: Any = None,
    timeout: datetime.timedelta | float | None = None,
    **kwargs: Any,
) -> Result:
    """Run `function(*args, **kwargs)` on several ranks, and return what it returns on rank 0.

    The ranks start on this machine, or are the MPI engines of `cluster`, an ipyparallel Cluster or Client.
    Their group is ready. What they print and `watch` shows here, and a wrapped model comes back unwrapped.
    """
    if not callable(function):
        raise TypeError(f"launch: expected a function, got {type_name(function)}")
    if not isinstance(cluster, ipyparallel.Cluster | ipyparallel.Client | None):
        raise TypeError(f"launch: cluster must be an ipyparallel Cluster or Client, got {type_name(cluster)}")
    is_count = isinstance(ranks, int) and ranks > 0 and (cluster is not None or ranks <= MOST_LOCAL_RANKS)
    if not is_count and (ranks is not None or cluster is None):
        raise ValueError(f"launch: give ranks=, from 1 to {MOST_LOCAL_RANKS} on this machine; got {ranks!r}")
    seconds, processes = seconds_of(timeout), list[int]()
    try:
        packed, own = shipping.pack((function, args, kwargs))
    except (TypeError, pickle.PicklingError) as error:
        error.add_note(
            "launch sends the function, its arguments and the variables that it uses. Make this inside it."
        )
        raise
    is_aliased = getattr(sys.modules.get("torch"), "__name__", "") == "inbook"
    with contextlib.ExitStack() as stack:
        local = stack.enter_context(local_cluster(ranks or 1, processes)) if cluster is None else None
        client: Any = local.client if local else cluster
        if isinstance(client, ipyparallel.Cluster):
            client = stack.enter_context(client.connect_client_sync())
        engines, members = _members(client, ranks, processes)
        job, ending = _Job(client, engines, local), "failed"
        try:
            settings = members, seconds, is_aliased, local and local.home()
            job.calls += (client[engine].apply_async(rank.run, packed, *settings) for engine in engines)
            result, ending = job.wait(), "finished"
        except KeyboardInterrupt:
            ending = "interrupted"
            raise
        finally:
            job.interrupt() if local is None else None
            job.catch_up(ending)
    return shipping.unpack_result(result, own, [Run(each.record) for each in job.runs])  # type: ignore[no-any-return]
