"""Chooses what of a graph to draw, as cards: a node, with the weights that stand beside it."""

from collections import Counter
from dataclasses import dataclass

from inbook.graph.structure import Edge, Graph

MAX_OPS = 300
MAX_ROWS_CROSSED = 1500  # by all edges together: this, more than the count of ops, sets Graphviz's time
MAX_BESIDE = 4
MAX_SHARED_USES = 3


@dataclass(frozen=True)
class Card:
    """A vertex and its inputs, whose order runs clockwise: along the top, then down the right side."""

    vertex: int
    above: tuple[tuple[int, int], ...] = ()  # an earlier card, and which of its outputs
    beside: tuple[Edge, ...] = ()
    is_leaf: bool = True  # so is an op whose own inputs are left out


def choose_cards(graph: Graph) -> list[Card]:
    """Cards for the whole graph, or for as many of its last ops as can be laid out quickly."""
    ops = [index for index, vertex in enumerate(graph.vertices) if vertex.kind == "op"][-MAX_OPS:]
    while ops:
        cards = _deal(graph, ops)
        if _count_rows_crossed(cards) <= MAX_ROWS_CROSSED:
            return cards
        ops = ops[len(ops) // 4 + 1 :]
    return [Card(len(graph.vertices) - 1)]


def _deal(graph: Graph, ops: list[int]) -> list[Card]:
    drawn = set(ops)
    uses = Counter(edge.vertex for op in ops for edge in graph.vertices[op].inputs)

    def is_private(edge: Edge) -> bool:
        # A weight that a loop uses at every step is drawn at each, instead of with wires across the page.
        return edge.vertex not in drawn and not 1 < uses[edge.vertex] <= MAX_SHARED_USES

    cards: list[Card] = []
    card_of: dict[int, int] = {}
    for op in ops:
        inputs = graph.vertices[op].inputs
        split = len(inputs)
        while split > max(1, len(inputs) - MAX_BESIDE) and is_private(inputs[split - 1]):
            split -= 1
        above = []
        for edge in inputs[:split]:
            if is_private(edge) or edge.vertex not in card_of:
                card_of[edge.vertex] = len(cards)
                cards.append(Card(edge.vertex))
            above.append((card_of[edge.vertex], edge.output))
        card_of[op] = len(cards)
        cards.append(Card(op, tuple(above), inputs[split:], is_leaf=False))
    return cards


def _count_rows_crossed(cards: list[Card]) -> int:
    rows_from_root = [0] * len(cards)
    for index in reversed(range(len(cards))):
        for source, _ in cards[index].above:
            rows_from_root[source] = max(rows_from_root[source], rows_from_root[index] + 1)
    return sum(
        rows_from_root[source] - rows_from_root[index]
        for index, card in enumerate(cards)
        for source, _ in card.above
    )
