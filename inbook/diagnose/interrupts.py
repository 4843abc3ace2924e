"""Puts off Ctrl-C from the start of backward() to the next forward pass, so no update is left half done."""

from __future__ import annotations

import signal
import threading
from time import monotonic
from types import FrameType
from typing import Any

LONGEST_WAIT = 0.5  # seconds, outside an optimiser's step
LONGEST_STEP = 5.0  # of an update by hand; after this, a second Ctrl-C stops even an optimiser


class Interrupts:
    def __init__(self) -> None:
        self.is_held = self.is_stepping = False
        self.pending: float | None = None  # since when
        self.patience = LONGEST_STEP  # until an optimiser shows that updates are not by hand
        self._outer: Any = None
        self._reminder: threading.Timer | None = None

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread() and callable(
            signal.getsignal(signal.SIGINT)
        ):
            self._outer = signal.signal(signal.SIGINT, self._arrive)

    def remove(self, may_raise: bool) -> None:
        self.is_held = self.is_stepping = False
        if self._outer is not None and signal.getsignal(signal.SIGINT) == self._arrive:
            signal.signal(signal.SIGINT, self._outer)
        if self._reminder is not None:
            self._reminder.cancel()
        if self.pending is not None and may_raise:
            self.deliver()

    def _arrive(self, number: int, frame: FrameType | None) -> None:
        if not (self.is_held or self.is_stepping):
            self.deliver(frame)
        elif self.pending is None:
            self.pending = monotonic()
            # The next forward pass may be far off, or never come.
            self._reminder = threading.Timer(
                self.patience, signal.pthread_kill, (threading.get_ident(), number)
            )
            self._reminder.daemon = True
            self._reminder.start()
        elif self.is_overdue(LONGEST_STEP if self.is_stepping else self.patience):
            self.deliver(frame)

    def is_overdue(self, limit: float = LONGEST_WAIT) -> bool:
        return self.pending is not None and monotonic() - self.pending >= limit

    def deliver(self, frame: FrameType | None = None) -> None:
        self.pending, self.is_held = None, False
        if self._reminder is not None:
            self._reminder.cancel()
        self._outer(signal.SIGINT, frame)
