"""The dicts in which a module lists its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import MutableMapping
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Members(dict[str, T], MutableMapping[str, T]):
    """A dict that repeats every change in its owner's `__dict__`.

    So `self.weight` is an ordinary attribute look-up, with no `__getattr__` behind it, and code
    that writes `self._modules[name]` directly still sees `self.name`.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object) -> None:
        # Weak, or every module would be a cycle and its weights would wait for the collector.
        self._owner = weakref.ref(owner)

    def _attributes(self, name: object) -> dict[str, Any]:
        """Return the owner's `__dict__`, or a throwaway if `name` must not appear in it."""
        owner = self._owner()
        if owner is None or not isinstance(name, str) or hasattr(type(owner), name):
            return {}
        return vars(owner)

    def __setitem__(self, name: str, member: T) -> None:
        super().__setitem__(name, member)
        self._attributes(name)[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes(name).pop(name, None)

    def withdraw(self) -> None:
        """Take the members out of the owner's attributes, before another dict takes over."""
        for name in self:
            self._attributes(name).pop(name, None)

    # dict's own versions of these would bypass the two methods above.
    clear = MutableMapping.clear
    pop = MutableMapping.pop
    setdefault = MutableMapping.setdefault
    update = MutableMapping.update

    def popitem(self) -> tuple[str, T]:
        name, member = super().popitem()
        self._attributes(name).pop(name, None)
        return name, member

    def __ior__(self, other: Any) -> Self:  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A deep copy or a pickle then belongs to the copy of the owner.
        return Members, (self._owner(),), None, None, iter(self.items())
