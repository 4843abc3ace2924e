"""`inbook.compile`: run a step once in Python, and replay its kernels from C ever after.

`capture.py` is the place to start reading, and docs/architecture.md has the map.
"""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from inbook.compiler.function import CompiledFunction
from inbook.compiler.modules import compiled_twin
from inbook.core.missing import refusing_others
from inbook.nn import Module

__all__ = ["compile"]
__getattr__ = refusing_others(__name__, __all__)

F = TypeVar("F", bound=Callable[..., Any])

# These choose how PyTorch gets a result, and never which result.
MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
BACKENDS = ("inductor", "eager", "aot_eager")


@overload
def compile(model: F, **settings: Any) -> F: ...
@overload
def compile(model: None = None, **settings: Any) -> Callable[[F], F]: ...
def compile(  # type: ignore[misc]
    model: Any = None,
    *,
    check: bool = False,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    disable: bool = False,
) -> Any:
    """Return a quicker form of a training step, a function or a module. Also a decorator.

    It gives what the original would give. Its `replays` counts the calls that ran from C; a call that can't
    runs eagerly, and says why once. With `check`, each replay is compared with an eager call.
    """
    for name, value, offered in (("mode", mode, MODES), ("backend", backend, BACKENDS)):
        if value not in offered:
            raise ValueError(f"compile: {name} must be one of {offered}, got {value!r}")
    if model is None:
        return lambda model: compile(model, check=check, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: expected a module or a function, got {type(model).__name__}")
    if disable or isinstance(model, type):
        return model
    if isinstance(model, Module):
        return compiled_twin(model, bool(check))
    return CompiledFunction(model.__wrapped__ if type(model) is CompiledFunction else model, bool(check))
