"""The layers that look up a vector for each index."""

from __future__ import annotations

from typing import Self

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.errors import require_tensor
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device, describe_changes
from inbook.nn.parameter import Parameter
from inbook.ops.creation import empty

__all__ = ["Embedding", "EmbeddingBag"]


def _size_of(embeddings: Tensor) -> tuple[int, ...]:
    require_tensor("from_pretrained", embeddings=embeddings)
    if embeddings.ndim != 2:
        raise AssertionError(f"expected a matrix of embeddings, got shape {tuple(embeddings.shape)}")
    return embeddings.shape


class _Table(Module):
    """A learned vector for each index."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if scale_grad_by_freq or sparse:
            raise NotImplementedError("scale_grad_by_freq and sparse are not supported")
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(f"padding_idx must name one of the {num_embeddings} rows, got {padding_idx}")
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        shape = (num_embeddings, embedding_dim)
        table = empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        self.weight = Parameter(table, requires_grad=not _freeze)
        if self.weight.shape != shape:
            raise AssertionError(f"expected a weight of shape {shape}, got {tuple(table.shape)}")
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the table afresh."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0


class Embedding(_Table):
    """A table of learned vectors: indices of any shape to (..., embedding_dim).

    The row at `padding_idx` starts as zeros and gets no gradient. With `max_norm`, a row that is
    looked up is first shrunk to at most that norm.
    """

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """Make a layer whose table shares the memory of `embeddings`. With `freeze` it isn't trained."""
        rows, columns = _size_of(embeddings)
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        return cls(rows, columns, *settings, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        require_tensor("embedding", input=input)
        return F.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type)

    def extra_repr(self) -> str:
        changes = describe_changes(self, padding_idx=None, max_norm=None, norm_type=2)
        return f"{self.num_embeddings}, {self.embedding_dim}{changes}"


class EmbeddingBag(_Table):
    """An `Embedding` that returns the "mean", "sum" or "max" of each bag of indices.

    The bags are the rows of a 2-D input, or the runs of a 1-D one that start at `offsets`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *settings, _weight, False, device, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """Make a layer whose table shares the memory of `embeddings`. With `freeze` it isn't trained."""
        rows, columns = _size_of(embeddings)
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        bag = cls(rows, columns, *settings, embeddings, include_last_offset, padding_idx)
        return bag.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

    def extra_repr(self) -> str:
        norms = describe_changes(self, max_norm=None, norm_type=2)
        padding = describe_changes(self, padding_idx=None)
        return f"{self.num_embeddings}, {self.embedding_dim}{norms}, mode={self.mode!r}{padding}"
