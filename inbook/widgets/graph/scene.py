"""Everything that the graph view shows, worked out once. The browser and the picture both paint from it."""

from inbook.graph.gradients import read_gradients
from inbook.graph.structure import Graph
from inbook.widgets.graph.cards import write_cards
from inbook.widgets.graph.geometry import frame_of
from inbook.widgets.graph.grid import arrange
from inbook.widgets.graph.items import Item
from inbook.widgets.graph.metrics import read_metrics, read_warnings
from inbook.widgets.graph.outline import Outline
from inbook.widgets.graph.wiring import Wiring

SCREEN = 1040, 700  # what a laptop's notebook shows, at nine tenths of full size
MOST_TRIES = 12  # boxes that are tried one by one, in each level


class Scene:
    def __init__(self, graph: Graph) -> None:
        outline = Outline(graph)
        write_cards(Wiring(outline))
        self.graph, self.root, self.items, self.ops = graph, outline.root, outline.items, outline.ops
        for item in self.items:
            item.grid = arrange(item) if item.children else None
        self.gradients = read_gradients(graph)
        self.metrics = read_metrics(graph, self.gradients)
        self.warnings = read_warnings(graph, self.metrics)

    def _fits(self, opened: set[int]) -> bool:
        frame = frame_of(self.root, opened)
        return frame.width <= SCREEN[0] and frame.height <= SCREEN[1]

    def first_opened(self) -> list[int]:
        """As many levels as fit the screen. Where a whole level doesn't, the boxes that hold the most."""
        opened: set[int] = set()
        level: list[Item] = [self.root]
        while level := [child for box in level for child in box.children if child.children]:
            if not self._fits(opened | {box.id for box in level}):
                tried = sorted(level, key=lambda box: box.first - box.end)[:MOST_TRIES]
                level = []
                for box in tried:
                    if self._fits(opened | {box.id, *(other.id for other in level)}):
                        level.append(box)
            opened |= {box.id for box in level}
        return sorted(opened)
