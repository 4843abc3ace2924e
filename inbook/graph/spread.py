"""How the sizes of a gradient's elements are spread, over one tensor or several."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from inbook.graph.gradients import Gradient
from inbook.graph.statistics import Statistics


class Spread(NamedTuple):
    """Every element counts alike, so a large weight outweighs its bias."""

    gradient: Gradient
    elements: int = 0
    zeros: float = 0
    broken: float = 0  # NaN and infinite elements
    lowest: int = 0  # `counts[i]` elements have a size from 2**(lowest + i) to twice that
    counts: Sequence[float] = ()

    def quantile(self, share: float) -> float:
        """The size that this share of the non-zero elements stay under, read from the histogram."""
        wanted = share * sum(self.counts)
        for place, count in enumerate(self.counts):
            if count and wanted <= count:
                return math.exp2(min(self.lowest + place + wanted / count, 1023))
            wanted -= count
        return self.gradient.mean or 0


ABSENT = Spread(Gradient(None))


def pool(parts: Sequence[tuple[Statistics | None, bool]]) -> Spread:
    """The spread of some gradients, each given with whether it is only rounding noise."""
    elements, mean, zeros, broken, is_noise = (
        sum(part.elements for part, _ in parts if part),
        0.0,
        0.0,
        0.0,
        True,
    )
    if not elements:
        return ABSENT
    counts: dict[int, float] = {}
    for part, part_is_noise in parts:
        if not part or not part.elements:
            continue
        mean += part.mean_size * (part.elements / elements)
        zeros, broken = zeros + part.zeros, broken + part.nans + part.infinities
        if part_is_noise or part.zeros == part.elements:
            continue
        is_noise = False
        sample = part.size_counts()
        sized = part.elements - part.zeros - part.nans - part.infinities
        weight = sized / (sum(count for _, count in sample) or math.inf)
        for exponent, count in sample:
            counts[exponent] = counts.get(exponent, 0) + count * weight
    exponents = range(min(counts), max(counts) + 1) if counts else range(0)
    histogram = [counts.get(exponent, 0) for exponent in exponents]
    return Spread(Gradient(mean, is_noise and mean > 0), elements, zeros, broken, exponents.start, histogram)
