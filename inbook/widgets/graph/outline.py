"""Nests a graph's ops in the modules that ran them."""

import itertools
from typing import TypeAlias

from inbook.graph.structure import Graph
from inbook.widgets.graph.folding import fold, likeness_of, ops_of
from inbook.widgets.graph.items import ABSENT, Item

DEEPEST = 24  # modules within modules; the ops of deeper ones stand in the last box

Repeats: TypeAlias = tuple[tuple[Item, int], ...]  # which repeat an op is in, of each loop around it


class Outline:
    """The tree of items, and which card stands for each op."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._layers = {
            place: vertex.layers[:DEEPEST]
            for place, vertex in enumerate(graph.vertices)
            if vertex.kind == "op"
        }
        if len({layers[0] for layers in self._layers.values() if layers}) == 1:  # one model needs no box
            self._layers = {place: layers[1:] for place, layers in self._layers.items()}
        children = self._items(list(self._layers), 0)
        self.root = Item("part", "", ops_of(children), children=children, first=0)
        self.cards: dict[int, tuple[Item, Repeats]] = {}  # by vertex, in the order that they ran
        self._find_cards(self.root, 0, ())
        self.adopt()

    def _card(self, place: int) -> Item:
        vertices = self.graph.vertices
        vertex = vertices[place]
        frozen = tuple(
            vertices[edge.vertex].cut == "frozen" and vertices[edge.vertex].is_member
            for edge in vertex.inputs
        )
        code = hash((vertex.label, vertex.line, vertex.cut, frozen, len(vertex.outputs)))
        likeness = hash((code, *(value.shape for value in vertex.outputs))), code
        path = vertex.layers[-1].path if vertex.layers else ""
        return Item("op", vertex.label, [place], vertex=place, likeness=likeness, code=hash((code, path)))

    def _items(self, places: list[int], depth: int) -> list[Item]:
        items: list[Item] = []
        for called, run in itertools.groupby(places, lambda place: self._layers[place][depth : depth + 1]):
            if not called:
                items += map(self._card, run)
                continue
            (path, kind, call), children = called[0], self._items(list(run), depth + 1)
            item = Item("module", kind, ops_of(children), path, children=children)
            if len(children) == 1 and (children[0].kind == "op" or children[0].path):
                item = children[0]  # a layer of one op is just a card
                if not item.path:
                    item.title, item.path = kind, path
            item.model = self.graph.models.get(call, item.model)
            item.likeness = likeness_of((kind, item.model), path, children)
            items.append(item)
        return fold(items)

    def _find_cards(self, box: Item, start: int, repeats: Repeats) -> None:
        for repeat in range(box.count):
            within = (*repeats, (box, repeat)) if box.kind == "loop" else repeats
            for child in box.children:
                if not any(turn for _, turn in within):
                    child.first = start
                if child.children:
                    self._find_cards(child, start, within)
                elif self.root.ops[start] != ABSENT:
                    self.cards[self.root.ops[start]] = child, within
                start += len(child.ops)

    def adopt(self) -> None:
        """Number the items, and tell each where it stands."""
        self.items = list(self.root.walk())
        for number, item in enumerate(self.items):
            item.id = number
            for place, child in enumerate(item.children):
                child.parent, child.place = item, place
