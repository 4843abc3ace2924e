"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import inbook
from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions._rejection import accepted
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.utils import broadcast_all

__all__ = ["Gamma"]


def _propose(concentration: Tensor) -> tuple[Tensor, Tensor]:
    """Marsaglia and Tsang's method, for concentrations of at least 1: the cube of a normal number."""
    centre, normal = concentration - 1 / 3, inbook.randn_like(concentration)
    cube = (1 + normal / (9 * centre).sqrt()) ** 3
    log_chance = normal.square() / 2 + centre * (1 - cube + cube.log())
    return centre * cube, (cube <= 0) | (inbook.rand_like(cube).log() > log_chance)


def log_of_draws(concentration: Tensor) -> Tensor:
    """The logarithms of gamma numbers of rate 1. At a small concentration the numbers would underflow."""
    concentration = concentration.detach().double()
    return accepted(concentration + 1, _propose).log() + inbook.rand_like(concentration).log() / concentration


class Gamma(Distribution):
    """The wait for `concentration` events that come at a steady `rate`. It has no `rsample` or `cdf`."""

    arg_constraints: Mapping[str, Constraint] = {
        "concentration": constraints.positive,
        "rate": constraints.positive,
    }
    support: Constraint = constraints.nonnegative

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).relu() / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = log_of_draws(self.concentration.expand(self._extended_shape(sample_shape))).exp()
        dtype = self.mean.dtype
        return (draws / self.rate.detach()).to(dtype).clamp(min=inbook.finfo(dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        scaled, power = value * self.rate, self.concentration - 1
        return power.xlogy(scaled) - scaled + self.rate.log() - self.concentration.lgamma()

    def entropy(self) -> Tensor:
        count = self.concentration
        return count + count.lgamma() - (count - 1) * count.digamma() - self.rate.log()
