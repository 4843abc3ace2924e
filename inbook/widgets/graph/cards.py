"""What each item says, and the room that takes."""

import math

from inbook.core.op import Kind
from inbook.graph.structure import Graph, Value, Vertex
from inbook.widgets.canvas import text_width
from inbook.widgets.formats import abridge, counted, format_shape, one_line
from inbook.widgets.graph.geometry import PORT_GAP
from inbook.widgets.graph.items import Item, Row
from inbook.widgets.graph.wiring import Wiring

# static/graph_drawing.js has the same.
TITLE_HEIGHT, ROW_HEIGHT, FIGURE_WIDTH, NUMBER_WIDTH, INSET, TOGGLE = 28, 20, 70, 62, 10, 16
LONGEST_NAME, MOST_WEIGHTS = 36, 6
BLACKBOARD = 40  # a graph of up to so many items shows the numbers of small tensors, and not just of scalars
VARIES = "varies"  # in place of a number or a name that changes from one repeat to the next
SIGNS = {"add": "+", "sub": "−", "mul": "×", "div": "/", "pow": "**", "matmul": "@"}
CUTS = {"detach": "detached", "no_grad": "under no_grad", "frozen": "frozen", "integer": "integer result"}


def number_columns(value: Value) -> int:
    return value.shape[-1] if math.prod(value.shape) > 1 else 1


def _relative(path: str, outer: str) -> str:
    """`conv1` within `layer1.0`. A bare index keeps the name of its list."""
    name = path.removeprefix(f"{outer}.")
    if name.partition(".")[0].isdigit():
        last = outer.rpartition(".")[2]
        name = f"{last}.{name}" if last and not last.isdigit() else f"layer {name}"
    return one_line(name, LONGEST_NAME)


def _names(item: Item) -> list[str]:
    outer = next(
        (box.path for box in reversed(item.lineage()[:-1]) if box.path and box.path != item.path), ""
    )
    if item.kind == "part":
        return [counted(len(item.ops), "op")]
    if item.model and not item.path:
        return [one_line(item.model, LONGEST_NAME)]
    return [_relative(path, outer) for path in item.paths or [item.path]] if item.path else []


def _broadcast_positions(graph: Graph, vertex: Vertex) -> list[int]:
    out, shapes = vertex.outputs[0].shape, [graph.value(edge).shape for edge in vertex.inputs]
    if vertex.family is Kind.ELEMENTWISE:
        return [
            position for position, shape in enumerate(shapes) if shape and math.prod(shape) != math.prod(out)
        ]
    if vertex.label == "matmul" and min(map(len, shapes)) > 2:
        return [
            position for position, shape in enumerate(shapes) if math.prod(shape[:-2]) != math.prod(out[:-2])
        ]
    return []


def _converted_dtypes(graph: Graph, vertex: Vertex) -> list[str]:
    """An index or a condition is not converted, so those are passed over."""
    edges = [edge for edge in vertex.inputs if graph.vertices[edge.vertex].kind != "constant"]
    dtypes = dict.fromkeys(graph.value(edge).dtype for edge in edges)
    is_arithmetic = len(edges) == 1 or (vertex.family is Kind.ELEMENTWISE and len(vertex.inputs) < 3)
    out = vertex.outputs[0].dtype
    return [dtype for dtype in dtypes if out and dtype != out and (is_arithmetic or "float" in dtype)]


