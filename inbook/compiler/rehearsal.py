"""Finds the program of a compiled function for a look, recording one if need be, and changes nothing."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, TypeAlias

from inbook.compiler import natures
from inbook.compiler.cache import Cache
from inbook.compiler.capture import Capture, Refusal
from inbook.compiler.function import CompiledFunction, look_up
from inbook.compiler.guards import ABSENT, Slot
from inbook.compiler.program import Program
from inbook.compiler.reader import Reader
from inbook.compiler.recording import Recording, Refused
from inbook.core.array import Array
from inbook.core.state import current, observed_by
from inbook.graph.undoing import is_lazy, undone_afterwards

# The first call may only make an optimiser's state, and the second only find which values change.
MOST_CALLS = 4
_COUNTS = ("version", "last_write", "last_change")  # of a storage's writes

Outcome: TypeAlias = Program | Refusal
Undoing: TypeAlias = Callable[[], object]


def compiled_part(subject: Any) -> tuple[CompiledFunction, tuple[Any, ...]] | None:
    """Of a compiled function, method or module: the function, and the arguments before the user's."""
    if type(subject) is CompiledFunction:
        return subject, ()
    if inspect.ismethod(subject) and type(function := subject.__func__) is CompiledFunction:
        return function, (subject.__self__,)
    call = vars(type(subject)).get("__call__")
    return (call, (subject,)) if type(call) is CompiledFunction else None


def _outcome(entry: Recording | Refused) -> Outcome:
    return entry.executable.program if isinstance(entry, Recording) else entry.refusal


def latest_outcome(compiled: CompiledFunction) -> Outcome | None:
    """The program of the most recent call that has one, or why it runs eagerly. None before any recording."""
    entries = [entry for each in compiled._cache.entries.values() for entry in each]
    return _outcome(max(entries, key=lambda entry: abs(entry.last_used))) if entries else None


def _refill(holder: Any, contents: list[Any]) -> None:
    if isinstance(holder, dict):  # its values have slots of their own
        for key in holder.keys() - dict(contents).keys():
            del holder[key]
        holder.update([pair for pair in contents if pair[0] not in holder])
    elif [*map(id, holder)] != [*map(id, contents)]:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(contents)


def _set_again(slot: Slot, value: Any) -> None:
    if value is not ABSENT and slot.get() is not value:
        with suppress(AttributeError):  # it is read-only, and makes a new object at each look
            slot.set(value)


def _undoing_of(slot: Slot, value: Any) -> Undoing | None:
    holder = slot.holder
    if slot.how in ("length", "keys", "contents") and isinstance(holder, list | dict | set | deque):
        return functools.partial(
            _refill, holder, list(holder.items() if isinstance(holder, dict) else holder)
        )
    # An array's layout changes along with its memory, and shows the same values either way.
    if not slot.is_writable or isinstance(holder, Array):
        return None
    if slot.how == "item" and isinstance(holder, dict) and slot.key not in holder:
        return functools.partial(holder.pop, slot.key, None)
    return functools.partial(_set_again, slot, value)


class _LazyLayer(BaseException):
    """Ends a rehearsal before it can fix a layer's sizes. The user's `except Exception` lets it by."""


class _WaryReader(Reader):
    """After a refusal it follows only the user's own files: a notebook's output must not be taken back."""

    is_refused = False

    def _is_followed(self, frame: FrameType) -> bool:
        is_installed = natures.is_librarys(frame) or "-packages" in frame.f_code.co_filename
        return not (self.is_refused and is_installed) and super()._is_followed(frame)


class _Rehearsal(Capture):
    """A capture that lists how to take back all that the call does."""

    reader: _WaryReader
    undoings: list[Undoing]
    saved: set[Array]

    def keep(self, slot: Slot, value: Any) -> bool:
        if undoing := _undoing_of(slot, value):
            self.undoings.append(undoing)
        return super().keep(slot, value)

    def take_tensor(self, tensor: Any, label: str) -> None:
        if is_lazy(tensor):
            raise _LazyLayer
        super().take_tensor(tensor, label)

    def refuse(self, what: str) -> None:
        """Reading goes on, or the rest of the call could not be taken back."""
        self.refusal = self.refusal or Refusal(what, self.reader.source)
        self.reader.is_refused = True

    def on_step(self, optimizer: Any) -> None:
        self._take_object(optimizer, "the optimiser")  # in case the code that led to it was not followed
        super().on_step(optimizer)

    def save(self, array: Array) -> None:
        """Copy an array from outside before its first write. The copying is no part of the program."""
        place, state = self.recorder.place_of(array), current.state
        if array in self.saved or (place and place.buffer.shared is None):
            return
        self.saved.add(array)
        tracer, state.tracer = state.tracer, None
        try:
            copy, storage = array.converted(array.layout.reported.like()), array.storage
        finally:
            state.tracer = tracer
        for each in {storage, storage.original or storage}:
            self.undoings += (functools.partial(setattr, each, x, getattr(each, x)) for x in _COUNTS)
        self.undoings.append(functools.partial(array.assign, copy))


class _Stage:
    def __init__(self, compiled: CompiledFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._function, self._args, self._kwargs = compiled.__wrapped__, args, kwargs
        self._cache = Cache(compiled._cache.name, compiled._cache.source, is_quiet=True)
        self._undoings: list[Undoing] = []
        self._saved: set[Array] = set()
        self.trains = False

    def _call(self, key: Any) -> Recording | Refused | None:
        capture = self._cache.new_capture(key, _Rehearsal)
        capture.reader = _WaryReader(capture.world, self._cache.source)
        capture.undoings, capture.saved = self._undoings, self._saved
        outer, current.state.before_write = current.state.before_write, capture.save
        try:
            capture.run(self._function, self._args, self._kwargs)
            return self._cache.add(key, capture)
        finally:
            current.state.before_write = outer
            self._undoings += (each.put_back for each in capture.given)
            self.trains |= bool(capture.optimizers or capture.lookouts)
            capture.close()

    def rehearse(self, subject: Any, key: Any, calls: int) -> Outcome:
        source = self._cache.source
        try:
            with undone_afterwards(subject, (self._args, self._kwargs)), observed_by(None):
                for _ in range(calls):
                    if entry := self._call(key):
                        return _outcome(entry)
            return Refusal("changes something new in Python at every call", source)
        except _LazyLayer:
            return Refusal("has lazy layers, whose sizes its first call will fix", source)
        except Exception as error:  # as backward() does under no_grad, where the graph can still be drawn
            return Refusal(f"raises {type(error).__name__} here", source)
        finally:
            self.undo()

    def undo(self) -> None:
        for undoing in reversed(self._undoings):
            undoing()


@contextmanager
def rehearsed(subject: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[Outcome]:
    """Gives what `subject(*args, **kwargs)` replays, or would, or why it runs eagerly.

    If that is a training step, the block may call it once more: what the call does to gradients, optimisers
    and other Python objects is taken back afterwards.
    """
    part = compiled_part(subject)
    assert part is not None
    compiled, args = part[0], (*part[1], *args)
    key, entry, _ = look_up(compiled._cache, current.state, args, kwargs)
    stage, found = _Stage(compiled, args, kwargs), _outcome(entry) if entry else None
    if isinstance(entry, Recording) and not (entry.optimizers or entry.lookouts):
        yield _outcome(entry)
        return
    outcome = stage.rehearse(subject, key, 1 if found else MOST_CALLS)
    try:
        yield found or outcome
    finally:
        if stage.trains:
            stage.undo()
