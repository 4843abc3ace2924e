"""The fields of a tensor. Its methods are bound in inbook/_tensor.py, above the ops that they call."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, TypeGuard

from inbook.core.source import Cut, calling_source, cut_origin
from inbook.core.state import current

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.core.array import Array
    from inbook.core.node import Edge, Leaf
    from inbook.core.source import Origin


class TensorBase:
    __slots__ = ("__dict__", "__weakref__", "_array", "_base", "_base_edge", "_edge", "_origin")

    _array: Array
    _edge: Edge | None  # where its gradient goes; None if it requires none
    _origin: Origin
    _base: Tensor | None  # the tensor that this is a view of
    _base_edge: Edge | None  # the base's edge when this view's was made; set only on views
    _grad: Tensor | None = None
    _leaf: Leaf | None = None

    _result_class: ClassVar[type[Tensor]]

    def _follow_base(self) -> None:
        """Bring a view's history up to date, after its base was written to."""
        raise NotImplementedError


def is_a_tensor(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, TensorBase)


def wrap(array: Array, origin: Origin, edge: Edge | None = None) -> Tensor:
    tensor = object.__new__(TensorBase._result_class)
    tensor._array = array
    tensor._origin = origin
    tensor._edge = edge
    tensor._base = None
    return tensor


def made_here(array: Array, maker: str) -> Tensor:
    """A tensor with no history, put down to the calling line."""
    return wrap(array, (maker, calling_source()))


def cut_here(tensor: TensorBase, source: TensorBase, reason: str) -> None:
    """Record that `tensor` lacks the gradient that `source` has, or had before an earlier cut."""
    if (listener := current.state.listener) is not None:
        listener.on_alias(tensor, source)
    if source._edge is not None:
        tensor._origin = cut_origin(tensor._origin, reason, calling_source())
    elif type(source._origin) is Cut and tensor is not source:
        tensor._origin = cut_origin(tensor._origin, source._origin.reason, source._origin.source)


def edge_of(tensor: TensorBase) -> Edge | None:
    base = tensor._base
    if base is not None and base._edge is not tensor._base_edge:
        tensor._follow_base()
    return tensor._edge
