"""`show_gradients`, and the widget that it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import traitlets

from inbook.graph.flow import follow
from inbook.graph.gradients import read_gradients
from inbook.graph.reading import read_graph
from inbook.graph.stages import Stages
from inbook.graph.structure import Graph, Line
from inbook.widgets.canvas import Canvas
from inbook.widgets.colors import RAMP
from inbook.widgets.flow.chart import Chart
from inbook.widgets.flow.picture import paint
from inbook.widgets.flow.text import describe
from inbook.widgets.view import View, to_json

if TYPE_CHECKING:
    from inbook import Tensor


class FlowView(View, files=["flow_drawing.js", "flow.js", "flow.css"]):
    """What `show_gradients` returns. It holds no tensors.

    `level` is "layers", "ops", or a depth of nesting such as "1". `selection` is None, or a dict with the
    clicked row's `name`, `layer`, `gradient` and `source`.
    """

    level = traitlets.Unicode().tag(sync=True)

    def __init__(self, graph: Graph) -> None:
        stages, gradients = Stages(graph), read_gradients(graph)
        self._notes = graph.notes
        self._charts = {
            level: Chart(follow(graph, gradients, parts, level), graph.has_all_gradients)
            for level, parts in stages.parts.items()
        }
        lines: dict[Line | None, int] = {}
        charts = {level: chart.packed(lines) for level, chart in self._charts.items()}
        sources = [line and f"{line.where}: {line.text}".removesuffix(": ") for line in lines]
        data = to_json({"charts": charts, "sources": sources, "notes": graph.notes, "ramp": RAMP})
        super().__init__(_data=data, level=stages.first_level)

    @traitlets.validate("level")
    def _check_level(self, proposal: Any) -> Any:
        if proposal.value not in self._charts:
            choices = ", ".join(map(repr, self._charts))
            raise traitlets.TraitError(
                f"level must be one of {choices} for this graph, got {proposal.value!r}"
            )
        return proposal.value

    def __str__(self) -> str:
        """Every line, where a notebook's stored text keeps only the ends of a long list."""
        return describe(self._charts[self.level].flow, self._notes, is_whole=True)

    def _text(self) -> str:
        return describe(self._charts[self.level].flow, self._notes, is_whole=False)

    def _picture(self) -> Canvas:
        return paint(self._charts[self.level], self._notes)


def show_gradients(subject: Tensor | Callable[..., Any], /, *inputs: Any, **named_inputs: Any) -> FlowView:
    """Draw how the gradient of a loss, or of `model(*inputs)`, grows and shrinks on its way to the input.

    Call it before `loss.backward()`: it works out the gradients on the side, and changes nothing.
    Afterwards it shows those that were kept. `print(view)` lists each edge with its mean |gradient|.
    """
    return FlowView(read_graph("show_gradients", subject, inputs, named_inputs, with_values=False))
