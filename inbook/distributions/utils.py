"""Tools for writing a distribution."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import enable_grad
from inbook.core.dtypes import get_default_dtype
from inbook.core.errors import not_a_tensor
from inbook.core.missing import refusing_others
from inbook.ops.arguments import broadcast_shapes
from inbook.ops.from_data import tensor
from inbook.ops.limits import finfo

__all__ = ["broadcast_all", "clamp_probs", "lazy_property"]
__getattr__ = refusing_others(__name__, __all__)


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Return tensors of one shape. Numbers take the dtype and device of the first tensor."""
    for value in values:
        if not isinstance(value, Tensor | Real):
            raise ValueError(*not_a_tensor("distribution", "a parameter", value, "a Tensor or a number").args)
    first = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (get_default_dtype(), None) if first is None else (first.dtype, first.device)
    tensors = [x if isinstance(x, Tensor) else tensor(x, dtype=dtype, device=device) for x in values]
    shape = broadcast_shapes(*(tuple(each.shape) for each in tensors))
    return tuple(each if each.shape == shape else each.expand(shape) for each in tensors)


def clamp_probs(probs: Tensor) -> Tensor:
    """Move probabilities just off 0 and 1, so that their logarithms are finite."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def lazy_property(compute: Callable[[Any], Tensor]) -> functools.cached_property[Tensor]:
    """A property that is computed once. It keeps its history even if `sample` is the first to read it."""

    @functools.wraps(compute)
    def with_history(self: Any) -> Tensor:
        with enable_grad():
            return compute(self)

    return functools.cached_property(with_history)


def one_given(owner: object, **choices: Any) -> tuple[str, Any]:
    """The name and value of the only one of these arguments that isn't None."""
    given = [(name, value) for name, value in choices.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"{type(owner).__name__} needs exactly one of {' and '.join(choices)}")
    return given[0]


def summed(values: Tensor, last_dims: int) -> Tensor:
    return values.flatten(-last_dims).sum(-1) if last_dims else values
