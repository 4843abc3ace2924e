"""Joins the items. A tensor goes up through the exits of boxes, across, and down through their entries."""

from dataclasses import dataclass

from inbook.graph.structure import Edge, Graph
from inbook.widgets.formats import format_shape
from inbook.widgets.graph.items import ENTRY, EXIT, Item, Output, Port
from inbook.widgets.graph.outline import Outline, Repeats

MOST_PORTS = 5  # the last carries all the rest
MOST_USES = 4  # a tensor that more cards use is listed in each, like a weight


@dataclass
class _Slot:
    """One input of a card, over all its repeats."""

    leaf: int | None = None  # the first
    has_several_leaves: bool = False
    has_op: bool = False


def _tracked(graph: Graph) -> list[bool]:
    """Which vertices a gradient reaches. After backward the graph is a history, where it reached all ops."""
    if graph.has_all_gradients:
        return [any(value.grad for value in vertex.outputs) for vertex in graph.vertices]
    return [vertex.kind in ("op", "parameter") and not vertex.cut for vertex in graph.vertices]


def _shared_box(items: list[Item]) -> Item:
    columns = zip(*(item.lineage()[:-1] for item in items), strict=False)
    shared: list[Item] = [boxes[0] for boxes in columns if len(set(boxes)) == 1]
    return shared[-1]


