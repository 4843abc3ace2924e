"""The Poisson distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import inbook
from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions._rejection import accepted
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.utils import broadcast_all

__all__ = ["Poisson"]

_LEAST_RATE_FOR_REJECTION = 10


def _log_prob(count: Tensor, rate: Tensor) -> Tensor:
    return count.xlogy(rate) - rate - (count + 1).lgamma()


def _propose(rate: Tensor) -> tuple[Tensor, Tensor]:
    """Hörmann's transformed rejection, with his constants."""
    spread = 0.931 + 2.53 * rate.sqrt()
    tails, offset = 0.02483 * spread - 0.059, inbook.rand_like(rate) - 0.5
    margin = 0.5 - offset.abs()
    count = ((2 * tails / margin + spread) * offset + rate + 0.43).floor()
    hat = (1.1239 + 1.1328 / (spread - 3.4)) / (tails / margin.square() + spread)
    return count, (count < 0) | ((inbook.rand_like(rate) * hat).log() > _log_prob(count, rate))


def _arrivals(time: Tensor) -> Tensor:
    """Count events, at rate 1, until the time runs out."""
    count = inbook.zeros_like(time)
    while (is_in_time := (time := time - inbook.empty_like(time).exponential_()) > 0).any():
        count += is_in_time
    return count


class Poisson(Distribution):
    """The number of events in a stretch of time, in which `rate` are expected."""

    arg_constraints: Mapping[str, Constraint] = {"rate": constraints.nonnegative}
    support: Constraint = constraints.Described(
        "a whole number, at least 0", lambda value: (value >= 0) & (value % 1 == 0)
    )

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rate = self.rate.detach().double().expand(self._extended_shape(sample_shape))
        counts, is_small = rate.new_empty(rate.shape), rate < _LEAST_RATE_FOR_REJECTION
        counts[is_small], counts[~is_small] = _arrivals(rate[is_small]), accepted(rate[~is_small], _propose)
        return counts.to(self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return _log_prob(value, self.rate)
