"""A tensor's values, or its gradient's, at one moment: their figures, colour scale and histogram."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex

from inbook.core.array import Array
from inbook.core.layout import contiguous
from inbook.graph.blocks import Block, read_block
from inbook.graph.elements import MOST_SCANNED, SAMPLED, distinct, figures_of, first_broken, sample
from inbook.widgets.colors import RAMP
from inbook.widgets.formats import format_number
from inbook.widgets.tensor.arrangement import Span, visible_part

MOST_SENT_WHOLE = 2**19
BINS = 48

# Blue to orange keeps clear of the colours that mark NaN and infinity.
_signed = LinearSegmentedColormap.from_list("", ["#1c4587", "#5b9bd5", "#f4f3f0", "#eda23f", "#8f4700"])
DIVERGING = [to_hex(_signed(step / 64)) for step in range(65)]
GREYS = ["#000000", "#ffffff"]
INFINITE = "#8a2be2"


class Snapshot:
    """It holds memory, never a tensor, so no history. It copies only what is small enough to send whole."""

    def __init__(self, label: str, source: Array) -> None:
        layout = source.layout
        self.label, self.source, self._version = label, source, source.storage.version
        self.is_whole = layout.numel <= MOST_SENT_WHOLE
        self.array = source.converted(contiguous(layout.dtype, layout.shape)) if self.is_whole else source
        self.study(MOST_SCANNED)

    @property
    def is_stale(self) -> bool:
        return not self.is_whole and self.source.storage.version != self._version

    def study(self, most_scanned: float) -> None:
        """Work out the figures, from a sample if there are more than `most_scanned` elements."""
        self._most_scanned = most_scanned
        self.figures = figures = figures_of(self.array, most_scanned)
        is_broken = (figures.nans or figures.infinities) and not figures.is_sampled
        self.first_broken = first_broken(self.array) if is_broken else None
        values = sample(self.array, MOST_SENT_WHOLE if self.is_whole else SAMPLED)
        finite = values[np.isfinite(values)].astype(np.float64)
        low, high = (0.0, 0.0) if math.isnan(figures.minimum) else (figures.minimum, figures.maximum)
        self._count(finite, low, high)
        self.image_range = (0, 1) if 0 <= low <= high <= 1 else (low, high) if low < high else _from_zero(low)
        if values.dtype == np.uint8 and high > 1:
            self.image_range = (0, 255)
        self.ramp = DIVERGING if low < 0 < high else RAMP
        self.range = (low, high) if low < high else _from_zero(low)
        if low < 0 < high:
            self.range = (-max(-low, high), max(-low, high))
        # A few outliers would leave all the rest one colour.
        bulk = float(np.quantile(np.abs(finite), 0.995, method="higher")) if finite.size > 1000 else 0
        self.is_clipped = max(low, 0) < bulk < self.range[1] / 2
        if self.is_clipped:
            self.range = (max(self.range[0], -bulk), bulk)

    def _count(self, finite: np.ndarray, low: float, high: float) -> None:
        # Whole numbers get bins of equal whole widths, or some bins would catch more of them than others.
        if self.array.layout.dtype.is_floating_point or high - low > 2**32:
            bins = BINS if low < high else 1
            self.bin_range, self.bin_width = (low, high), None
            places = (finite / 2 - low / 2) / (high / 2 - low / 2 or 1) * bins  # halves can't overflow
        else:
            self.bin_width = width = int(high - low) // 64 + 1
            bins = int(high - low) // width + 1
            self.bin_range, places = (low, low + bins * width - 1), (finite - low) // width
        self.counts = np.bincount(places.clip(0, bins - 1).astype(np.intp), minlength=bins).tolist()

    def read(
        self, spans: Sequence[Span], position: Sequence[int], needs_extremes: bool
    ) -> tuple[Block, bool]:
        """The visible part, and whether it is sure to have missed nothing that it should mark."""
        part, steps = visible_part(self.array, spans, position), [span.step for span in spans]
        may_be_broken = part.layout.dtype.is_floating_point and (self.figures.is_sampled or self.first_broken)
        needs_scan = bool(needs_extremes or may_be_broken) and max(steps) > 1
        scans = needs_scan and distinct(part).layout.numel <= self._most_scanned
        return read_block(part, steps, scans), scans == needs_scan

    def describe(self, digits: int) -> str:
        """`range -3.1 to 2.9, mean 0.012, std 1`, which leaves out NaN and infinity."""
        if not self.array.layout.numel:
            return "no elements"
        if math.isnan(self.figures.minimum):
            text = "nothing finite"
        else:
            low, high, mean, deviation = (format_number(number, digits) for number in self.figures[:4])
            if self.figures.is_centred:
                mean = "≈0"
            if not self.array.layout.dtype.is_floating_point:
                low, high = (f"{number:.15g}" for number in self.figures[:2])
            text = (
                low
                if self.array.layout.numel == 1
                else f"range {low} to {high}, mean {mean}, std {deviation}"
            )
        return text + (f" (in a sample of {SAMPLED:,})" if self.figures.is_sampled else "")

    def faults(self) -> list[str]:
        """`3 NaN` and `1 inf`, if there are any."""
        counts = {"NaN": self.figures.nans, "inf": self.figures.infinities}
        least = "≥ " if self.figures.is_sampled else ""
        return [f"{least}{count:,} {kind}" for kind, count in counts.items() if count]

    def ticks(self, for_images: bool) -> list[str]:
        """The labels of the colour scale."""
        low, high = self.image_range if for_images else self.range
        labels = [format_number(end, 3) for end in (low, high)]
        if for_images:
            return labels
        if self.is_clipped:
            labels = [
                "≤ " * (self.figures.minimum < low) + labels[0],
                "≥ " * (self.figures.maximum > high) + labels[1],
            ]
        return [labels[0], "0", labels[1]] if self.ramp is DIVERGING else labels

    def payload(self) -> dict[str, Any]:
        """What the browser needs besides the elements."""
        return {
            "label": self.label,
            "figures": self.describe(3),
            "faults": self.faults(),
            "firstBroken": self.first_broken,
            "isSampled": self.figures.is_sampled,
            "scale": {"range": self.range, "ramp": self.ramp, "ticks": self.ticks(False)},
            "imageScale": {"range": self.image_range, "ramp": GREYS, "ticks": self.ticks(True)},
            "histogram": {"counts": self.counts, "range": self.bin_range, "width": self.bin_width},
        }


def _from_zero(constant: float) -> tuple[float, float]:
    return (min(constant, 0), max(constant, 0)) if constant else (0, 1)
