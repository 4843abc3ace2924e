"""Handles that take a registered hook away again."""

import itertools
from typing import Any, Self

_keys = itertools.count()


class HookHandle:
    """Adds a hook to a dictionary of hooks; `remove()`, or the end of a `with` block, takes it out."""

    def __init__(self, hooks: dict[int, Any], hook: object) -> None:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
        # A dictionary unpickled from another process may already have the next key.
        self.id = next(key for key in _keys if key not in hooks)
        self._hooks = hooks
        hooks[self.id] = hook

    def remove(self) -> None:
        """Take the hook away."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
