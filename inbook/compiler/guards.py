"""What a recording depended on in Python, and the check that all of it is still so."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterator
from itertools import compress, repeat
from typing import Any, Literal

from inbook.backend.guard_table import GuardTable
from inbook.backend.library import lib
from inbook.compiler.nests import is_same
from inbook.core.source import Source

ABSENT: Any = object()
MISSING = (IndexError, AttributeError, ValueError)  # the last is an empty cell's
How = Literal["item", "attribute", "length", "keys", "contents", "type"]


def _contents(holder: Any) -> Any:
    """Of a set, a deque or a NumPy array."""
    return (holder.shape, holder.dtype, holder.tobytes()) if hasattr(holder, "tobytes") else tuple(holder)


_WHOLE_READS: dict[str, Callable[[Any], Any]] = {"length": len, "contents": _contents, "type": type}


class Slot:
    """One place where Python keeps a value. `read(argument)` is one call into C wherever it can be."""

    __slots__ = ("argument", "holder", "how", "identity", "is_optimizers", "key", "label", "read", "source")
    read: Callable[[Any], Any]

    def __init__(self, how: How, holder: Any, key: Any, label: str, owner: object = None) -> None:
        """`owner` is the class whose namespace `holder` is, since each look at that makes another proxy."""
        self.how, self.holder, self.key, self.label, self.argument = how, holder, key, label, key
        self.identity = (
            how,
            id(holder if owner is None else owner),
            key if type(key) in (str, int) else id(key),
        )
        self.source: Source | None = None
        self.is_optimizers = False
        if how in _WHOLE_READS:
            self.read, self.argument = _WHOLE_READS[how], holder
        elif how == "keys":  # reads as whether they are the same, in the same order
            self.read, self.argument = next, map(list(holder).__eq__, map(list, repeat(holder)))
        elif how == "attribute":
            self.read, self.argument = operator.attrgetter(key), holder
        elif isinstance(holder, list):
            self.read = list.__getitem__.__get__(holder)
        else:
            self.read = holder.get if type(holder) is types.MappingProxyType else dict.get.__get__(holder)
            if self.read(key) is None:  # only then must an absent item be told from None
                self.read, self.argument = functools.partial(self.read, key), ABSENT

    @property
    def is_writable(self) -> bool:
        return self.how in ("item", "attribute") and type(self.holder) is not types.MappingProxyType

    def get(self) -> Any:
        try:
            return self.read(self.argument)
        except MISSING:
            return ABSENT

    def set(self, value: Any) -> None:
        if self.how == "attribute":
            object.__setattr__(self.holder, self.key, value)
        else:  # past any subclass's own way of doing it
            (list if isinstance(self.holder, list) else dict).__setitem__(self.holder, self.key, value)


def _row(slot: Slot, value: Any) -> tuple[int, object, object, int]:
    if slot.how == "length":
        return lib.IB_LENGTH, slot.holder, None, value
    if slot.how == "item" and isinstance(slot.holder, dict):
        return lib.IB_DICT_ITEM, slot.holder, slot.key, 0 if value is ABSENT else id(value)
    if slot.how == "attribute" and "." not in slot.key:
        return lib.IB_ATTRIBUTE, slot.holder, slot.key, id(value)
    return lib.IB_CALL, slot.read, slot.argument, id(value)


class Guards:
    """Slots, and the values that they must hold."""

    def __init__(self, expected: dict[Slot, Any]) -> None:
        self.slots, self.values = list(expected), list(expected.values())
        self._reads, self._arguments = [each.read for each in expected], [each.argument for each in expected]

    def _differing(self) -> Iterator[int]:
        try:
            now = list(map(operator.call, self._reads, self._arguments))
        except MISSING:
            now = [slot.get() for slot in self.slots]
        for place in compress(range(len(now)), map(operator.is_not, now, self.values)):
            if is_same(now[place], self.values[place]):
                self.values[place] = now[place]  # so that the next check is quick again
                self._table.rows[place].expected = _row(self.slots[place], now[place])[-1]
            else:
                yield place

    @functools.cached_property
    def _table(self) -> GuardTable:
        return GuardTable([*map(_row, self.slots, self.values)])

    def hold(self) -> bool:
        try:
            if self._table.hold():
                return True
        except MISSING:
            pass
        return next(self._differing(), None) is None

    def broken(self) -> list[Slot]:
        return [self.slots[place] for place in self._differing()]

    def fingerprint(self) -> tuple[int, ...]:
        """Equal for two calls between which nothing has changed, and seldom otherwise."""
        values = (slot.get() for slot in self.broken())
        return tuple(hash(value) if isinstance(value, int | str) else id(value) for value in values)
