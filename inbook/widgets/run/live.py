"""A run in a notebook, while its cell is busy.

The cell gets two outputs. The first is the view, with a text that never changes. The second comes at the
end: a blank widget, behind which lie the diagnosis for nbval, and the picture for pages without widgets.
Updating the first instead would redraw the view under the user's hands, and nbval would not see it.
"""

from collections import deque
from typing import Any

import anywidget
from IPython.display import publish_display_data

from inbook.diagnose.record import Record
from inbook.widgets.run.curves import Sketch
from inbook.widgets.run.view import RunView

WIDGET = "application/vnd.jupyter.widget-view+json"
GRAPH_SECONDS = 0.001  # in each update; graphs that don't fit wait for the next
MOST_REMEMBERED = 5

_remembered: deque[Sketch] = deque(maxlen=MOST_REMEMBERED)  # the latest first


class _Blank(anywidget.AnyWidget):
    _esm = "export default { render() {} };"


def _show(widget: anywidget.AnyWidget, behind: dict[str, Any], metadata: dict[str, Any]) -> None:
    """A page shows what is `behind` only if it can't show the widget."""
    reference = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    publish_display_data(behind | {WIDGET: reference}, metadata)  # type: ignore[no-untyped-call]


class LiveDisplay:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.view = RunView(record, _offered=list(_remembered))
        _show(self.view, {"text/plain": "inbook.watch", "text/html": "<!-- -->"}, {})

    def update(self) -> None:
        self.view._catch_up(GRAPH_SECONDS)

    def finish(self) -> None:
        self.view._catch_up()
        if self.record.steps:
            _remembered.appendleft(Sketch.of(self.record))
        _show(_Blank(), *self.view._repr_mimebundle_())
