"""`show`, and the widget that it returns."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import traitlets

from inbook._tensor import Tensor
from inbook.core.errors import require_tensor
from inbook.core.source import calling_frame
from inbook.graph.elements import SAMPLED, distinct, sample
from inbook.nn.parameter import Parameter
from inbook.widgets.canvas import Canvas
from inbook.widgets.formats import format_shape, one_line
from inbook.widgets.tensor import arrangement
from inbook.widgets.tensor.picture import paint, paint_message
from inbook.widgets.tensor.snapshot import MOST_SENT_WHOLE, Snapshot
from inbook.widgets.view import View, to_json

# Overlapping windows can make a view of far more elements than any memory holds.
MOST_SCANNED_UNASKED = 2**32
_STATE = ("mode", "axes", "position", "zoom")


class TensorView(
    View, files=["tensor_data.js", "tensor_plane.js", "tensor_charts.js", "tensor.js", "tensor.css"]
):
    """What `show` returns. `mode`, `axes`, `position` and `zoom` are traits, which take what `show` does.

    `selection` is None, or a dict with the clicked element's `index`.
    """

    mode = traitlets.Enum(list(arrangement.USED_ROLES), "heatmap").tag(sync=True)
    axes = traitlets.Any().tag(sync=True)
    position = traitlets.Any().tag(sync=True)
    zoom = traitlets.Any().tag(sync=True)

    _snapshots: Sequence[Snapshot] = ()

    def __init__(self, tensor: Tensor, name: str, **state: Any) -> None:
        layout = tensor._array.layout
        self._name, self._shape, self._dtype = one_line(name), layout.shape, layout.dtype.name
        self._tensor = weakref.ref(tensor)  # a strong reference would keep its history alive
        self._takes = 0
        self._sent: object = None
        mode, axes = arrangement.guess(layout.shape, isinstance(tensor, Parameter), self._dtype == "uint8")
        if state["axes"] is not None:
            axes = arrangement.checked_axes(state["axes"], layout.shape)
            mode = _mode_for(axes, mode)
        defaults = {"mode": mode, "axes": axes, "position": {}, "zoom": None}
        super().__init__(**{key: defaults[key] if state[key] is None else state[key] for key in _STATE})
        self.refresh()
        self.observe(TensorView._follow, list(_STATE))
        self.on_msg(TensorView._answer)

    @traitlets.validate("axes", "position", "zoom")
    def _check(self, proposal: Any) -> Any:
        name, value = proposal.trait.name, proposal.value
        if name == "zoom":
            return arrangement.checked_zoom(value)
        return (arrangement.checked_axes if name == "axes" else arrangement.checked_position)(
            value, self._shape
        )

    def refresh(self) -> None:
        """Take a new snapshot of the tensor, and of its gradient."""
        self._take_snapshots()
        self._publish()

    def scan(self) -> None:
        """Read every element of a huge tensor, so that its figures are exact and every NaN is marked.

        A view on the screen does this by itself after its first paint. Call it before `save` in a script.
        """
        self._require_open()
        self._renew_if_stale()
        for snapshot in self._snapshots:
            if snapshot.figures.is_sampled:
                snapshot.study(math.inf)
        self._publish()

    def close(self) -> None:
        """Remove the view, and let go of the tensor's memory."""
        self._snapshots = ()
        super().close()

    def _require_open(self) -> None:
        if self.comm is None:
            raise RuntimeError("this view is closed, and has let go of its tensor; call show again")

    def _take_snapshots(self, was_written: bool = False) -> None:
        self._require_open()
        sources = {snapshot.label: snapshot.source for snapshot in self._snapshots}
        tensor = self._tensor()
        if tensor is not None:
            sources = {"value": tensor._array}
            if tensor._grad is not None and tensor._grad.shape == tensor.shape:
                sources["gradient"] = tensor._grad._array
        if sources["value"].layout.shape != self._shape:
            raise RuntimeError("the tensor's shape has changed since it was shown; call show again")
        self._dtype = sources["value"].layout.dtype.name
        self._snapshots = [Snapshot(label, source) for label, source in sources.items()]
        self._takes, self._was_written = self._takes + 1, was_written

    def _renew_if_stale(self) -> None:
        """Old figures are never shown beside new elements."""
        if any(snapshot.is_stale for snapshot in self._snapshots):
            self._take_snapshots(was_written=True)

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STATE}

    @staticmethod
    def _follow(change: Any) -> None:
        view = change.owner
        if view._snapshots and not view._snapshots[0].is_whole and view._sent != view._state():
            view._renew_if_stale()
            view._publish()

    def _answer(self, request: object, buffers: object) -> None:
        # The request may have waited for cells that changed the tensor; then the snapshot stays as it is.
        if request == "scan" and self._snapshots and not any(each.is_stale for each in self._snapshots):
            self.scan()

    def _spans(self) -> list[arrangement.Span]:
        return arrangement.visible_spans(self._shape, self.mode, self.axes, self.position, self.zoom)

    def _publish(self) -> None:
        first = self._snapshots[0]
        buffer = bytearray()

        def packed(values: np.ndarray) -> list[Any]:
            buffer.extend(bytes(-len(buffer) % 8))
            start = len(buffer)
            buffer.extend(values.tobytes())
            return [values.dtype.name, start, values.size]

        layers, spans = [], None if first.is_whole else self._spans()
        for snapshot in self._snapshots:
            if spans is None:
                parts, is_complete = {"values": sample(snapshot.array, MOST_SENT_WHOLE)}, True
            else:
                block, is_complete = snapshot.read(spans, self.position, self.mode == "line")
                parts = block._asdict() if self.mode == "line" else {"values": block.values}
            arrays = {name: packed(values) for name, values in parts.items()}
            layers.append({**snapshot.payload(), "arrays": arrays, "isComplete": is_complete})
        self._sent = self._state()
        data = {
            "name": self._name,
            "shape": self._shape,
            "dtype": self._dtype,
            "layers": layers,
            "part": spans and {"state": self._sent, "steps": [span.step for span in spans]},
            "sampled": SAMPLED,
            "take": self._takes,
            "wasWritten": self._was_written,
            "mayScan": distinct(first.array).layout.numel <= MOST_SCANNED_UNASKED,
        }
        self._lines = [
            f"{each.label}: {', '.join([each.describe(2), *each.faults()])}" for each in self._snapshots
        ]
        with self.hold_sync():
            self._buffer, self._data = bytes(buffer), to_json(data)

    def _title(self) -> str:
        return f"{self._name}  {format_shape(self._shape)} {self._dtype}".strip()

    def _text(self) -> str:
        return "\n".join([self._title(), *self._lines])

    def _picture(self) -> Canvas:
        if not self._snapshots or 0 in self._shape:
            return paint_message(
                f"{one_line(self._title(), 84)}: {'no elements' if self._snapshots else 'closed'}"
            )
        if any(snapshot.is_stale for snapshot in self._snapshots):
            self._renew_if_stale()
            self._publish()
        spans, notes = self._spans(), []
        readings = [snapshot.read(spans, self.position, self.mode == "line") for snapshot in self._snapshots]
        if self.mode == "histogram":
            notes += [] if self._snapshots[0].is_whole else [f"Counts are of a sample of {SAMPLED:,}."]
        elif math.prod(span.extent for span in spans) < math.prod(self._shape):
            notes.append(f"Showing {one_line(arrangement.subscript(self._shape, spans, self.position), 50)}.")
        if not all(is_complete for _, is_complete in readings):
            notes.append("Thinned, and not yet searched for NaN: call scan().")
        panels = [(snapshot, block) for snapshot, (block, _) in zip(self._snapshots, readings, strict=True)]
        return paint(self._title(), self.mode, spans, panels, " ".join(notes))

    def _saved_state(self) -> dict[str, Any]:
        return {**super()._saved_state(), "_is_saved": True}


