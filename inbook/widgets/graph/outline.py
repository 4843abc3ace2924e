"""Nests a graph's ops in the modules that ran them."""

import itertools
from collections.abc import Iterator

from inbook.graph.structure import Graph, Vertex
from inbook.widgets.graph.folding import fold, likeness_of
from inbook.widgets.graph.items import Item

DEEPEST = 24  # modules within modules; the ops of deeper ones stand in the last box


class Outline:
    """The tree of items, and which card stands for each op."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.ops = [place for place, vertex in enumerate(graph.vertices) if vertex.kind == "op"]
        self.number = {place: number for number, place in enumerate(self.ops)}
        self._layers = [graph.vertices[place].layers[:DEEPEST] for place in self.ops]
        # One model needs no box around it.
        calls = {layers[0] for layers in self._layers if layers}
        if len(calls) == 1:
            self._layers = [layers[1:] for layers in self._layers]
        self.root = Item("part", "", 0, len(self.ops), children=self._items(range(len(self.ops)), 0))
        # For each op: its card, and which repeat it is of each loop around that card.
        self.cards: list[tuple[Item, tuple[tuple[Item, int], ...]]] = list(self._cards(self.root, ()))
        self.adopt()

    def _card(self, number: int) -> Item:
        vertices = self.graph.vertices
        vertex: Vertex = vertices[self.ops[number]]
        frozen = tuple(vertices[edge.vertex].cut == "frozen" for edge in vertex.inputs)
        code = hash((vertex.label, vertex.line, vertex.cut, frozen))
        likeness = hash((code, *(value.shape for value in vertex.outputs))), code
        return Item("op", vertex.label, number, number + 1, vertex=self.ops[number], likeness=likeness)

    def _items(self, numbers: range, depth: int) -> list[Item]:
        items: list[Item] = []
        for called, run in itertools.groupby(numbers, lambda number: self._layers[number][depth : depth + 1]):
            if not called:
                items += map(self._card, run)
                continue
            first, *rest = run
            end, (path, kind, _) = first + 1 + len(rest), called[0]
            children = self._items(range(first, end), depth + 1)
            item = Item("module", kind, first, end, path, children=children)
            if len(children) == 1 and (children[0].kind == "op" or children[0].path):
                item = children[0]  # a layer of one op is just a card
                if not item.path:
                    item.title, item.path = kind, path
            item.likeness = likeness_of(kind, path, children)
            items.append(item)
        return fold(items)

    def _cards(
        self, item: Item, repeats: tuple[tuple[Item, int], ...]
    ) -> Iterator[tuple[Item, tuple[tuple[Item, int], ...]]]:
        for repeat in range(item.count):
            within = (*repeats, (item, repeat)) if item.kind == "loop" else repeats
            for child in item.children:
                if child.children:
                    yield from self._cards(child, within)
                else:
                    yield child, within

    def adopt(self) -> None:
        """Number the items, and tell each where it stands."""
        self.items = list(self.root.walk())
        for number, item in enumerate(self.items):
            item.id = number
            for place, child in enumerate(item.children):
                child.parent, child.place = item, place
