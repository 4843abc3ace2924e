"""Sampling by rejection, for all the elements at once. PyTorch goes one by one, so its numbers differ."""

from __future__ import annotations

from collections.abc import Callable

import inbook
from inbook._tensor import Tensor


def accepted(parameter: Tensor, propose: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensor:
    """Propose values, in float64, until each element has one that was not refused.

    `propose` gives the values, and which of them it refuses. A NaN is never refused, so this ends.
    """
    flat = parameter.detach().double().flatten()
    values, waiting = inbook.empty_like(flat), inbook.arange(len(flat), device=flat.device)
    while len(waiting):
        values[waiting], is_refused = propose(flat[waiting])
        waiting = waiting[is_refused]
    return values.view(parameter.shape)
