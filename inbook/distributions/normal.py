"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from inbook._tensor import Tensor
from inbook.distributions._location import LocationScale
from inbook.ops.sampling import randn

__all__ = ["Normal"]


LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(LocationScale):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        return self._standardised(value).square() * -0.5 - self.scale.log() - LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        # 1 + erf would cancel to zero in the lower tail.
        return (self._standardised(value) / -math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (value * 2 - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (LOG_ROOT_TAU + 0.5)
