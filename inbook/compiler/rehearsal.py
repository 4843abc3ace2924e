"""Finds the program of a compiled function for a look, recording one if need be, and changes nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from inbook.compiler.cache import Cache
from inbook.compiler.capture import Capture, Refusal
from inbook.compiler.function import CompiledFunction, look_up
from inbook.compiler.guards import Slot
from inbook.compiler.program import Program
from inbook.compiler.recording import Recording, Refused
from inbook.core.array import Array
from inbook.core.state import current, observed_by

MOST_CALLS = 3


def compiled_part(subject: Any) -> tuple[CompiledFunction, tuple[Any, ...]] | None:
    """Of a compiled function, method or module: the function, and the arguments before the user's."""
    if type(subject) is CompiledFunction:
        return subject, ()
    if type(function := getattr(subject, "__func__", None)) is CompiledFunction:
        return function, (subject.__self__,)
    call = vars(type(subject)).get("__call__")
    return (call, (subject,)) if type(call) is CompiledFunction else None


def _outcome(entry: Recording | Refused) -> Program | Refusal:
    return entry.executable.program if isinstance(entry, Recording) else entry.refusal


def latest_program(compiled: CompiledFunction) -> Program | Refusal | None:
    """That of the most recent call which has one, or else why it runs eagerly. None before any recording."""
    entries = [entry for each in compiled._cache.entries.values() for entry in each]
    return _outcome(max(entries, key=lambda entry: abs(entry.last_used))) if entries else None


class _Rehearsal(Capture):
    """A capture that lists how to take back all that the call does."""

    undoings: list[Callable[[], object]]

    def keep(self, slot: Slot, value: Any) -> bool:
        if slot.how in ("length", "contents") and isinstance(holder := slot.holder, list | dict | set):
            copy: Any = (
                holder.copy()
                if type(holder) is set
                else list(holder.items() if isinstance(holder, dict) else holder)
            )
            self.undoings.append(lambda: _refill(holder, copy))
        elif slot.is_writable and (
            slot.how == "attribute" or isinstance(slot.holder, list) or slot.key in slot.holder
        ):
            self.undoings.append(lambda: None if slot.get() is value else slot.set(value))
        return super().keep(slot, value)

    def refuse(self, what: str) -> None:
        """Reading goes on, or the rest of the call could not be taken back."""
        self.refusal = self.refusal or Refusal(what, self.reader.source)

    def save(self, array: Array) -> None:
        place, state = self.recorder.place_of(array), current.state
        if place is None or place.buffer.shared is None:  # not from outside
            return
        try:
            state.tracer = None
            copy, storage = array.converted(array.layout.reported.like()), array.storage
        finally:
            state.tracer = self.recorder
        for each in {storage, storage.original or storage}:
            fields = {name: getattr(each, name) for name in ("version", "last_write", "last_change")}
            self.undoings.append(functools.partial(vars(each).update, fields))
        self.undoings.append(lambda: array.assign(copy))


def _refill(holder: Any, contents: Any) -> None:
    if len(holder) != len(contents):
        holder.clear()
        (holder.extend if isinstance(holder, list) else holder.update)(contents)


def program_for(
    compiled: CompiledFunction, args: Sequence[Any], kwargs: dict[str, Any]
) -> Program | Refusal | None:
    """None if three calls give neither, which is how a function that keeps changing its state ends."""
    state, real = current.state, compiled._cache
    key, entry, _ = look_up(real, state, args, kwargs)
    cache, undoings = Cache(real.name, real.source, is_quiet=True), list[Callable[[], object]]()
    try:
        for _ in range(MOST_CALLS):
            if entry:
                return _outcome(entry)
            capture = cache.new_capture(key, _Rehearsal)
            capture.undoings, state.before_write = undoings, capture.save
            try:
                with observed_by(None):
                    capture.run(compiled.__wrapped__, args, kwargs)
                entry = cache.add(key, capture)
            finally:
                state.before_write = None
                undoings += (each.put_back for each in capture.given)
                capture.close()
        return _outcome(entry) if entry else None
    finally:
        for undo in reversed(undoings):
            undo()
