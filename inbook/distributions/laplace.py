"""The Laplace distribution."""

from __future__ import annotations

from collections.abc import Sequence

from inbook._tensor import Tensor
from inbook.distributions._location import LocationScale
from inbook.ops.limits import finfo

__all__ = ["Laplace"]


class Laplace(LocationScale):
    """A density that falls off exponentially on both sides of `loc`, by a factor of e for each `scale`."""

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * 2

    def _at(self, signed_mass: Tensor) -> Tensor:
        """The values with this share of their side's probability between them and the centre."""
        return self.loc - self.scale * signed_mass.sign() * (-signed_mass.abs()).log1p()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_zeros(self._extended_shape(sample_shape))
        return self._at(noise.uniform_(finfo(noise.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).abs() - (self.scale * 2).log()

    def cdf(self, value: Tensor) -> Tensor:
        distance = self._standardised(value)
        return (1 - distance.sign() * (-distance.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at(value * 2 - 1)

    def entropy(self) -> Tensor:
        return (self.scale * 2).log() + 1
