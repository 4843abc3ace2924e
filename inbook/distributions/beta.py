"""The beta distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import inbook
from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.gamma import log_of_draws
from inbook.distributions.utils import broadcast_all

__all__ = ["Beta"]


class Beta(Distribution):
    """A proportion, drawn towards 1 by `concentration1` and 0 by `concentration0`. It has no `rsample`."""

    arg_constraints: Mapping[str, Constraint] = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support: Constraint = constraints.unit_interval

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def variance(self) -> Tensor:
        total = self.concentration1 + self.concentration0
        return self.mean * (self.concentration0 / total) / (total + 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self.mean.dtype
        ones, zeros = (
            log_of_draws(each.expand(shape)) for each in (self.concentration1, self.concentration0)
        )
        limits = inbook.finfo(dtype)  # off both ends, where the density may be infinite
        return (ones - zeros).sigmoid().to(dtype).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        powers = (self.concentration1 - 1).xlogy(value) + (self.concentration0 - 1).xlogy(1 - value)
        return powers - self._log_area()

    def entropy(self) -> Tensor:
        both = (self.concentration1 + self.concentration0).digamma()
        ones, zeros = ((each - 1) * (each.digamma() - both) for each in self._parameters().values())
        return self._log_area() - ones - zeros

    def _log_area(self) -> Tensor:
        ones, zeros = self.concentration1, self.concentration0
        return ones.lgamma() + zeros.lgamma() - (ones + zeros).lgamma()
