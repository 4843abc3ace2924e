"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.utils import broadcast_all
from inbook.ops.comparison import where
from inbook.ops.sampling import rand

__all__ = ["Uniform"]


class Uniform(Distribution):
    """The same density everywhere in [low, high)."""

    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def _width(self) -> Tensor:
        return self.high - self.low

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return self._width.square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(
            rand(self._extended_shape(sample_shape), dtype=self.low.dtype, device=self.low.device)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (
            where((self.low <= value) & (self.high > value), 0.0, -math.inf).to(self.low.dtype)
            - self.entropy()
        )

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / self._width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + self._width * value

    def entropy(self) -> Tensor:
        return self._width.log()
