"""The widget that shows a run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from inbook.diagnose.record import Record
from inbook.widgets.canvas import Canvas
from inbook.widgets.graph.view import GRAPH_FILES
from inbook.widgets.run.curves import Sketch
from inbook.widgets.run.feed import Feed
from inbook.widgets.run.picture import paint
from inbook.widgets.view import View, collection_paused

_FILES = [f"run_{part}.js" for part in ("data", "axes", "chart", "curves", "layers", "graph", "ranks")]


class RunView(View, files=[*GRAPH_FILES, *_FILES, "run.js", "run.css"]):
    """A run's curves, findings, layers and graphs, with the curves of `earlier` runs laid over it.

    `selection` is None, or a dict with the `step` that the user went to, and the `finding` (its code),
    `layer` and graph `node` that are chosen there, or None for each.
    """

    def __init__(
        self, record: Record, earlier: Sequence[Record] = (), *, _offered: Sequence[Sketch] = ()
    ) -> None:
        self._record, self._earlier = record, [Sketch.of(each) for each in earlier]
        self._feed = Feed(record, self._earlier or _offered, are_earlier_shown=bool(earlier))
        with collection_paused():
            self._feed.advance()
        super().__init__(selection=None)

    def get_state(self, key: str | Iterable[str] | None = None, drop_defaults: bool = False) -> Any:
        """The feed's parts travel as if each were a trait, so every frontend keeps and restores them."""
        parts = self._feed.parts
        if key is None:
            return super().get_state(None, drop_defaults) | parts
        names = [key] if isinstance(key, str) else list(key)
        traits = super().get_state([name for name in names if name in self.keys], drop_defaults)
        return {name: parts.get(name) for name in names} | traits

    def _catch_up(self, seconds: float = math.inf) -> None:
        with collection_paused():
            self.send_state(self._feed.advance(seconds))

    def _text(self) -> str:
        return self._record.describe(with_evidence=False)

    def _picture(self) -> Canvas:
        return paint(self._record, self._earlier)
