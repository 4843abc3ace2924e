"""`inbook.compile`, which takes the place of `torch.compile` in programs written for PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from inbook.core.missing import refusing_others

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
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    disable: bool = False,
) -> Any:
    """Return the module or function as it is: it runs eagerly, at its usual speed. Also a decorator."""
    for name, value, offered in (("mode", mode, MODES), ("backend", backend, BACKENDS)):
        if value not in offered:
            raise ValueError(f"compile: {name} must be one of {offered}, got {value!r}")
    if model is None:
        return compile
    if not callable(model):
        raise TypeError(f"compile: expected a module or a function, got {type(model).__name__}")
    return model
