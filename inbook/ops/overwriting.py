"""The in-place forms of composed functions, and of views."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from inbook.core.array import new_array
from inbook.core.autocast import NO_AUTOCAST
from inbook.core.errors import explained
from inbook.core.layout import contiguous
from inbook.core.state import current
from inbook.core.tensor_base import edge_of
from inbook.ops.arguments import spread
from inbook.ops.autocasting import call_under
from inbook.ops.copying import clone, named
from inbook.ops.in_place import check_receives, copy_, move_edge, refuse_leaf
from inbook.ops.views import reshape, shape_of, view

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _as_method(method: Callable[..., Tensor], function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"`{function.__name__}`, in place."
    return method


def overwriting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `f_` of any function `f` whose result has its first argument's shape."""

    def method(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        # From a copy, since backward may need the old values.
        result: Tensor = call_under(NO_AUTOCAST, function, clone(self), *arguments, **keywords)
        check_receives(method.__name__, result, self)
        copy_(self, result)
        return self if result._edge is None else named(self, result._edge[0].printed)

    return _as_method(method, function)


def _become(self: Tensor, other: Tensor) -> Tensor:
    self._array, self._origin = other._array, other._origin
    if other._edge is not None:
        move_edge(self, other._edge)
    elif self._leaf is not None:
        self._leaf.output_layouts = [other._array.layout]
    return self


def viewing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `f_` of a view `f`: the tensor keeps its memory, and takes the view's shape."""

    def method(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        if current.state.grad_enabled:
            refuse_leaf(method.__name__, self)
        elif self.grad_fn is not None:
            raise explained(
                RuntimeError(f"{method.__name__}: a history can't change shape under no_grad()"), input=self
            )
        return _become(self, function(self, *arguments, **keywords))

    return _as_method(method, function)


def resize_(self: Tensor, *sizes: Any) -> Tensor:
    """Take another shape, keeping the first elements. Any that are added are uninitialised."""
    if edge_of(self) is not None:
        raise explained(RuntimeError("resize_: cannot resize variables that require grad"), input=self)
    layout, flat = contiguous(self.dtype, spread("sizes", sizes)).on(self.is_cuda), reshape(self, -1)
    if layout.numel <= len(flat) and self.is_contiguous():
        return _become(self, view(flat[: layout.numel], layout.shape))
    self._array, self._base = new_array(layout), None
    view(self, -1 if layout.numel else 0)[: len(flat)] = flat[: layout.numel]
    return self


def resize_as_(self: Tensor, the_template: Tensor) -> Tensor:
    """`resize_`, to the shape of another tensor."""
    return resize_(self, shape_of("resize_as_", the_template))


def fill_diagonal_(self: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Set the elements whose indices are all equal. With `wrap`, a tall matrix's diagonal starts again."""
    if self.ndim < 2 or (self.ndim > 2 and len(set(self.shape)) > 1):
        error = RuntimeError("fill_diagonal_: expected a matrix, or a tensor with sizes that are all equal")
        raise explained(error, input=self)
    for top in range(0, len(self) if wrap else 1, self.shape[1] + 1):
        line = self[top:]
        while line.ndim > 1:
            line = line.diagonal()
        line.fill_(fill_value)
    return self


def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element with what a Python function gives for it. This is slow, and has no gradient."""
    if edge_of(self) is not None:
        raise explained(
            RuntimeError("apply_: a tensor that requires grad must be detached first"), input=self
        )
    values = [callable(value) for value in reshape(self, math.prod(self.shape)).tolist()]
    return copy_(self, view(self.new_tensor(values), self.shape))
