"""Finds the user's names for the tensors in a history: a model's own, and the caller's variables."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.core.layout import Layout
from inbook.core.source import Origin, calling_frame
from inbook.core.state import Scope
from inbook.core.tensor_base import TensorBase
from inbook.graph.undoing import is_lazy

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Named(NamedTuple):
    name: str
    tensor: Tensor
    role: str  # "variable", "parameter" or "buffer"


def untracked_key(origin: Origin, layout: Layout) -> object:
    """A history knows a tensor with no gradient only by its origin and its shape."""
    return id(origin), layout.shape, layout.dtype


def key_of(tensor: TensorBase) -> object:
    """How a history refers to a tensor."""
    return tensor._edge or untracked_key(tensor._origin, tensor._array.layout)


def outermost_modules(scopes: Iterable[Scope]) -> list[Any]:
    found = {}
    for scope in {id(scope): scope for scope in scopes}.values():
        while scope and scope[2]:
            scope = scope[2]
        if scope and (module := scope[0]()) is not None:
            found[id(module)] = module
    return list(found.values())


def member_names(modules: Iterable[Any]) -> dict[object, Named]:
    return {
        key_of(tensor): Named(name, tensor, role)
        for module in modules
        for role, members in (("parameter", module.named_parameters()), ("buffer", module.named_buffers()))
        for name, tensor in members
        if not is_lazy(tensor)
    }


def callers_variables() -> dict[str, Any]:
    frame = calling_frame()
    if frame.f_globals is vars(contextlib) and frame.f_back:  # on the way into a recording
        frame = frame.f_back
    while frame.f_globals.get("__name__", "").startswith("inbook.") and frame.f_back:
        frame = frame.f_back
    variables = {**frame.f_globals, **frame.f_locals}
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(frame.f_locals, dict):
        frame.f_locals.clear()  # before Python 3.13 this is a snapshot, which would keep the locals alive
    return {name: value for name, value in reversed(variables.items()) if not name.startswith("_")}


def model_names(modules: dict[int, object]) -> dict[int, str]:
    names = {id(value): name for name, value in callers_variables().items() if value is not None}
    return {call: names[id(module)] for call, module in modules.items() if id(module) in names}


def variable_names() -> dict[object, Named]:
    return {
        key_of(value): Named(name, value, "variable")  # type: ignore[arg-type]
        for name, value in callers_variables().items()
        if isinstance(value, TensorBase) and not is_lazy(value)
    }
