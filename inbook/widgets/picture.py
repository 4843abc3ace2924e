"""Paints a scene as a PNG, for readers without a kernel. It uses no pyplot and no global settings."""

import io
import math
from dataclasses import replace

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text as TextArtist
from matplotlib.transforms import Affine2D

from inbook.widgets.scene import Legend, Paint, Scene, Text, font, missing_glyphs_allowed, text_width

INK, MUTED, WIRE, NOTE = "#1f2328", "#57606a", "#8b949e", "#8a5300"
MARGIN, HEADER_HEIGHT, LINE_HEIGHT, RAMP_WIDTH = 20, 52, 18, 180
SHARPNESS = 1.5  # image pixels for each CSS pixel
MAX_PIXELS = 8e6
MAX_SIDE = 16_000
ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def draw_png(scene: Scene) -> tuple[bytes, int]:
    """The picture, and the width to show it at."""
    notes = [line for note in scene.notes for line in note.splitlines()]
    top = HEADER_HEIGHT + LINE_HEIGHT * len(notes)
    legend_width = _legend_width(scene.legend)
    header_width = text_width(scene.title, 14, bold=True) + 2 * MARGIN + legend_width
    text_room = max([header_width, *(text_width(line, 12) for line in notes)]) + 2 * MARGIN
    width = math.ceil(max(scene.width, text_room))

    canvas = _Canvas(width, top + scene.height)
    canvas.text(Text(scene.title, MARGIN, 22, 14, bold=True), INK)
    _draw_legend(canvas, scene.legend, width - MARGIN - legend_width)
    for row, line in enumerate(notes):
        canvas.text(Text(line, MARGIN, HEADER_HEIGHT + LINE_HEIGHT * (row + 0.5), 12), NOTE)

    canvas.move_origin((width - scene.width) / 2, top)
    for wire in scene.wires:
        path = Path(wire.curve, [Path.MOVETO] + [Path.CURVE4] * (len(wire.curve) - 1))
        canvas.patch(PathPatch(path), "none", WIRE, 1.4)
        canvas.patch(Polygon(wire.arrow), WIRE)
    for label in scene.labels:
        canvas.text(label, MUTED)
    for box in scene.boxes:
        canvas.box(box.x, box.y, box.width, box.height, box.radius, box.paint)
        for text in box.texts:
            canvas.text(replace(text, x=box.x + text.x, y=box.y + text.y), box.paint.ink or INK)
    return canvas.png(), width


class _Canvas:
    """A matplotlib figure in a scene's coordinates."""

    def __init__(self, width: float, height: float) -> None:
        zoom = min(SHARPNESS, math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / max(width, height))
        self._figure = Figure((width / 72, height / 72), 72 * zoom, facecolor="white", frameon=True)
        self._figure.set_layout_engine("none")
        self._transform = Affine2D().translate(0, -height).scale(zoom, -zoom)

    def move_origin(self, x: float, y: float) -> None:
        self._transform = Affine2D(self._transform.get_matrix() @ Affine2D().translate(x, y).get_matrix())

    def patch(self, patch: Patch, fill: str, outline: str = "none", thickness: float = 0) -> None:
        patch.set(facecolor=fill, edgecolor=outline, linewidth=thickness, transform=self._transform)
        self._figure.add_artist(patch)

    def box(self, x: float, y: float, width: float, height: float, radius: float, paint: Paint) -> None:
        patch = FancyBboxPatch((x, y), width, height, f"round,pad=0,rounding_size={radius}")
        patch.set_linestyle((0, (4, 3)) if paint.dashed else "solid")
        outline = paint.outline or (WIRE if paint.dashed else "#00000033")
        self.patch(patch, paint.fill or "white", outline, 2.5 if paint.outline else 1)

    def text(self, text: Text, color: str) -> None:
        artist = TextArtist(text.x, text.y + 0.35 * text.size, text.text, usetex=False, parse_math=False)
        artist.set(
            color=color,
            font=font(text.size, text.bold),
            ha=ALIGNMENTS[text.anchor],
            transform=self._transform,
        )
        self._figure.add_artist(artist)

    def png(self) -> bytes:
        file = io.BytesIO()
        with missing_glyphs_allowed():
            FigureCanvasAgg(self._figure).print_png(file)  # type: ignore[no-untyped-call]
        return file.getvalue()


def _swatch_width(name: str) -> int:
    return 40 + text_width(name, 12)


def _legend_width(legend: Legend) -> int:
    ramp = RAMP_WIDTH + 24 if legend.ramp else 0
    return text_width(legend.title, 12) + ramp + sum(_swatch_width(name) for name, _ in legend.swatches)


def _draw_legend(canvas: _Canvas, legend: Legend, x: float) -> None:
    canvas.text(Text(legend.title, x, 22, 12), MUTED)
    x += text_width(legend.title, 12)
    if legend.ramp:
        x += 14
        ramp = LinearSegmentedColormap.from_list("ramp", legend.ramp, RAMP_WIDTH)
        for step in range(RAMP_WIDTH):
            canvas.patch(Rectangle((x + step, 16), min(2, RAMP_WIDTH - step), 12), to_hex(ramp(step)))
        for index, tick in enumerate(legend.ticks):
            canvas.text(Text(tick, x + RAMP_WIDTH * index / (len(legend.ticks) - 1), 38, 11, "middle"), MUTED)
        x += RAMP_WIDTH + 10
    for name, paint in legend.swatches:
        canvas.box(x + 14, 16, 20, 12, 4, paint)
        canvas.text(Text(name, x + 40, 22, 12), MUTED)
        x += _swatch_width(name)