class Wiring:
    def __init__(self, outline: Outline) -> None:
        self.outline, self.graph = outline, outline.graph
        self.tracked = _tracked(self.graph)
        self.has_shapes = any(value.shape for vertex in self.graph.vertices for value in vertex.outputs)
        self.leaves: dict[int, Item] = {}
        self.wired: set[tuple[Item, int]] = set()  # the inputs that come by wire; cards list the others
        self._first_keys: dict[tuple[Item, int], object] = {}
        self._returning: set[tuple[Item, object]] = set()  # exits that so far only feed the next repeat
        self._add_leaves(self._slots())
        outline.adopt()
        self._join_all()

    def _slots(self) -> dict[tuple[Item, int], _Slot]:
        slots: dict[tuple[Item, int], _Slot] = {}
        for place, (card, _) in self.outline.cards.items():
            for position, edge in enumerate(self.graph.vertices[place].inputs):
                slot = slots.get((card, position)) or slots.setdefault((card, position), _Slot())
                if edge.vertex in self.outline.cards:
                    slot.has_op = True
                elif slot.leaf is None:
                    slot.leaf = edge.vertex
                else:
                    slot.has_several_leaves |= slot.leaf != edge.vertex
        return slots

    def _add_leaves(self, slots: dict[tuple[Item, int], _Slot]) -> None:
        """Inputs and the user's own variables get cards. Weights and numbers stay inside their ops' cards."""
        vertices, uses = self.graph.vertices, dict[int, list[tuple[Item, int]]]()
        for (card, position), slot in slots.items():
            if slot.has_op:
                self.wired.add((card, position))
            if slot.leaf is not None and (slot.has_op or not slot.has_several_leaves):
                uses.setdefault(slot.leaf, []).append((card, position))
        first_data = next((place for place, vertex in enumerate(vertices) if vertex.kind == "data"), None)
        for place, users in uses.items():
            leaf = vertices[place]
            if leaf.kind == "constant" or leaf.is_member or len(users) > MOST_USES:
                start = users[0] if place == first_data and not leaf.is_member else None
                users = [user for user in users if user in self.wired or user == start]
            users = [
                (card, position)
                for card, position in users
                if len(vertices[card.vertex].inputs) <= MOST_PORTS
                and ((card, position) in self.wired or not self.outline.cards[card.vertex][1])
            ]
            if users:
                self.wired.update(users)
                is_input = leaf.variable or place == first_data
                self._add_leaf(place, self.outline.root if is_input else self._home(users))
        for result in self.graph.results:
            if result.vertex not in self.outline.cards and result.vertex not in self.leaves:
                self._add_leaf(result.vertex, self.outline.root)

    def _home(self, users: list[tuple[Item, int]]) -> Item:
        """The box for a leaf. What a module's first op starts from was handed to it, so it stands outside."""
        box, first = _shared_box([card for card, _ in users]), users[0][0]
        for outer in box.lineage():
            if outer.kind == "loop" and outer.parent:  # the state that its first repeat starts from
                return outer.parent
        is_start = not any(
            edge.vertex in self.outline.cards for edge in self.graph.vertices[first.vertex].inputs
        )
        while is_start and box.kind == "module" and box.parent and box.first == first.first:
            box = box.parent
        return box

    def _add_leaf(self, place: int, box: Item) -> None:
        self.leaves[place] = Item("leaf", self.graph.vertices[place].label, [], vertex=place)
        box.children.insert(0, self.leaves[place])

    def _maker(self, edge: Edge) -> tuple[Item | None, Repeats]:
        return self.outline.cards.get(edge.vertex) or (self.leaves.get(edge.vertex), ())

    def _join_all(self) -> None:
        joined = set()
        for place, (card, repeats) in self.outline.cards.items():
            inputs = self.graph.vertices[place].inputs
            ports = [position for position in range(len(inputs)) if (card, position) in self.wired]
            for port, position in enumerate(ports):
                edge = inputs[position]
                maker, made_in = self._maker(edge)
                if maker is None:
                    continue
                if len(ports) > MOST_PORTS:  # such as the stack of a loop's results
                    port = card.inputs.setdefault(maker, min(len(card.inputs), MOST_PORTS - 1))
                else:
                    card.inputs[position] = port
                pairs = zip(made_in, repeats, strict=False)
                loop = next((a for (a, i), (b, j) in pairs if a is b and i != j), None)
                if (maker, edge.output, card, port, loop) not in joined:
                    joined.add((maker, edge.output, card, port, loop))
                    self._join(edge, card, port, loop)
        for result in self.graph.results:
            if self.graph.value(result).shape:
                self._rise(result, None)

    def _label(self, edge: Edge) -> str:
        value = self.graph.value(edge)
        dtype = "" if value.dtype == "float32" else f" {value.dtype}"
        return format_shape(value.shape) + dtype if self.has_shapes else ""

    def _link(self, box: Item, source: Port, target: Port, edge: Edge) -> None:
        box.links.setdefault(source, {})[target] = None
        if self.tracked[edge.vertex]:
            box.tracked.add(source)

    def _rise(self, edge: Edge, top: Item | None, loop: Item | None = None) -> Port:
        """Lead a tensor out of every box below `top`, and return its port there."""
        item, repeats = self._maker(edge)
        assert item is not None
        key, op, inner = (item, edge.output), item.first, None
        while True:
            op += dict(repeats).get(item, 0) * item.stride
            is_new = key not in item.outputs
            if is_new or (item is not loop and (item, key) in self._returning):
                # An exit's label is that of the tensor that leaves, and shapes may change as a loop turns.
                (self._returning.add if item is loop else self._returning.discard)((item, key))
                port = item.outputs.setdefault(key, min(len(item.outputs), MOST_PORTS - 1))
                output = Output(op, edge.output, self._label(edge), self.tracked[edge.vertex])
                if len(item.outputs) > MOST_PORTS and port == MOST_PORTS - 1:
                    output = output._replace(op=-1, label=f"{len(item.outputs) - MOST_PORTS + 1} more")
                item.leaving[port : port + 1] = [output]
            if inner:
                self._link(item, inner, Port(EXIT, item.outputs[key]), edge)
            inner = Port(item.place, item.outputs[key])
            if item.parent is top or item.parent is None:
                return inner
            item = item.parent

    def _join(self, edge: Edge, card: Item, port: int, loop: Item | None) -> None:
        """With `loop`, the tensor comes from an earlier repeat, by the entry that the first one used."""
        maker, _ = self._maker(edge)
        assert maker is not None
        key = self._first_keys.setdefault((card, port), (maker, edge.output))
        top = loop.parent if loop else _shared_box([maker, card])
        assert top is not None
        source, target, box = self._rise(edge, top, loop), Port(card.place, port), card.parent
        key = key if loop else (maker, edge.output)
        while box is not top:
            assert box is not None
            entry = box.inputs.setdefault(key, min(len(box.inputs), MOST_PORTS - 1))
            self._link(box, Port(ENTRY, entry), target, edge)
            target, box = Port(box.place, entry), box.parent
        if loop:
            loop.returns[source.number, target.number] = None
        else:
            self._link(top, source, target, edge)
