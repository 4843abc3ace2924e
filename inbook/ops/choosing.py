"""Drawing categories by their weights, with the numbers that PyTorch gives after the same seed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.errors import explained, require_tensor
from inbook.ops.arguments import integer
from inbook.ops.copying import cast
from inbook.ops.creation import empty_like
from inbook.ops.generator import Generator
from inbook.ops.requiring import require
from inbook.ops.sampling import exponential_, rand
from inbook.ops.scans import CUMSUM
from inbook.ops.sorting import searchsorted, topk

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _fault(weights: Tensor, count: int, replacement: bool) -> str | None:
    if weights.ndim not in (1, 2) or not weights.dtype.is_floating_point or not weights.shape[-1]:
        return "expected floating-point weights: one row of them, or a matrix"
    if count <= 0:
        return f"the number of samples must be positive, got {count}"
    if count > weights.shape[-1] and not replacement:
        return f"can't draw {count} of {weights.shape[-1]} categories without replacement"
    return None


def _not_weights(weights: Tensor | None = None) -> Exception:
    if weights is None:
        return RuntimeError(
            "multinomial: the probabilities contain inf, nan or an element < 0, or those of a row add up to 0"
        )
    is_finite = weights.amin().item() >= 0 and weights.amax().item() < math.inf
    fault = "of a row add up to 0" if is_finite else "contain inf, nan or an element < 0"
    return explained(RuntimeError(f"multinomial: the probabilities {fault}"), input=weights)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Return positions drawn from each row, with chances in proportion to its elements."""
    require_tensor("multinomial", input=input)
    weights, count = input.detach(), integer("num_samples", num_samples)
    if fault := _fault(weights, count, replacement):
        raise explained(RuntimeError(f"multinomial: {fault}"), input=input)
    highest = weights.amax(-1)
    require((weights.amin(-1) >= 0) & (highest > 0) & (highest < math.inf), _not_weights, input)
    if count == 1 or not replacement:
        # A race: each category arrives after an exponential time, at a rate equal to its weight.
        speeds = weights / exponential_(empty_like(weights), generator=generator)
        winners: Tensor = topk(speeds, count).indices
        return winners
    # Summed in the weights' own precision, which puts the boundaries just where PyTorch's are.
    working = dtypes.working_dtype(weights.dtype)
    totals = apply(CUMSUM, (cast(weights, working),), (-1, working))
    draws = rand(*weights.shape[:-1], count, dtype=dtypes.float64, device=weights.device, generator=generator)
    return searchsorted(totals / totals[..., -1:], draws)
