"""The tensors that a module learns."""

from __future__ import annotations

from typing import Self

from inbook._tensor import Tensor
from inbook.core.errors import require_tensor
from inbook.ops.creation import empty

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor that joins a module's `parameters()` when it is assigned to one of its attributes.

    It shares memory with `data` but none of its history, so it is always a leaf.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        require_tensor("Parameter", data=data)
        parameter = data.as_subclass(cls)
        parameter.requires_grad_(requires_grad)
        return parameter

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        """Skip Tensor's constructor, since `__new__` returned a finished tensor."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
