"""What each Python thread is in the middle of."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.backend import library
from inbook.core.autocast import NO_AUTOCAST, Autocast
from inbook.core.dtypes import get_default_dtype

if TYPE_CHECKING:
    import weakref

    from inbook._tensor import Tensor
    from inbook.core.listener import Listener
    from inbook.core.source import Source
    from inbook.core.tracer import Tracer

# The modules whose forward() is running, as a linked list from the innermost outwards:
# (module, its class, the enclosing scope). The module is held weakly, or one that keeps an
# activation as an attribute would form a cycle.
Scope: TypeAlias = "tuple[weakref.ref[Any], type, Scope] | None"


class State:
    __slots__ = (
        "autocast",
        "before_write",
        "cast_weights",
        "context",
        "creates_on_gpu",
        "grad_enabled",
        "listener",
        "observer",
        "outer_autocasts",
        "outer_devices",
        "scope",
        "source",
        "tracer",
    )

    def __init__(self) -> None:
        self.context = library.new_context()
        self.grad_enabled = True
        self.creates_on_gpu = False
        self.outer_devices: list[bool] = []  # what that was before each `with device(...)`
        self.autocast = NO_AUTOCAST
        self.outer_autocasts: list[Autocast] = []
        # Autocast's copies, each with its weight's `last_change`. Whoever is to hear a whole pass clears it.
        self.cast_weights: dict[object, tuple[object, Tensor]] = {}
        self.scope: Scope = None
        # Set during backward, so that a gradient's ops are put down to the forward line.
        self.source: Source | None = None
        # Called after every op, with (op, inputs, attributes, outputs).
        self.observer: Callable[..., None] | None = None
        self.listener: Listener | None = None
        self.tracer: Tracer | None = None
        # Called with each existing array that an op is about to write to.
        self.before_write: Callable[[Any], None] | None = None

    def modes(self) -> tuple[object, ...]:
        """The switches that change what the same Python computes."""
        return self.grad_enabled, self.creates_on_gpu, self.autocast, get_default_dtype()


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.state = State()


# One thread-local look-up fetches a plain object, whose fields are then cheap to reach.
current = _PerThread()


@contextmanager
def observed_by(observer: Callable[..., None] | None, listener: Listener | None = None) -> Iterator[None]:
    """Those outside hear nothing meanwhile, so a view's own run of a model is no part of a watched run."""
    state = current.state
    outer = state.observer, state.listener
    try:
        state.observer, state.listener = observer, listener
        state.cast_weights.clear()
        yield
    finally:
        state.observer, state.listener = outer
        state.cast_weights.clear()


def _forget_observers() -> None:
    current.state.observer = current.state.listener = current.state.tracer = None


os.register_at_fork(after_in_child=_forget_observers)
