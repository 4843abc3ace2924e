"""Everything that the graph view shows, worked out once. The browser and the picture both paint from it."""

from inbook.graph.gradients import read_gradients
from inbook.graph.structure import Graph
from inbook.widgets.graph.cards import write_cards
from inbook.widgets.graph.geometry import READABLE, Frame, best_frame
from inbook.widgets.graph.grid import arrange
from inbook.widgets.graph.items import Item
from inbook.widgets.graph.metrics import read_metrics, read_warnings
from inbook.widgets.graph.outline import Outline
from inbook.widgets.graph.wiring import Wiring

SCREEN = 1000, 650  # about what a notebook shows on a laptop
MOST_TRIES = 12  # boxes that are tried one by one, in each level


class Scene:
    def __init__(self, graph: Graph) -> None:
        outline = Outline(graph)
        write_cards(Wiring(outline))
        self.graph, self.root, self.items = graph, outline.root, outline.items
        self.cards = outline.cards
        for item in self.items:
            item.grid = arrange(item) if item.children else None
        self.gradients = read_gradients(graph)
        self.metrics = read_metrics(graph, self.gradients)
        self.warnings = read_warnings(graph, self.metrics)

    def frame(self, opened: set[int]) -> Frame:
        return best_frame(self.root, opened, *SCREEN)

    def fits(self, opened: set[int]) -> bool:
        frame = self.frame(opened)
        return READABLE * frame.width <= SCREEN[0] and READABLE * frame.height <= SCREEN[1]

    def first_opened(self) -> list[int]:
        """As many levels as fit the screen; where a whole level doesn't, the boxes that hold the most.

        A narrower view closes them again from the end of the list.
        """
        opened: list[int] = []
        level: list[Item] = [self.root]
        while level := [child for box in level for child in box.children if child.children]:
            level.sort(key=lambda box: -len(box.ops))
            is_lone = (
                not opened and len(level) == 1 and len(self.root.children) <= 3
            )  # closed, it says too little
            if not (is_lone or self.fits({*opened, *(box.id for box in level)})):
                tried, level = level[:MOST_TRIES], []
                for box in tried:
                    if self.fits({*opened, box.id, *(other.id for other in level)}):
                        level.append(box)
            opened += [box.id for box in level]
        return opened
