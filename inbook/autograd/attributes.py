"""A tensor's side of autograd: `requires_grad`, `.grad`, `.data` and hooks."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from inbook.autograd.entry_points import Tensors, backward, tracked_edge
from inbook.core.errors import explained, require_tensor
from inbook.core.hooks import HookHandle
from inbook.core.node import Leaf, Node
from inbook.core.source import calling_source
from inbook.core.state import current
from inbook.core.tensor_base import cut_here, edge_of

if TYPE_CHECKING:
    from inbook._tensor import Tensor

T = TypeVar("T", bound="Tensor")


def grad_fn(self: Tensor) -> Node | None:
    edge = edge_of(self)
    return None if edge is None or type(edge[0]) is Leaf else edge[0]


def shown_grad_fn(self: Tensor) -> Node | None:
    """The step that made this tensor, or None for a leaf."""
    node = grad_fn(self)
    return node and node.shown()


def retains_grad(self: Tensor) -> bool:
    """Whether `retain_grad` was called on this tensor, which is not a leaf."""
    edge = edge_of(self)
    return edge is not None and edge[1] in (edge[0].retained or ())


def requires_grad_(self: T, requires_grad: bool = True) -> T:
    """Choose whether backward computes this leaf's gradient."""
    if grad_fn(self) is not None:
        if not requires_grad:
            raise explained(RuntimeError("only a leaf can stop requiring grad; use .detach()"), input=self)
    elif not requires_grad:
        cut_here(self, self, "frozen")
        self._edge = None
    elif not self._array.layout.dtype.is_floating_point:
        message = (
            "only tensors of floating point dtype can require gradients; write 1.0 for 1, or call .float()"
        )
        raise explained(RuntimeError(message), input=self)
    elif self._edge is None:
        self._leaf = self._leaf or Leaf(self)
        self._edge, self._base = (self._leaf, 0), None
    return self


def detach_(self: T) -> T:
    """Forget this tensor's history, making it a leaf."""
    cut_here(self, self, "detach")
    self._edge = self._base = None
    return self


def get_grad(self: Tensor) -> Tensor | None:
    """The gradient that backward has added up, or None."""
    if self._grad is None and (node := grad_fn(self)) is not None and not node.retained:
        message = (
            ".grad is None, because this tensor is not a leaf; call .retain_grad() on it before backward()"
        )
        warnings.warn(message, stacklevel=2)
    if (listener := current.state.listener) is not None:
        listener.on_gradient_read()
    return self._grad


def set_grad(self: Tensor, gradient: Tensor | None) -> None:
    if gradient is not None:
        require_tensor("grad", gradient=gradient)
        own, given = self._array.layout, gradient._array.layout
        if (own.shape, own.dtype) != (given.shape, given.dtype) or gradient is self:
            error = RuntimeError("a gradient must be another tensor, of its tensor's shape and dtype")
            raise explained(error, tensor=self, gradient=gradient)
        if own.on_gpu is not given.on_gpu:
            error = RuntimeError(f"a tensor on {self.device} can't have a gradient on {gradient.device}")
            raise explained(error, tensor=self, gradient=gradient)
    if (listener := current.state.listener) is not None:
        listener.on_gradient_set(gradient is None)
    self._grad = gradient


def set_data(self: Tensor, data: Tensor) -> None:
    require_tensor("data", data=data)
    if self._edge is not None and not data._array.layout.dtype.is_floating_point:
        raise explained(RuntimeError("a tensor that requires grad needs floating-point data"), data=data)
    if grad_fn(self) is not None and data._array.layout.shape != self._array.layout.shape:
        raise explained(RuntimeError("only a leaf's data can change shape"), tensor=self, data=data)
    self._array, self._base = data._array, None
    if (storage := data._array.storage).original is None:  # or `p.data -= step` has just said so itself
        storage.last_change = "data", calling_source()
    if self._leaf is not None:
        self._leaf.output_layouts = [data._array.layout]


def register_hook(self: Tensor, hook: Callable[[Tensor], Any]) -> HookHandle:
    """Call `hook(gradient)` once this tensor's gradient is complete. A tensor that it returns replaces it."""
    node, output = tracked_edge("register_hook", "tensor", self)
    node.hooks = node.hooks or {}
    return HookHandle(node.hooks.setdefault(output, {}), hook)


def retain_grad(self: Tensor) -> None:
    """Keep this tensor's gradient in `.grad`, although it is not a leaf."""
    node, output = tracked_edge("retain_grad", "tensor", self)
    if type(node) is not Leaf:
        node.retained = {**(node.retained or {}), output: weakref.ref(self)}


def backward_from(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add this tensor's gradient with respect to each leaf to that leaf's `.grad`."""
    backward(self, gradient, retain_graph, create_graph, inputs)
