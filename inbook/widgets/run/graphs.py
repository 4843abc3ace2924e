"""The samples' graphs. Laying one out is slow, so all those of one structure share a layout."""

from collections.abc import Hashable, Iterator
from time import perf_counter
from typing import TypeAlias

from inbook.diagnose.record import Record
from inbook.graph.gradients import read_gradients
from inbook.graph.structure import Graph
from inbook.widgets.graph.metrics import read_metrics
from inbook.widgets.graph.payload import pack_figures, pack_layout
from inbook.widgets.graph.scene import Scene
from inbook.widgets.view import to_json

Change: TypeAlias = tuple[str, str | bytes | None]  # a part's name and content; None withdraws it


def _structure(graph: Graph) -> Hashable:
    """All that a layout depends on."""
    return (
        tuple(graph.results),
        tuple(graph.models.items()),
        *[
            (
                *(each.kind, each.label, each.inputs, each.layers, each.line, each.variable, each.is_member),
                *(each.cut, each.cut_line),
                *[(value.shape, value.dtype, value.bytes, value.data is None) for value in each.outputs],
            )
            for each in graph.vertices
        ],
    )


class GraphFeed:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._layouts: dict[Hashable, int] = {}  # each is numbered after the first sample that had it
        self._sent: dict[int, int] = {}  # each sample's layout

    def changes(self, deadline: float) -> Iterator[Change]:
        """Graphs that findings point into go first, then the newest. None is begun after the deadline."""
        samples = self.record.samples
        yield from self._withdrawals()
        pointed_at = [finding.node[0] for finding in self.record.findings if finding.node]
        for number in (*pointed_at, *reversed(range(len(samples)))):
            if number not in self._sent and 0 <= number < len(samples) and (graph := samples[number].graph):
                yield from self._pack(number, graph)
                if perf_counter() > deadline:
                    return

    def _withdrawals(self) -> Iterator[Change]:
        for number in [number for number in self._sent if self.record.samples[number].graph is None]:
            layout = self._sent.pop(number)
            yield from ((f"_figures_{number}", None), (f"_statistics_{number}", None))
            if layout not in self._sent.values():
                self._layouts = {key: each for key, each in self._layouts.items() if each != layout}
                yield f"_layout_{layout}", None

    def _pack(self, number: int, graph: Graph) -> Iterator[Change]:
        layout = self._sent[number] = self._layouts.setdefault(_structure(graph), number)
        if layout == number:
            scene = Scene(graph)
            yield f"_layout_{layout}", to_json(pack_layout(scene) | {"opened": scene.first_opened()})
        gradients = read_gradients(graph)
        figures, buffer = pack_figures(graph, gradients, read_metrics(graph, gradients))
        yield f"_figures_{number}", to_json(figures | {"layout": layout})
        yield f"_statistics_{number}", buffer
