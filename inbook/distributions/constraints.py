"""The values that a distribution's parameters and samples may take."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from inbook._tensor import Tensor
from inbook.core.missing import refusing_others
from inbook.core.state import current

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "nonnegative",
    "positive",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]
__getattr__ = refusing_others(__name__, __all__)


class Constraint:
    """A set of values. A subclass defines `check`, which judges the last `event_dim` dimensions together."""

    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Return whether each value is in the set."""
        raise NotImplementedError


class Described(Constraint):
    """The values that pass a test. Its description completes the words "must be"."""

    def __init__(self, description: str, test: Callable[[Tensor], Any], event_dim: int = 0) -> None:
        self.description, self.test, self.event_dim = description, test, event_dim

    def check(self, value: Tensor) -> Tensor:
        passed: Tensor = self.test(value)
        return passed

    def __repr__(self) -> str:
        return self.description


def _shown(bound: Tensor | float) -> str:
    tracer = current.state.tracer
    may_differ = tracer is not None and tracer.is_recording  # at each replay
    is_unknown = isinstance(bound, Tensor) and (may_differ or bound.is_cuda or bound.numel() != 1)
    return "its bound" if is_unknown else f"{float(bound):g}"


def greater_than(lower_bound: Tensor | float) -> Constraint:
    """The numbers above a bound."""
    return Described(f"greater than {_shown(lower_bound)}", lambda value: value > lower_bound)


def less_than(upper_bound: Tensor | float) -> Constraint:
    """The numbers below a bound."""
    return Described(f"less than {_shown(upper_bound)}", lambda value: value < upper_bound)


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    """The numbers between two bounds, and the bounds themselves."""
    description = f"from {_shown(lower_bound)} to {_shown(upper_bound)}"
    return Described(description, lambda value: (value >= lower_bound) & (value <= upper_bound))


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """The whole numbers between two bounds, and the bounds themselves."""
    span = interval(lower_bound, upper_bound)
    return Described(f"a whole number {span}", lambda value: span.check(value) & (value % 1 == 0))


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """The arrays, of that many more dimensions, whose every element meets another constraint."""
    dims = tuple(range(-reinterpreted_batch_ndims, 0))
    event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
    return Described(
        f"{base_constraint} throughout", lambda value: base_constraint.check(value).all(dims), event_dim
    )


real = Described("a number, not NaN", lambda value: ~value.isnan())
real_vector = independent(real, 1)
positive = greater_than(0)
nonnegative = interval(0, math.inf)
unit_interval = interval(0, 1)
boolean = Described("0 or 1", lambda value: (value == 0) | (value == 1))
simplex = Described(
    "probabilities, none negative or NaN, that add up to 1",
    lambda value: (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6),
    event_dim=1,
)
