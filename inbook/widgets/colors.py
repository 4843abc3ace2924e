"""The colour of a gradient: a colour-blind-safe log scale, and the cases that lie off it."""

import math

from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb

from inbook.widgets.gradients import Gradient, Status
from inbook.widgets.scene import Legend, Paint

MAX_TICKS = 5
RAMP_STOPS = 12
# Each differs from the scale in outline or in its text too, never in hue alone.
OFF_SCALE: dict[Status, tuple[str, Paint]] = {
    "broken": ("NaN or inf", Paint(fill="#c81e3c", ink="#ffffff", outline="#ff9db0")),
    "zero": ("zero", Paint(outline="#e08a00")),
    "absent": ("no gradient", Paint(dashed=True)),
}


class ColorScale:
    """A log scale over whole decades, wide enough for the given gradients."""

    def __init__(self, gradients: list[Gradient]) -> None:
        self._statuses = {gradient.status for gradient in gradients}
        exponents = [math.log10(g.mean) for g in gradients if g.mean and g.status == "finite"] or [0]
        highest = math.ceil(max(exponents))
        decades = max(highest - math.floor(min(exponents)), 1)
        step = math.ceil(decades / (MAX_TICKS - 1))
        self._ticks = range(highest - step * math.ceil(decades / step), highest + 1, step)

    def paint(self, gradient: Gradient) -> Paint:
        """The paint of a node with this gradient."""
        if not gradient.mean or gradient.status != "finite":
            return OFF_SCALE[gradient.status][1]
        low, high = self._ticks[0], self._ticks[-1]
        fill = _ramp_color((math.log10(gradient.mean) - low) / (high - low))
        return Paint(fill, ink="#000000" if _luminance(fill) > 0.2 else "#ffffff")

    def legend(self) -> Legend:
        """The key to the paints that are in use."""
        has_ramp = "finite" in self._statuses
        return Legend(
            title="∇ mean |gradient|",
            ramp=[_ramp_color(stop / (RAMP_STOPS - 1)) for stop in range(RAMP_STOPS)] if has_ramp else [],
            ticks=[_power_of_ten(exponent) for exponent in self._ticks] if has_ramp else [],
            swatches=[swatch for status, swatch in OFF_SCALE.items() if status in self._statuses],
        )


def _power_of_ten(exponent: int) -> str:
    return f"{10.0**exponent:g}" if abs(exponent) <= 2 else f"1e{exponent}"


def _ramp_color(fraction: float) -> str:
    # The map's very ends would vanish against a white page and a black one.
    return to_hex(colormaps["YlGnBu"](0.06 + 0.78 * fraction))


def _luminance(color: str) -> float:
    red, green, blue = (math.pow(channel, 2.2) for channel in to_rgb(color))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
