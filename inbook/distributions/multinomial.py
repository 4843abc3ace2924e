"""The multinomial distribution."""

from __future__ import annotations

import math

from inbook._tensor import Tensor
from inbook.distributions._counts import CategoryCounts
from inbook.distributions.constraints import Constraint, Described
from inbook.distributions.utils import clamp_probs
from inbook.ops.comparison import where
from inbook.ops.creation import arange

__all__ = ["Multinomial"]


def _log_factorial(counts: Tensor) -> Tensor:
    return (counts + 1).lgamma()


class Multinomial(CategoryCounts):
    """How often each category comes up in `total_count` draws from a `Categorical`."""

    @property
    def support(self) -> Constraint:
        return Described(
            f"counts that add up to at most {self.total_count}",
            lambda value: (value >= 0).all(-1) & (value.sum(-1) <= self.total_count),
            event_dim=1,
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        orderings = _log_factorial(value.sum(-1)) - _log_factorial(value).sum(-1)
        return orderings + (value * where(value == 0, 0, self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        # Each category's count is binomial. In float64, since the terms are large and nearly cancel.
        total, chances = self.total_count, clamp_probs(self.probs.double()).unsqueeze(-1)
        counts, log_total = arange(total + 1, device=chances.device).double(), math.lgamma(total + 1)
        log_ways = log_total - _log_factorial(counts) - _log_factorial(total - counts)
        binomial = (log_ways + counts * chances.log() + (total - counts) * (-chances).log1p()).exp()
        orderings = log_total - (binomial * _log_factorial(counts)).sum((-2, -1))
        return total * self._categorical.entropy() - orderings.to(self.probs.dtype)
