"""The pictures' colours, which match static/common.css, and the colour-blind-safe scale of sizes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

PAPER, SHADE, RULE, WIRE, MUTED, INK = "#ffffff", "#f5f6f8", "#d5d9de", "#8b949e", "#57606a", "#1f2328"
ACCENT, WARNING, BROKEN = "#2f6fde", "#a85d00", "#c81e3c"
ZERO = "#ffd8a3"

MOST_TICKS = 5
# The map's very ends would vanish against a white page and a black one.
RAMP = [to_hex(colormaps["YlGnBu"](0.08 + 0.8 * step / 31)) for step in range(32)]


def ink_on(color: str) -> str:
    """Black or white, whichever reads better."""
    red, green, blue = (math.pow(channel, 2.2) for channel in to_rgb(color))
    return "#000000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.2 else "#ffffff"


class LogScale(NamedTuple):
    """Whole decades, from 10**low to 10**high, with a tick at every `step`."""

    low: int
    high: int
    step: int

    @classmethod
    def covering(cls, sizes: Iterable[float | None]) -> "LogScale":
        usable = [size for size in sizes if size and 0 < size < math.inf] or [1]
        high = math.ceil(math.log10(max(usable)) - 1e-6)
        decades = max(high - math.floor(math.log10(min(usable)) + 1e-6), 1)
        step = math.ceil(decades / (MOST_TICKS - 1))
        return cls(high - step * math.ceil(decades / step), high, step)

    @property
    def ticks(self) -> range:
        return range(self.low, self.high + 1, self.step)

    def fraction(self, size: float) -> float:
        return min(1.0, max(0.0, (math.log10(size) - self.low) / (self.high - self.low)))

    def color(self, size: float) -> str:
        """Zero, NaN and infinity lie off the scale. Views also mark them in text, never by hue alone."""
        if not math.isfinite(size):
            return BROKEN
        return RAMP[round(self.fraction(size) * (len(RAMP) - 1))] if size else ZERO
