"""Finds the rank that keeps the others waiting. A thread in each tells whoever asks where its program is."""

from __future__ import annotations

import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

from mpi4py import MPI

from inbook.core.source import is_inbooks

PAUSE_SECONDS, ANSWER_SECONDS = 0.2, 1.5
MOST_NAMED, MOST_FRAMES = 4, 12
_QUESTION, _ANSWER = 1, 2


def _users_stack(frame: FrameType | None) -> str:
    frames = []
    for each, line in traceback.walk_stack(frame):
        if each.f_globals.get("__name__") == "inbook.launching.rank":
            break  # beyond lies ipyparallel
        if not is_inbooks(each.f_code):
            frames.append((each, line))
    return "".join(traceback.StackSummary.extract(reversed(frames[:MOST_FRAMES])).format()).rstrip()


class RollCall:
    def __init__(self, comm: MPI.Intracomm, is_waiting: Callable[[], bool]) -> None:
        self.comm, self.is_waiting = comm, is_waiting
        self._trainer, self._stop = threading.get_ident(), threading.Event()
        self._sent: list[MPI.Request] = []
        self._thread = threading.Thread(target=self._answer, name="inbook roll call", daemon=True)
        if MPI.Query_thread() == MPI.THREAD_MULTIPLE:
            self._thread.start()

    def _answer(self) -> None:
        while not self._stop.wait(PAUSE_SECONDS):
            while question := self.comm.improbe(tag=_QUESTION):
                stack = None if self.is_waiting() else _users_stack(sys._current_frames().get(self._trainer))
                self._sent.append(self.comm.isend((self.comm.rank, stack), question.recv(), _ANSWER))

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()

    def describe_the_late(self) -> str:
        others = [rank for rank in range(self.comm.size) if rank != self.comm.rank]
        self._sent += [self.comm.isend(self.comm.rank, rank, _QUESTION) for rank in others]
        stacks, end = dict[int, str | None](), time.monotonic() + ANSWER_SECONDS
        while len(stacks) < len(others) and time.monotonic() < end:
            answer = self.comm.improbe(tag=_ANSWER)
            stacks.update([answer.recv()]) if answer else time.sleep(0.01)
        lines = [f"rank {rank} doesn't answer" for rank in others if rank not in stacks]
        lines += [
            f"rank {rank} is still at:\n{stack}"
            for rank, stack in sorted(stacks.items())
            if stack is not None
        ]
        rest = [f"and {len(lines) - MOST_NAMED} more"] * (len(lines) > MOST_NAMED)
        return "\n".join(lines[:MOST_NAMED] + rest) or "all the ranks are waiting, so the network may be down"