class _Writer:
    def __init__(self, wiring: Wiring) -> None:
        self.graph, self.wired = wiring.graph, wiring.wired
        self.is_blackboard = len(wiring.outline.items) <= BLACKBOARD
        self.repeats: dict[Item, list[Vertex]] = {}
        for place, (card, _) in wiring.outline.cards.items():
            self.repeats.setdefault(card, []).append(self.graph.vertices[place])

    def _name(self, card: Item, position: int) -> str:
        """Of an input that the card lists, over all its repeats."""
        names, variables = [], []
        for vertex in self.repeats[card]:
            if position < len(vertex.inputs):
                source = self.graph.vertices[vertex.inputs[position].vertex]
                names.append(source.label.removeprefix(f"{vertex.layers[-1].path}." if vertex.layers else ""))
                variables.append(source.variable)
        is_loop_variable = variables[-1] and not any(variables[:-1])  # which still holds its last tensor
        return one_line(names[-1], LONGEST_NAME) if is_loop_variable or len(set(names)) == 1 else VARIES

    def _numbers(self, value: Value) -> list[Row]:
        count, columns = math.prod(value.shape), number_columns(value)
        is_small = self.is_blackboard and len(value.shape) <= 2 and columns <= 4 and 0 < count <= 4 * columns
        if value.data is None or not (count == 1 or is_small):
            return []
        return [Row("numbers", which=row) for row in range(count // columns)]

    def _listed(self, card: Item, vertex: Vertex) -> list[Row]:
        """Numbers go in the title and weights in rows. The title shows the order if it is in doubt."""
        words, wired, rows = [], [], []
        is_spelled_out = self.is_blackboard and all(box.kind != "loop" for box in card.lineage())
        for position, edge in enumerate(vertex.inputs):
            source = self.graph.vertices[edge.vertex]
            is_wired = (card, position) in self.wired
            name = "" if is_wired else self._name(card, position)
            words.append(
                name if not is_wired else (is_spelled_out and one_line(source.variable, LONGEST_NAME)) or "·"
            )
            wired.append(is_wired)
            if not is_wired and source.kind != "constant":
                rows.append(Row("weight", name, format_shape(source.outputs[0].shape), position))
        wires = sum(wired)
        is_all_named = is_spelled_out and words and "·" not in words
        is_layer = bool(card.path or card.model)
        if not is_layer and is_all_named and len(words) == 2 and card.title in SIGNS:
            card.title = f" {SIGNS[card.title]} ".join(words)
        elif not is_layer and (is_all_named or len(words) > wires + len(rows) or any(wired[wires:])):
            card.title += f"({abridge(words)})"
        if len(rows) > MOST_WEIGHTS:
            rows[MOST_WEIGHTS - 1 :] = [Row("cut", f"and {len(rows) - MOST_WEIGHTS + 1:,} more")]
        return rows

    def write(self, card: Item) -> None:
        vertex = self.graph.vertices[card.vertex]
        value, weights = vertex.outputs[0], self._listed(card, vertex)
        if vertex.variable and not (card.path or card.model) and len(self.repeats.get(card, ())) == 1:
            card.title = f"{one_line(vertex.variable, LONGEST_NAME)} = {card.title}"
        card.rows = self._numbers(value) + weights
        for position in _broadcast_positions(self.graph, vertex):
            shape = format_shape(self.graph.value(vertex.inputs[position]).shape)
            card.rows.append(Row("note", f"broadcast {shape} → {format_shape(value.shape)}"))
            card.stretched += [card.inputs[position]] if position in card.inputs else []
        card.rows += [
            Row("note", f"{dtype} → {value.dtype}") for dtype in _converted_dtypes(self.graph, vertex)
        ]
        if vertex.cut:
            card.rows.append(Row("cut", f"✂ {CUTS[vertex.cut]}"))


def _row_width(row: Row, columns: int) -> int:
    if row.kind == "numbers":
        return 2 * INSET + columns * NUMBER_WIDTH
    if row.kind == "weight":
        return 3 * INSET + text_width(row.text + row.detail) + FIGURE_WIDTH
    return 2 * INSET + text_width(row.text)


def write_cards(wiring: Wiring) -> None:
    writer = _Writer(wiring)
    for item in wiring.outline.items[1:]:
        item.title, item.names, columns = one_line(item.title, LONGEST_NAME), _names(item), 0
        if item.kind == "loop":
            item.title += f" ×{item.count:,}"
            item.names = item.names if item.paths else []
            item.closed_name = f"{item.names[0]} … {item.names[-1]}" if item.paths else ""

        if not item.children:
            writer.write(item)
            columns = number_columns(wiring.graph.vertices[item.vertex].outputs[0])
        shown = [item.closed_name or f"no. {item.count}"] if item.kind == "loop" else item.names
        name = max(map(text_width, shown), default=-INSET)
        title = text_width(item.title, 13, bold=True) + name + 3 * INSET + TOGGLE * bool(item.children)
        labels = max((text_width(output.label) + 16 for output in item.leaving), default=0) * len(
            item.leaving
        )
        rows = (_row_width(row, columns) for row in item.rows)
        item.width = max(
            title + FIGURE_WIDTH, labels, 2 * PORT_GAP * item.input_ports, *rows, 190 * (item.kind == "loop")
        )
        item.height = TITLE_HEIGHT + ROW_HEIGHT * (len(item.rows) + (item.kind == "loop"))
