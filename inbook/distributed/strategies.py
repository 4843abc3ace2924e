"""Ways to average a bucket of gradients. All but the first send less, and are those of Apache SINGA."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import inbook
from inbook._tensor import Tensor
from inbook.distributed.world import Awaited


class Bucket(NamedTuple):
    """What a strategy is given. `sum` and `gather` start a transfer, and return its wait."""

    values: Tensor  # flat, and the strategy's to keep or write over
    share: float  # this rank's weight in the average
    key: Hashable  # the same at every step
    step: int  # from 0
    sum: Callable[[Tensor], Awaited]
    gather: Callable[[Tensor], Awaited]  # the result has a row for each rank


class Strategy:
    """Averages the gradients in full. For another way, override `start`."""

    averages_weights = False  # if so, buckets hold the weights, and the gradients stay each rank's own

    def start(self, bucket: Bucket) -> Callable[[], Tensor]:
        """Called during backward. What it returns is called at the end, and gives the new values."""
        return bucket.sum(bucket.values.mul_(bucket.share))

    def __repr__(self) -> str:
        settings = (
            f"{name}={x}" for name, x in vars(self).items() if x is not None and not name.startswith("_")
        )
        return f"{type(self).__name__}({', '.join(settings)})"


class HalfPrecision(Strategy):
    """Sends the gradients in float16, or in bfloat16 where they are too large or small for that."""

    def __init__(self, dtype: inbook.dtype = inbook.float16) -> None:
        if dtype not in (inbook.float16, inbook.bfloat16):
            raise ValueError(f"HalfPrecision: dtype must be float16 or bfloat16, got {dtype!r}")
        self.dtype = dtype

    def start(self, bucket: Bucket) -> Callable[[], Tensor]:
        return bucket.sum(bucket.values.mul_(bucket.share).to(self.dtype))


class PartialUpdates(Strategy):
    """Ranks step by their own gradients, and average one of `parts` shares of the weights in turn."""

    averages_weights = True

    def __init__(self, parts: int = 4) -> None:
        if not isinstance(parts, int) or parts < 1:
            raise ValueError(f"PartialUpdates: parts must be a positive integer, got {parts!r}")
        self.parts = parts

    def start(self, bucket: Bucket) -> Callable[[], Tensor]:
        length = -(-len(bucket.values) // self.parts)
        part = bucket.values[bucket.step % self.parts * length :][:length]
        averaged = bucket.sum(part * bucket.share)

        def finish() -> Tensor:
            part.copy_(averaged())
            return bucket.values

        return finish


class Sparse(Strategy):
    """Sends only the largest elements: the share `top` of each bucket, or those of at least `threshold`.

    The rest is added to the next step's gradient, so all of it arrives in the end.
    """

    def __init__(self, *, top: float | None = None, threshold: float | None = None) -> None:
        if (top is None) == (threshold is None):
            raise TypeError("Sparse: give either top, such as 0.05, or threshold")
        if not (0 < top <= 1 if top is not None else threshold is not None and 0 < threshold < math.inf):
            raise ValueError(
                f"Sparse: top must be in (0, 1], and threshold positive; got {top} and {threshold}"
            )
        self.top, self.threshold = top, threshold
        self._remainders: dict[Hashable, Tensor] = {}

    def start(self, bucket: Bucket) -> Callable[[], Tensor]:
        owed = bucket.values.mul_(bucket.share).add_(self._remainders.get(bucket.key, 0))
        if self.top is not None:
            places = owed.abs().topk(math.ceil(self.top * len(owed))).indices
        else:  # a NaN is sent too
            places = (~(owed.abs() < (self.threshold or 0) * (bucket.share or 1))).nonzero().flatten()
        values = owed[places]
        # An overflow under a GradScaler must spoil only its own step.
        self._remainders[bucket.key] = owed.index_fill(0, places, 0).nan_to_num(0, 0, 0)
        places = places.int() if len(owed) < 2**31 else places

        def send(count: int) -> list[Awaited]:
            return [bucket.gather(inbook.cat([x, x.new_zeros(count - len(x))])) for x in (places, values)]

        # By a threshold, ranks pick different numbers, and must first learn the largest.
        sent = send(len(places)) if self.top is not None else [bucket.gather(inbook.tensor(len(places)))]

        def finish() -> Tensor:
            every_place, every_value = (
                x() for x in (sent if self.top is not None else send(int(sent[0]().max())))
            )
            return inbook.zeros_like(owed).index_add_(0, every_place.flatten(), every_value.flatten())

        return finish
