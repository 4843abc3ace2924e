"""What the distributions that count categories share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from inbook._tensor import Tensor
from inbook.core.dtypes import int64
from inbook.core.layout import Size
from inbook.distributions.categorical import Categorical
from inbook.distributions.distribution import Distribution
from inbook.ops.creation import ones_like


class CategoryCounts(Distribution):
    """How often each category comes up in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"total_count must be one int for the whole batch, got {total_count!r}")
        self.total_count = total_count
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self.param_shape[:-1], self.param_shape[-1:], validate_args)

    @property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """The logarithm of each category's probability."""
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return self._categorical.param_shape

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = self.probs.new_zeros(self._extended_shape(sample_shape), dtype=int64)
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        return counts.scatter_add(-1, draws, ones_like(draws)).to(self.probs.dtype)

    def expand(self, batch_shape: Sequence[int]) -> Self:
        larger = super().expand(batch_shape)
        larger._categorical = self._categorical.expand(batch_shape)
        return larger
