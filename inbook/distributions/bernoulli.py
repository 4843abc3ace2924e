"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.utils import broadcast_all, clamp_probs, lazy_property, one_given
from inbook.ops.comparison import where
from inbook.ops.creation import arange
from inbook.ops.likelihoods import binary_cross_entropy_with_logits

__all__ = ["Bernoulli"]


class Bernoulli(Distribution):
    """A coin that gives 1 with probability `probs`, which is `sigmoid(logits)`, and otherwise 0."""

    has_enumerate_support = True
    arg_constraints: Mapping[str, Constraint] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    support: Constraint = constraints.boolean

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, value = one_given(self, probs=probs, logits=logits)
        (given,) = broadcast_all(value)
        setattr(self, name, given)
        self._dtype = given.dtype
        super().__init__(given.shape, (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return self.logits.sigmoid()

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        return clamp_probs(self.probs).logit()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return where(self.probs == 0.5, math.nan, self.probs.detach().round())

    @property
    def variance(self) -> Tensor:
        return (1 - self.probs) * self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def _surprise(self, outcomes: Tensor) -> Tensor:
        logits, outcomes = broadcast_all(self.logits, outcomes)
        return binary_cross_entropy_with_logits(logits, outcomes.to(logits.dtype), reduction="none")

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -self._surprise(value)

    def entropy(self) -> Tensor:
        return self._surprise(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(2, dtype=self._dtype, device=self.probs.device), expand)
