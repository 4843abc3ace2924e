"""The widget that a profile shows as."""

import traitlets

from inbook.profiling.report import GROUPINGS, Report
from inbook.profiling.text import calls_alone, shares_text, timings
from inbook.widgets.canvas import Canvas
from inbook.widgets.formats import counted, format_bytes, format_count, format_number, format_seconds
from inbook.widgets.panel.parts import Panel, Tile
from inbook.widgets.panel.picture import paint
from inbook.widgets.profile.tables import table_by
from inbook.widgets.profile.timeline import last_step, timeline
from inbook.widgets.view import View, collection_paused

HINT = "Click a row to find its kernels in the timeline, or a heading to sort. Times are for the whole block."


def _tiles(report: Report) -> list[Tile]:
    seconds, steps = report.time / 1e9, report.steps
    each = f", {format_seconds(seconds / steps)} each" if steps > 1 else ""
    title = f"for {counted(steps, 'step')}{each}" if steps else "in all"
    tiles = [Tile(format_seconds(seconds), title, shares_text(report))]
    if report.flops:
        work = f"{format_count(report.flops)} FLOPs in {counted(report.calls, 'kernel call')}"
        tiles.append(Tile(format_number(report.flops / (report.time or 1), 3), "GFLOP/s", work))
    start = f"from {format_bytes(report.live_at_start)} at the start"
    return [*tiles, Tile(format_bytes(report.peak), f"peak {report.memory}", start)]


def _panel(report: Report) -> Panel:
    if not report.calls:
        return Panel(_tiles(report), ["No kernel ran on this thread inside the block."])
    title, events = last_step(report)
    tables = {by: table_by(report, by, events) for by in GROUPINGS}
    return Panel(_tiles(report), report.notes, timeline(report, title, events), tables, HINT)


class ProfileView(View, files=["panel_chart.js", "panel.js", "profile.js", "panel.css"]):
    """What a profile's `show` returns. It holds no tensors.

    `by` is "op", "shape", "layer" or "line". `selection` is None, or a dict with the clicked row's names, as
    `table` gives them, and its `calls` and `seconds`.
    """

    by = traitlets.Enum(list(GROUPINGS), "op").tag(sync=True)

    def __init__(self, report: Report) -> None:
        with collection_paused():
            self._report, self._panel = report, _panel(report)
            super().__init__(_data=self._panel.packed())

    def __str__(self) -> str:
        """With the times, which a notebook's stored text leaves out."""
        return timings(self._report)

    def _text(self) -> str:
        return calls_alone(self._report)

    def _picture(self) -> Canvas:
        return paint(self._panel, self.by)
