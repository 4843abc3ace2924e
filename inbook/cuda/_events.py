"""Marks in the GPU's queue, for timing work without waiting for it."""

from __future__ import annotations

from typing import Any

from inbook.backend import gpu
from inbook.core.errors import type_name
from inbook.core.tracer import announce_escape


class Event:
    """A point in the GPU's work. With `blocking`, a thread that waits for it sleeps, and does not spin."""

    __module__ = "inbook.cuda"

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        gpu.machine.choose(None)
        self._is_timed, self._is_blocking = bool(enable_timing), bool(blocking)
        self._recorded: Any = None

    def record(self, stream: None = None) -> None:
        """Put the event after all the work that has been asked for so far."""
        if stream is not None:
            raise TypeError("record: inbook has only the default stream, so leave `stream` out")
        announce_escape("records a CUDA event")
        cuda = gpu.machine.runtime().cupy.cuda
        self._recorded = self._recorded or cuda.Event(self._is_blocking, disable_timing=not self._is_timed)
        self._recorded.record(cuda.Stream.null)

    def query(self) -> bool:
        """Return whether the GPU has reached the event."""
        announce_escape("looks at a CUDA event")
        return self._recorded is None or bool(self._recorded.done)

    def synchronize(self) -> None:
        """Wait until the GPU has reached the event."""
        announce_escape("waits for the GPU")
        if self._recorded is not None:
            self._recorded.synchronize()
            gpu.machine.runtime().raise_any_fault()

    def elapsed_time(self, end_event: Event) -> float:
        """Return the milliseconds from this event to another, once the GPU has reached both."""
        if not isinstance(end_event, Event):
            raise TypeError(f"elapsed_time: expected an Event, got {type_name(end_event)}")
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events must be made with enable_timing=True")
        if self._recorded is None or end_event._recorded is None:
            raise ValueError("elapsed_time: both events must be recorded first")
        self.synchronize()
        end_event.synchronize()
        return float(gpu.machine.cupy.cuda.get_elapsed_time(self._recorded, end_event._recorded))
