"""Keywords that most of PyTorch's functions accept beside their own: `axis=`, `keepdims=` and `out=`.

They are added where a function is exported, so the calls that ops and layers make don't pay for them.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from inbook.core.array import new_array
from inbook.core.autocast import NO_AUTOCAST
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.state import current
from inbook.core.tensor_base import edge_of
from inbook.ops.autocasting import call_under
from inbook.ops.in_place import check_receives, copy_

F = TypeVar("F", bound=Callable[..., Any])

_PYTORCH_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def _renamed(function: Callable[..., Any], keywords: dict[str, Any]) -> dict[str, Any]:
    renamed = {_PYTORCH_NAMES.get(name, name): value for name, value in keywords.items()}
    if len(renamed) < len(keywords):
        raise TypeError(f"{function.__name__}() got one argument under two names, among {list(keywords)}")
    return renamed


def numpy_keywords(function: F) -> F:
    """Let a method take `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def accepting(*arguments: Any, **keywords: Any) -> Any:
        if "axis" in keywords or "keepdims" in keywords:
            keywords = _renamed(function, keywords)
        return function(*arguments, **keywords)

    return cast(F, accepting)


def _deliver(function: str, result: Any, out: Any) -> Any:
    """Copy a result, or each of a pair, into the tensors that the caller gave for them."""
    if isinstance(result, tuple) and isinstance(out, tuple | list) and len(out) == len(result):
        return tuple.__new__(type(result), map(functools.partial(_deliver, function), result, out))
    require_tensor(function, out=out, result=result)
    if current.state.grad_enabled and (edge_of(result) or edge_of(out)):
        raise RuntimeError(f"{function}: out= doesn't support gradients, but an argument requires grad")
    if out.is_cuda is not result.is_cuda:
        message = f"{function}: the result is on {result.device}, but out= is on {out.device}"
        raise explained(RuntimeError(message), out=out)
    if out.shape != result.shape:
        if out.numel():
            warn(f"{function}: out= had shape {tuple(out.shape)}, and was resized to {tuple(result.shape)}")
        out._array, out._base = new_array(result._array.layout.like(out.dtype)), None
    check_receives(function, result, out)
    return copy_(out, result)


def exported(function: F, name: str, module: str = "inbook") -> F:
    """A function as the package offers it: with NumPy's keywords, and `out=`."""
    chooses_dtype = "options" in function.__annotations__

    @functools.wraps(function)
    def accepting(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
        if "axis" in keywords or "keepdims" in keywords:
            keywords = _renamed(function, keywords)
        if out is None:
            return function(*arguments, **keywords)
        if chooses_dtype:
            require_tensor(name, out=out)
            keywords = {"dtype": out.dtype, "device": out.device, **keywords}
        return _deliver(name, call_under(NO_AUTOCAST, function, *arguments, **keywords), out)

    accepting.__module__, accepting.__name__, accepting.__qualname__ = module, name, name  # for pickle
    return cast(F, accepting)
