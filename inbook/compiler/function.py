"""What `compile` makes of a function. Each call is replayed, recorded, or just run."""

from __future__ import annotations

import functools
import math
import sys
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from inbook.autograd import anomaly_mode
from inbook.compiler import natures
from inbook.compiler.cache import Cache
from inbook.compiler.capture import Capture
from inbook.compiler.checking import Backup, checked_call
from inbook.compiler.nests import signature
from inbook.compiler.recording import STOPPED, Binding, Recording
from inbook.compiler.shortcut import MISSED, Shortcut, shortcut_after
from inbook.core.listener import Listener
from inbook.core.source import Source, calling_source
from inbook.core.state import State, current, observed_by
from inbook.core.tensor_base import made_here
from inbook.ops.exchange import item

STREAK = 8  # replays of one recording in a row, that make a shortcut worth its making


def _first_line(function: Any) -> Source:
    code = getattr(function, "__code__", None)
    return (code, 0) if code and not natures.is_inbooks_file(code.co_filename) else calling_source()


def look_up(cache: Cache, state: State, args: Any, kwargs: dict[str, Any]) -> tuple[Hashable, Any, Any]:
    """The arguments' signature, and then an entry with its binding, or None with the arguments' floats."""
    tensors: list[Any] = []
    floats: list[Any] = []
    try:
        shapes = [signature(value, tensors, floats) for value in args]
        key = (
            state.modes(),
            signature(kwargs, tensors, floats) if kwargs else None,
            *shapes,
        )
    except RecursionError:  # an argument holds itself
        return None, False, None
    entry, binding = cache.find(key, tensors, floats)
    return key, entry, floats if entry is None else binding


def replay_watched(
    state: State, listener: Listener, orders: tuple[float, bool], recording: Recording, binding: Binding
) -> Any:
    """The result; or STOPPED, with nothing done, if the listener must hear this call."""
    is_new = recording.watcher is None or recording.watcher() is not listener
    recording.watcher = weakref.ref(listener)
    if (
        is_new
        or recording.communicates
        or recording.effects.history
        or [each.can_look for each in recording.lookouts] != [True]
    ):
        return STOPPED
    (lookout,) = recording.lookouts
    backup = Backup(binding.tensors, [buffer.index for buffer in lookout.written])
    try:
        lookout.order(*orders)
        result = recording.replay(state, binding)
    except (RuntimeError, ValueError):
        if not math.isnan(lookout.stand_down()):
            raise
        result = STOPPED  # a loss may have refused a NaN, which the listener would trace
    finally:
        loss = lookout.stand_down()
    if result is STOPPED:
        backup.restore()
    else:
        listener.on_replayed(lookout.source, lookout.made, loss, recording.optimizers)
    return result


class CompiledFunction:
    """Call it as the function. `replays` counts the calls that ran from C, with none of its Python."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], check: bool, stands_for: Any = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.replays = 0
        named = function if stands_for is None else stands_for
        self._cache = Cache(natures.name_of(named), _first_line(getattr(named, "forward", named)))
        self._check = check
        self._heard_step: Hashable = None  # the arguments' signature of a watched call that ran backward once
        self._shortcut: Shortcut | None = None
        self._callers: dict[int, object] = {}  # the one call at a time that may replay

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = current.state
        is_heard = state.observer or state.before_write or (state.tracer and state.tracer.is_recording)
        try:
            if is_heard or anomaly_mode.is_on or self._callers.setdefault(0, kwargs) is not kwargs:
                return self.__wrapped__(*args, **kwargs)
            if state.listener is not None:
                self._shortcut = None
                return self._call_watched(state, state.listener, args, kwargs)
            if self._shortcut is not None:
                if not kwargs and (result := self._shortcut.replay(state, args)) is not MISSED:
                    self.replays += 1
                    self._cache.calls = self._shortcut.recording.last_used = self._cache.calls + 1
                    return result
                self._shortcut = None
            key, entry, binding = look_up(self._cache, state, args, kwargs)
            if type(entry) is Recording:
                return self._replay(state, entry, binding, args, kwargs)
            if entry is None and self._cache.is_worth_recording(key, binding):
                return self._record(key, self._cache.new_capture(key, Capture), args, kwargs)
            return self.__wrapped__(*args, **kwargs)
        finally:
            if self._callers.get(0) is kwargs:
                del self._callers[0]

    def _replay(self, state: State, recording: Recording, binding: Binding, args: Any, kwargs: Any) -> Any:
        if self._check and recording.communicates:
            raise NotImplementedError(
                "compile: check=True would repeat what a step sends; check it on one rank"
            )
        if self._check:
            result = checked_call(
                state, recording, binding, functools.partial(self.__wrapped__, *args, **kwargs)
            )
        else:
            result = recording.replay(state, binding)
            if self._cache.streak % STREAK == 0 and not kwargs:
                self._shortcut = shortcut_after(recording, state, args)
        self.replays += 1
        return result

    def _record(self, key: Hashable, capture: Capture, args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            result = capture.run(self.__wrapped__, args, kwargs)
            self._cache.add(key, capture)
        finally:
            capture.close()
        return result

    def _call_watched(self, state: State, listener: Listener, args: Any, kwargs: dict[str, Any]) -> Any:
        """`watch` hears every op of the steps that it studies, and only the loss of the others."""
        orders = None if self._check else listener.orders_for_replay()
        if orders is None:
            return self.__wrapped__(*args, **kwargs)
        key, entry, binding = look_up(self._cache, state, args, kwargs)
        if entry is None and key != self._heard_step:
            # Recording goes unheard, so the listener is first shown what has changed.
            passes = listener.passes
            result = self.__wrapped__(*args, **kwargs)
            self._heard_step = key if listener.passes == passes + 1 else None
            return result
        if entry is None and self._cache.is_worth_recording(key, binding):
            self._heard_step = None
            capture = self._cache.new_capture(key, Capture)
            with observed_by(None):
                result = self._record(key, capture, args, kwargs)
                losses = [item(made_here(loss, "loss").float().mean()) for loss in capture.losses]
            for lookout, loss in zip(capture.lookouts, losses, strict=True):
                listener.on_replayed(lookout.source, lookout.made, loss, capture.optimizers)
            return result
        if type(entry) is Recording:
            result = replay_watched(state, listener, orders, entry, binding)
            if result is not STOPPED:
                self.replays += 1
                return result
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self.__wrapped__, types.FunctionType)
        return types.MethodType(self, instance) if is_method else self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __reduce__(self) -> Any:
        name = vars(self).get("__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        if is_global and self.__module__ == "__main__" and type(self.__wrapped__) is types.FunctionType:
            return CompiledFunction, (self._shipped, self._check)
        return name if is_global else (CompiledFunction, (self.__wrapped__, self._check))

    @functools.cached_property
    def _shipped(self) -> Callable[..., Any]:
        """A copy of the function that pickle can find by name, and that cloudpickle can send by value."""
        old: Any = self.__wrapped__
        new = types.FunctionType(
            old.__code__, old.__globals__, old.__name__, old.__defaults__, old.__closure__
        )
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, f"{old.__qualname__}._shipped"
        vars(new).update(vars(old))
        return new

    def __repr__(self) -> str:
        return f"<compiled {self._cache.name}>"