def _mode_for(axes: arrangement.Axes, guessed: str) -> str:
    """A mode that draws all the axes that the user chose."""
    if axes["tiles"] is not None or axes["channels"] is not None:
        return "images" if guessed == "images" else "grid"
    return "line" if axes["rows"] is None else "heatmap"


def _global_name(tensor: Tensor) -> str:
    variables = calling_frame().f_globals.items()
    return next((name for name, value in variables if value is tensor and not name.startswith("_")), "")


def show(
    tensor: Tensor,
    /,
    *,
    mode: str | None = None,
    axes: Sequence[int] | Mapping[str, int | None] | None = None,
    position: Sequence[int] | Mapping[int, int] | None = None,
    zoom: tuple[int, int] | None = None,
    name: str | None = None,
) -> TensorView:
    """Draw a snapshot of a tensor of any rank and size, beside its gradient if it has one.

    Args:
        mode: "heatmap", "grid", "images", "line" or "histogram". By default it is guessed from the shape.
        axes: The axes to draw: `(columns,)`, `(rows, columns)`, `(tiles, rows, columns)`,
            `(tiles, channels, rows, columns)`, or a dict with some of those keys. The rest get sliders.
        position: The first index shown on each axis, or a dict from axis to index.
        zoom: How many `(rows, columns)` to show, from `position`. By default, all.
        name: The title. By default, the name of your global variable.
    """
    require_tensor("show", tensor=tensor)
    if mode is not None and mode not in list(arrangement.USED_ROLES):
        raise ValueError(f"show: mode must be one of {tuple(arrangement.USED_ROLES)}, got {mode!r}")
    if name is None:
        name = _global_name(tensor)
    elif not isinstance(name, str):
        raise TypeError(f"show: name must be a string, got {type(name).__name__}")
    return TensorView(tensor, name, mode=mode, axes=axes, position=position, zoom=zoom)
