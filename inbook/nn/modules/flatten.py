"""Layers that merge and split dimensions."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.core.errors import require_tensor
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import describe_settings

__all__ = ["Flatten", "Unflatten"]


class Flatten(Module):
    """Merges dimensions `start_dim` to `end_dim` into one: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, input: Tensor) -> Tensor:
        require_tensor("flatten", input=input)
        return input.flatten(self.start_dim, self.end_dim)

    def extra_repr(self) -> str:
        return describe_settings(self, "start_dim", "end_dim")


class Unflatten(Module):
    """Splits dimension `dim` into several, of sizes `unflattened_size`. One size may be -1."""

    def __init__(self, dim: int, unflattened_size: tuple[int, ...] | list[int]) -> None:
        super().__init__()
        if not isinstance(dim, int):
            raise TypeError(f"dim must be an integer, got {dim!r}")
        if not isinstance(unflattened_size, tuple | list) or not all(
            isinstance(size, int) for size in unflattened_size
        ):
            raise TypeError(f"unflattened_size must be a tuple of integers, got {unflattened_size!r}")
        self.dim = dim
        self.unflattened_size = unflattened_size

    def forward(self, input: Tensor) -> Tensor:
        require_tensor("unflatten", input=input)
        return input.unflatten(self.dim, self.unflattened_size)

    def extra_repr(self) -> str:
        return describe_settings(self, "dim", "unflattened_size")
