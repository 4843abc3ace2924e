"""A finished drawing as plain data, which the browser and matplotlib both paint.

Lengths are CSS pixels, and y grows downwards.
"""

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

Point = tuple[float, float]


@dataclass(frozen=True)
class Text:
    """One line of text, centred vertically on `y`."""

    text: str
    x: float
    y: float
    size: int
    anchor: Literal["start", "middle", "end"] = "start"
    bold: bool = False


@dataclass(frozen=True)
class Paint:
    """How a box is coloured. A hollow box takes what it lacks from the theme."""

    fill: str | None = None
    ink: str | None = None
    outline: str | None = None
    dashed: bool = False


@dataclass(frozen=True)
class Box:
    """A node. Its texts are placed from its own top left corner."""

    vertex: int  # boxes that show the same tensor share this
    x: float
    y: float
    width: float
    height: float
    radius: float
    paint: Paint
    texts: list[Text]
    title: str
    details: list[tuple[str, str]]


@dataclass(frozen=True)
class Wire:
    """An edge between two vertices."""

    source: int
    target: int
    curve: list[Point]  # a start, then three points for each cubic Bézier segment
    arrow: list[Point]  # a triangle, tip first


@dataclass(frozen=True)
class Legend:
    """A colour ramp with evenly spaced ticks, and the paints that lie off it."""

    title: str
    ramp: list[str]
    ticks: list[str]
    swatches: list[tuple[str, Paint]]


@dataclass(frozen=True)
class Scene:
    """Everything in a view."""

    title: str
    notes: list[str]
    legend: Legend
    width: float
    height: float
    boxes: list[Box]
    wires: list[Wire]
    labels: list[Text]


def font(size: float, bold: bool = False) -> FontProperties:
    """matplotlib's own font. It is wider than browsers' fonts, so what fits the picture fits the widget."""
    return FontProperties(family=["DejaVu Sans"], weight="bold" if bold else "normal", size=size)


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """A layer may be named in any script. The browser has the glyphs, even where the picture lacks them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@functools.lru_cache(maxsize=4096)
def text_width(text: str, size: int, bold: bool = False) -> int:
    """The room that a line of text needs."""
    with missing_glyphs_allowed():
        return round(text_to_path.get_text_width_height_descent(text, font(size, bold), ismath=False)[0])
