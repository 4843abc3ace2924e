"""A choice among categories, as a vector."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.distributions import constraints
from inbook.distributions._counts import CategoryCounts
from inbook.distributions.constraints import Constraint, Described
from inbook.ops.creation import arange, eye

__all__ = ["OneHotCategorical"]


class OneHotCategorical(CategoryCounts):
    """A `Categorical` whose samples are vectors of zeros, with a one at the chosen position."""

    has_enumerate_support = True
    support: Constraint = Described(
        "zeros and a single one",
        lambda value: constraints.boolean.check(value).all(-1) & (value.sum(-1) == 1),
        1,
    )

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(1, probs, logits, validate_args)

    @property
    def mode(self) -> Tensor:
        categories = arange(*self.event_shape, device=self.probs.device)
        return (self._categorical.mode.unsqueeze(-1) == categories).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        vectors = eye(self.event_shape[0], dtype=self.probs.dtype, device=self.probs.device)
        return self._enumerated(vectors, expand)
