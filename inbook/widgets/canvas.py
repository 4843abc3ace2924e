"""A matplotlib figure to paint on in CSS pixels, with y growing downwards. It uses no pyplot."""

import functools
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import BboxImage
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox

from inbook.widgets.colors import INK, PAPER

Point = tuple[float, float]
Anchor = Literal["left", "center", "right"]

SHARPNESS = 1.5  # image pixels for each CSS pixel
MOST_PIXELS, LONGEST_SIDE = 8e6, 16_000


@functools.cache
def _font(size: float, bold: bool, mono: bool) -> FontProperties:
    """matplotlib's own fonts. They are wider than browsers', so what fits the picture fits the widget."""
    family = ["DejaVu Sans Mono" if mono else "DejaVu Sans"]
    return FontProperties(family=family, style="normal", weight="bold" if bold else "normal", size=size)


@contextmanager
def _any_script() -> Iterator[None]:
    """A layer may be named in any script. The browser has the glyphs, even where the picture lacks them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


@functools.cache
def _advance(character: str, bold: bool, mono: bool) -> float:
    with _any_script():
        one, none = (
            text_to_path.get_text_width_height_descent(text, _font(100, bold, mono), ismath=False)[0]
            for text in (f"|{character}|", "||")
        )
    return float(one - none) / 100


def text_width(text: str, size: float = 12, bold: bool = False, mono: bool = False) -> int:
    """The room that a line of text needs."""
    return math.ceil(size * sum(_advance(character, bold, mono) for character in text))


def _rounded(points: Sequence[Point], radius: float) -> Path:
    vertices, codes = [points[0]], [Path.MOVETO]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        near = []
        for x, y in (before, after):
            share = min(0.5, radius / (math.dist((x, y), corner) or 1))
            near.append((corner[0] + (x - corner[0]) * share, corner[1] + (y - corner[1]) * share))
        vertices += near[0], corner, near[1]
        codes += Path.LINETO, Path.CURVE3, Path.CURVE3
    return Path([*vertices, points[-1]], [*codes, Path.LINETO])


class Canvas:
    """Later strokes cover earlier ones. The user's matplotlib style has no effect on it."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = math.ceil(width), math.ceil(height)
        self._figure = Figure((self.width / 72, self.height / 72), 72, facecolor=PAPER)
        self._figure.set_layout_engine("none")
        to_unit = Affine2D().scale(1 / self.width, -1 / self.height).translate(0, 1)
        self._transform = to_unit + self._figure.transFigure

    def move_origin(self, down: float) -> None:
        """For all that is painted from now on."""
        self._transform = Affine2D().translate(0, down) + self._transform

    def _add(self, artist: Any) -> None:
        artist.set(zorder=1, path_effects=[], sketch_params=None)
        self._figure.add_artist(artist)

    def _patch(self, patch: Patch, fill: str, outline: str, thickness: float, dashed: bool) -> None:
        patch.set(facecolor=fill, edgecolor=outline, linewidth=thickness, transform=self._transform)
        patch.set_linestyle((0, (3, 2.5)) if dashed else "solid")
        self._add(patch)

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str = "none",
        outline: str = "none",
        *,
        radius: float = 0,
        thickness: float = 1,
        dashed: bool = False,
    ) -> None:
        shape = f"round,pad=0,rounding_size={radius}" if radius else "square,pad=0"
        self._patch(FancyBboxPatch((x, y), width, height, shape), fill, outline, thickness, dashed)

    def line(
        self,
        points: Sequence[Point],
        color: str,
        thickness: float = 1,
        *,
        radius: float = 0,
        dashed: bool = False,
    ) -> None:
        self._patch(PathPatch(_rounded(points, radius)), "none", color, thickness, dashed)

    def polygon(self, points: Sequence[Point], fill: str) -> None:
        self._patch(Polygon(points), fill, "none", 0, False)

    def image(self, pixels: Any, x: float, y: float, width: float, height: float) -> None:
        """Stretch an array (rows, columns, 3 or 4) of colours over a rectangle, with sharp edges."""
        place = TransformedBbox(Bbox.from_extents(x, y + height, x + width, y), self._transform)
        image = BboxImage(place, interpolation="nearest", origin="lower")
        image.set_data(pixels)
        self._add(image)

    def text(
        self,
        text: str,
        x: float,
        y: float,
        size: float = 12,
        color: str = INK,
        anchor: Anchor = "left",
        *,
        bold: bool = False,
        mono: bool = False,
    ) -> None:
        """One line, centred vertically on `y`. It is never read as TeX."""
        artist = Text(x, y + 0.35 * size, text, usetex=False, parse_math=False)
        artist.set(color=color, font=_font(size, bold, mono), ha=anchor, transform=self._transform)
        self._add(artist)

    def render(self, format: str) -> bytes:
        """The bytes of a "png" or "svg" file."""
        area, side = self.width * self.height, max(self.width, self.height)
        zoom = min(SHARPNESS, math.sqrt(MOST_PIXELS / area), LONGEST_SIDE / side)
        file = io.BytesIO()
        with _any_script(), style.context("default"):
            self._figure.savefig(file, format=format, dpi=72 * zoom)
        return file.getvalue()
