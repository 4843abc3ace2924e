"""Switching the recording of history on and off, for the calling thread."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar

from inbook.core.state import current

F = TypeVar("F", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Return whether ops are being recorded for backward."""
    return current.state.grad_enabled


class GradMode:
    """A `with` block or a decorator, in which recording is on or off."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        state = current.state
        self._outer.append(state.grad_enabled)
        state.grad_enabled = self._enabled

    def __exit__(self, *_: object) -> None:
        current.state.grad_enabled = self._outer.pop()

    def __call__(self, function: F) -> F:
        return _decorated(function, self._enabled)


def _decorated(function: F, enabled: bool) -> F:
    def call(*args: Any, **kwargs: Any) -> Any:
        with GradMode(enabled):
            return function(*args, **kwargs)

    # A generator's caller runs between its steps, in the caller's own mode.
    def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps = function(*args, **kwargs)
        resume, received = steps.send, None
        while True:
            try:
                with GradMode(enabled):
                    value = resume(received)
            except StopIteration as stop:
                return stop.value
            try:
                resume, received = steps.send, (yield value)
            except BaseException as error:
                resume, received = steps.throw, error

    wrapper: Any = functools.wraps(function)(iterate if inspect.isgeneratorfunction(function) else call)
    return wrapper  # type: ignore[no-any-return]


class _FixedMode(GradMode):
    ENABLED: bool

    def __new__(cls, function: Callable[..., Any] | None = None) -> Self:
        # Given a function, this is `@no_grad` without its parentheses.
        return super().__new__(cls) if function is None else _decorated(function, cls.ENABLED)  # type: ignore[return-value]

    def __init__(self) -> None:
        super().__init__(self.ENABLED)


class no_grad(_FixedMode):
    """Record nothing: for evaluation, and for updating weights by hand."""

    ENABLED = False


class enable_grad(_FixedMode):
    """Record again, inside `no_grad`."""

    ENABLED = True


class set_grad_enabled(GradMode):
    """Switch recording at once. As a `with` block or a decorator, only for its length."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        super().__enter__()
        self._is_fresh = True

    def __enter__(self) -> None:
        if not self._is_fresh:
            super().__enter__()
        self._is_fresh = False

    def __call__(self, function: F) -> F:
        with self:  # undoes the switch that making this object caused
            return super().__call__(function)


class inference_mode(GradMode):
    """`no_grad`, by another name. With `mode=False` it is `enable_grad`."""

    def __new__(cls, mode: bool | Callable[..., Any] = True) -> Self:
        return _decorated(mode, False) if callable(mode) else super().__new__(cls)  # type: ignore[return-value]

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)
