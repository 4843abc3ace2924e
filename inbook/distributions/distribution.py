"""What all distributions share."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Self

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core.errors import explained, not_a_tensor
from inbook.core.layout import Size
from inbook.distributions.constraints import Constraint
from inbook.ops.arguments import broadcast_shapes
from inbook.ops.requiring import require

__all__ = ["Distribution"]


class Distribution:
    """A batch of probability distributions.

    A sample has the shape `sample_shape + batch_shape + event_shape`, and `log_prob` gives one number for
    each event. Parameters and values are checked unless `validate_args` is false.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = True

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                self._require(name, value, self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and values, unless told otherwise."""
        Distribution._validate_args = bool(value)

    @property
    def batch_shape(self) -> Size:
        """The shape of the array of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one of them."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        """The values that each parameter may take."""
        return {}

    @property
    def support(self) -> Constraint | None:
        """The values that a sample may take."""
        return None

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values, with no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draw values as a function of the parameters and some noise, so that gradients reach the former."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the probability, or of the density, of each value."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of drawing at most each value."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """Return the values at which `cdf` reaches these probabilities."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """Return the expected value of `-log_prob`."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """Return the exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Return every possible value, along a first dimension. `expand` repeats them over the batch."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """Return the same distributions, repeated to fill a larger batch."""
        larger = copy.copy(self)
        larger._batch_shape = Size(batch_shape)
        for name, value in self._parameters().items():
            setattr(larger, name, value.expand((*batch_shape, *value.shape[len(self.batch_shape) :])))
        return larger

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    def _parameters(self) -> dict[str, Tensor]:
        """Those that were given, or have been computed so far."""
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        if isinstance(sample_shape, int):
            raise TypeError(f"sample_shape must be a shape, such as ({sample_shape},)")
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.view(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape([len(values)])) if expand else values

    def _require(self, name: str, value: Tensor, constraint: Constraint) -> None:
        is_valid = constraint.check(value.detach())
        rule, event_dim = f"{type(self).__name__}: {name} must be {constraint}", constraint.event_dim

        def error(value: Tensor | None = None, is_valid: Tensor | None = None) -> Exception:
            if value is None or is_valid is None:
                return ValueError(rule)
            spread = value.detach().expand((*is_valid.shape, *value.shape[value.ndim - event_dim :]))
            return explained(ValueError(f"{rule}, but found {spread[~is_valid][0]}"), **{name: value})

        require(is_valid, error, value, is_valid)

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        name, expected = type(self).__name__, tuple(self._extended_shape())
        if not isinstance(value, Tensor):
            raise ValueError(*not_a_tensor(name, "value", value).args)
        try:
            broadcast_shapes(tuple(value.shape), expected)
            fits = value.shape[max(value.ndim - len(self.event_shape), 0) :] == self.event_shape
        except RuntimeError:
            fits = False
        if not fits:
            message = f"{name}: the value's shape must fit batch_shape + event_shape, which is {expected}"
            raise explained(ValueError(message), value=value)
        if (support := self.support) is not None:
            self._require("value", value, support)

    def __repr__(self) -> str:
        shown = (
            f"{name}: {each if each.numel() == 1 else each.shape}"
            for name, each in self._parameters().items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"
