"""A compiled function's recordings, and what it has learnt from the calls that matched none."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from inbook.compiler.capture import Capture, Refusal
from inbook.compiler.guards import Guards, Slot
from inbook.compiler.nests import is_operand, signature
from inbook.compiler.recording import Binding, Recording, Refused
from inbook.core.layout import Layout
from inbook.core.source import Source, describe_source, locate
from inbook.core.tensor_base import is_a_tensor

C = TypeVar("C", bound=Capture)

MOST_RECORDINGS = 32
MOST_MISSES = 8  # in a row; after these, it records only a call that is like a recent one
SETTLING_MISSES = 2  # that one change may cause
LONGEST_IDLE = 2000  # calls. A recording keeps its model alive, so an unused one goes when another comes.
MOST_REMEMBERED = 4096  # changing slots


def _is_weight(value: Any) -> bool:
    return is_a_tensor(value) and value.requires_grad and value.is_leaf


def _but_for_shapes(key: Any) -> Hashable:
    return tuple([part for part in key or () if type(part) is not Layout])


class Cache:
    def __init__(self, name: str, source: Source, is_quiet: bool = False) -> None:
        self.name, self.source, self._is_quiet = name, source, is_quiet
        self.entries: dict[Hashable, list[Recording | Refused]] = {}
        self.calls = self.misses = self.streak = 0
        self._changing: dict[object, None] = {}
        self._may_trace = False
        self._last_guards = Guards({})
        self._last_floats: Sequence[Slot] | None = None  # None unless Python looked at the floats' values
        self._self_changed: set[str] = set()  # the slots that the last capture changed
        self._last_capture = 0  # the number of its call
        self._was_refused = False
        self._recent: deque[object] = deque(maxlen=MOST_RECORDINGS)
        self._met: deque[Hashable] = deque(maxlen=MOST_RECORDINGS)
        self._said: set[object] = set()

    def find(self, key: Hashable, tensors: list[Any], floats: list[Any]) -> tuple[Any, Binding | bool | None]:
        self.calls += 1
        entries = self.entries.get(key, [])
        for entry in entries:
            if binding := entry.match(tensors, floats):
                if entry is not entries[0]:
                    entries.sort(key=lambda each: each is not entry)
                self.streak = self.streak + 1 if entry.last_used == self.calls - 1 else 1
                entry.last_used, self.misses = self.calls, 0
                return entry, binding
        return None, None

    def say(self, refusal: Refusal) -> None:
        filename, line, _ = locate(refusal.source)
        if (filename, line) not in self._said and not self._is_quiet:
            self._said.add((filename, line))
            message = (
                f"{self.name} runs eagerly, because it {refusal.what}\n  at {describe_source(refusal.source)}"
            )
            warnings.warn_explicit(message, UserWarning, filename, line)

    def is_worth_recording(self, key: Hashable, floats: list[Any]) -> bool:
        self.misses += 1
        if self.misses <= MOST_MISSES:
            return True
        if self.misses == MOST_MISSES + 1:
            if not self._was_refused:
                self.say(self._what_keeps_changing(key))
            self._keep_only(lambda entry: entry.last_used > 0 or entry.guards.hold())
        values = [] if self._last_floats is None else floats.copy()
        for slot in self._last_floats or ():
            signature(slot.get(), [], values)
        likeness = key, self._last_guards.fingerprint(), values
        is_familiar = likeness in self._recent
        self._recent.append(likeness)
        return is_familiar

    def _what_keeps_changing(self, key: Hashable) -> Refusal:
        if broken := self._last_guards.broken():
            mend = "; as a float or a tensor, it could be an operand" if type(broken[0].get()) is int else ""
            return Refusal(
                f"reads {broken[0].label}, which keeps changing{mend}", broken[0].source or self.source
            )
        if key in self.entries and self._last_floats is not None:
            return Refusal(
                "needs the value of a float that keeps changing, as math's functions do", self.source
            )
        what = "keeps being given new shapes, integers or objects; only tensors and floats may differ freely"
        return Refusal(what, self.source)

    def _learn(self, slots: Sequence[Slot]) -> bool:
        """Have the next capture take these as inputs. Returns whether that serves for all."""
        able = [
            x
            for x in slots
            if x.is_writable and (is_operand(x.get()) or (x.how == "attribute" and x.key == "_array"))
        ]
        if self.misses <= SETTLING_MISSES:  # a weight that has been replaced once is best guarded again
            able = [x for x in able if not _is_weight(x.get())]
        if len(self._changing) > MOST_REMEMBERED:
            self._changing.clear()
        self._changing |= dict.fromkeys(slot.identity for slot in able)
        return len(able) == len(slots)

    def new_capture(self, key: Hashable, kind: type[C]) -> C:
        self._learn(self._last_guards.broken())
        entries = self.entries.get(key, [])
        entries[:] = [
            each for each in entries if not ((broken := each.guards.broken()) and self._learn(broken))
        ]
        self._keep_only(lambda entry: self.calls - abs(entry.last_used) < LONGEST_IDLE)
        # Other arguments, such as log=True, may lead to code that would choke on a traced float.
        return kind(self.source, self._changing, self._may_trace and _but_for_shapes(key) in self._met)

    def _keep_only(self, is_wanted: Callable[[Recording | Refused], bool]) -> None:
        kept = {key: [*filter(is_wanted, entries)] for key, entries in self.entries.items()}
        self.entries = {key: entries for key, entries in kept.items() if entries}

    def add(self, key: Hashable, capture: Capture) -> Recording | Refused | None:
        """A step may change Python's state once, as an optimiser's first does. Soon again is a habit."""
        is_soon = self.calls - self._last_capture <= MOST_MISSES
        habits = [slot for slot in capture.changed if is_soon and slot.label in self._self_changed]
        habits.sort(key=lambda slot: slot.is_optimizers)  # a scheduler is more to blame than its rate
        self._self_changed, self._last_capture = {slot.label for slot in capture.changed}, self.calls
        is_mended = self._learn([x for x in capture.changed if not x.is_optimizers or is_a_tensor(x.get())])
        refusal = capture.refusal if habits or not (capture.changed or capture.reader.has_imported) else None
        if habits and not refusal:
            what = f"changes {habits[0].label}; do that outside the compiled function"
            refusal = Refusal(what, habits[0].source or self.source)
        self._may_trace = is_mended and not (capture.refusal or habits)
        if self._may_trace and _but_for_shapes(key) not in self._met:
            self._met.append(_but_for_shapes(key))
        self._was_refused, self._last_guards = refusal is not None, Guards(capture.expected)
        self._last_floats = capture.inputs if any(step[2] for step in capture.formulas.steps) else None
        entry: Recording | Refused
        if refusal:
            entry = Refused(capture, refusal)
        elif capture.effects:
            entry = Recording(capture, capture.effects)
        else:
            return None
        entry.last_used = -self.calls  # negative until it has matched
        self.entries.setdefault(key, []).insert(0, entry)
        ages = sorted(abs(each.last_used) for entries in self.entries.values() for each in entries)
        if len(ages) > MOST_RECORDINGS:
            self._keep_only(lambda each: abs(each.last_used) > ages[0])
        if refusal:
            self.say(refusal)
        return entry
