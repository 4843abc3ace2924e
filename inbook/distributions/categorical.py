"""A choice among numbered categories."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from inbook._tensor import Tensor
from inbook.core.errors import require_tensor
from inbook.core.layout import Size
from inbook.distributions import constraints
from inbook.distributions.constraints import Constraint
from inbook.distributions.distribution import Distribution
from inbook.distributions.utils import clamp_probs, lazy_property, one_given
from inbook.ops.arguments import broadcast_shapes
from inbook.ops.comparison import where
from inbook.ops.creation import arange

__all__ = ["Categorical"]


class Categorical(Distribution):
    """A position along the last dimension, with chances in proportion to `probs`, or to `exp(logits)`."""

    has_enumerate_support = True
    arg_constraints: Mapping[str, Constraint] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        name, given = one_given(self, probs=probs, logits=logits)
        require_tensor(type(self).__name__, **{name: given})
        if not given.ndim:
            raise ValueError(f"{type(self).__name__}: {name} needs a dimension for the categories")
        if name == "probs":
            self.probs = given / given.sum(-1, keepdim=True)
        else:
            self.logits = given - given.logsumexp(-1, keepdim=True)
        self._num_events: int = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return self.logits.softmax(-1)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithm of each category's probability."""
        return clamp_probs(self.probs).log()

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and `logits`."""
        return Size((*self.batch_shape, self._num_events))

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since the categories' numbers are only names."""
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, rows = self._extended_shape(sample_shape), self.probs.detach().reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), replacement=True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = broadcast_shapes(tuple(value.shape), tuple(self.batch_shape))
        positions = value.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, self._num_events).gather(-1, positions).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * where(self.logits == -math.inf, 0, self.logits)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(self._num_events, device=self.probs.device), expand)
