"""Turns a graph into a scene: writes and measures each card, has them laid out, and wires them up."""

import re
from dataclasses import dataclass, replace
from pathlib import PurePath

from inbook.graph.structure import Graph, Line, Vertex
from inbook.widgets.colors import ColorScale
from inbook.widgets.gradients import Gradient, read_gradients
from inbook.widgets.graph_cards import Card, choose_cards
from inbook.widgets.graph_text import AFTER_BACKWARD, abridge, format_shape, headline, layer_path, one_line
from inbook.widgets.layout import Block, Link, lay_out, straight
from inbook.widgets.scene import Box, Point, Scene, Text, Wire, text_width

OP_WIDTH, OP_HEIGHT, LEAF_HEIGHT, LEAF_GAP = 140, 46, 24, 4
TITLE_SIZE, NAME_SIZE, SMALL_SIZE = 15, 13, 12
PADDING = 10
STEM = 18  # the straight start of a wire, beside which its shape is written
ARROW = 7
PORT_GAP = 14
MAX_CHARACTERS = 30


def build_scene(graph: Graph) -> Scene:
    """The drawing of a graph, for both the widget and the picture."""
    cards = choose_cards(graph)
    gradients = read_gradients(graph)
    shown = {card.vertex for card in cards} | {edge.vertex for card in cards for edge in card.beside}
    scale = ColorScale([gradients[index] for index in shown])
    side_shapes = [_shape(graph, edge.vertex, edge.output) for card in cards for edge in card.beside]
    reach = max((text_width(shape, SMALL_SIZE) for shape in side_shapes), default=0) + ARROW + 2 * PADDING
    painter = _Painter(graph, gradients, scale, reach)

    used_outputs: list[set[int]] = [set() for _ in cards]
    for card in cards:
        for source, output in card.above:
            used_outputs[source].add(output)
    faces = [painter.face(card, sorted(used) or [0]) for card, used in zip(cards, used_outputs, strict=True)]
    links = [
        Link(source, faces[source].outputs[output], target, port)
        for target, card in enumerate(cards)
        for (source, output), port in zip(card.above, faces[target].inputs, strict=True)
    ]
    layout = lay_out([face.block for face in faces], links)

    boxes, wires, labels = [], [], []
    for index, face in enumerate(faces):
        corner = layout.corners[index]
        boxes += [replace(box, x=box.x + corner[0], y=box.y + corner[1]) for box in face.boxes]
        labels += [replace(text, x=text.x + corner[0], y=text.y + corner[1]) for text in face.labels]
        wires += [_moved(wire, corner) for wire in face.wires]
    for link in links:
        source_box, target_box = faces[link.source].boxes[0], faces[link.target].boxes[0]
        start = _add(layout.corners[link.source], (link.source_x, source_box.y + source_box.height))
        x, y = _add(layout.corners[link.target], (link.target_x, target_box.y))
        first, *middle, last = layout.curves[link]
        # Graphviz stops within a pixel of each port.
        curve = [start, *straight(start, (start[0], first[1])), *middle, (x, last[1])]
        curve += straight(curve[-1], (x, y - 1))
        arrow = [(x, y), (x - ARROW / 2, y - ARROW), (x + ARROW / 2, y - ARROW)]
        wires.append(Wire(source_box.vertex, target_box.vertex, curve, arrow))

    notes = _notes(graph, cards)
    return Scene(headline(graph), notes, scale.legend(), layout.width, layout.height, boxes, wires, labels)


@dataclass(frozen=True)
class _Face:
    """A card, drawn from its own top left corner. The first box is the card's vertex."""

    block: Block
    boxes: list[Box]
    wires: list[Wire]
    labels: list[Text]
    inputs: list[int]  # the x of each input from above
    outputs: dict[int, int]  # the x of each output in use


@dataclass(frozen=True)
class _Painter:
    graph: Graph
    gradients: list[Gradient]
    scale: ColorScale
    reach: int  # the length of a wire from the side: the same everywhere, so that weights line up

    def face(self, card: Card, outputs: list[int]) -> _Face:
        shapes = [_shape(self.graph, card.vertex, output) for output in outputs]
        shape_room = max(text_width(shape, SMALL_SIZE) for shape in shapes) + PADDING
        least_width = max(PORT_GAP * len(card.above), shape_room * len(outputs) if outputs[1:] else 0)
        stack_height = len(card.beside) * (LEAF_HEIGHT + LEAF_GAP) - LEAF_GAP
        if card.is_leaf:
            box = self._leaf(card.vertex, least_width)
        else:
            box = replace(self._op(card.vertex, least_width, max(OP_HEIGHT, stack_height)), y=ARROW)
        bottom = box.y + box.height
        output_ports = _spread(len(outputs), box.width)
        labels = [
            Text(shape, port + 6, bottom + STEM / 2 + 2, SMALL_SIZE)
            for shape, port in zip(shapes, output_ports, strict=True)
            if shape
        ]

        boxes, wires = [box], []
        reach = self.reach
        path = layer_path(self.graph.vertices[card.vertex])
        leaf_width = max((self._leaf(edge.vertex, 0, path).width for edge in card.beside), default=0)
        for row, edge in enumerate(card.beside):
            shape = _shape(self.graph, edge.vertex, edge.output)
            top = box.y + (box.height - stack_height) / 2 + row * (LEAF_HEIGHT + LEAF_GAP)
            boxes.append(replace(self._leaf(edge.vertex, leaf_width, path), x=box.width + reach, y=top))
            x, y = box.width, top + LEAF_HEIGHT / 2
            arrow = [(x, y), (x + ARROW, y - ARROW / 2), (x + ARROW, y + ARROW / 2)]
            start = (x + reach, y)
            wires.append(Wire(edge.vertex, card.vertex, [start, *straight(start, (x + 1, y))], arrow))
            if shape:
                labels.append(Text(shape, x + (reach + ARROW) / 2, y - 8, SMALL_SIZE, "middle"))

        width = max(boxes[-1].x + boxes[-1].width, output_ports[-1] + shape_room)
        block = Block(round(width), round(bottom + STEM))
        span = min(box.width, 2 * PORT_GAP * len(card.above))
        input_ports = [round((box.width - span) / 2) + x for x in _spread(len(card.above), span)]
        return _Face(block, boxes, wires, labels, input_ports, dict(zip(outputs, output_ports, strict=True)))

    def _op(self, index: int, least_width: float, height: float) -> Box:
        vertex = self.graph.vertices[index]
        name, path, figure = _clip(vertex.label), _clip(layer_path(vertex)), self.gradients[index].brief
        if path.isdigit():  # a bare place in a Sequential would read as a value
            path = f"layer {path}"
        second_line = text_width(path, SMALL_SIZE) + PADDING + text_width(figure, SMALL_SIZE)
        content = max(text_width(name, TITLE_SIZE, bold=True), second_line)
        width = max(content + 2 * PADDING, OP_WIDTH, least_width)
        middle = height / 2
        texts = [Text(name, width / 2, middle - 9 if path or figure else middle, TITLE_SIZE, "middle", True)]
        if path and figure:
            texts.append(Text(path, PADDING, middle + 10, SMALL_SIZE))
            texts.append(Text(figure, width - PADDING, middle + 10, SMALL_SIZE, "end"))
        else:
            texts.append(Text(path or figure, width / 2, middle + 10, SMALL_SIZE, "middle"))
        return self._box(index, width, height, 7, texts)

    def _leaf(self, index: int, least_width: float, beside_layer: str = "") -> Box:
        vertex = self.graph.vertices[index]
        name = _clip(vertex.label.removeprefix(f"{beside_layer}.") if beside_layer else vertex.label)
        if vertex.kind == "op":
            name = f"… {name}"
        figure = self.gradients[index].brief
        content = text_width(name, NAME_SIZE) + (text_width(figure, SMALL_SIZE) + PADDING if figure else 0)
        width = max(content + 2 * PADDING, 2 * LEAF_HEIGHT, least_width)
        middle = LEAF_HEIGHT / 2
        if figure:
            texts = [
                Text(name, PADDING, middle, NAME_SIZE),
                Text(figure, width - PADDING, middle, SMALL_SIZE, "end"),
            ]
        else:
            texts = [Text(name, width / 2, middle, NAME_SIZE, "middle")]
        return self._box(index, width, LEAF_HEIGHT, middle, texts)

    def _box(self, index: int, width: float, height: float, radius: float, texts: list[Text]) -> Box:
        vertex = self.graph.vertices[index]
        paint = self.scale.paint(self.gradients[index])
        return Box(index, 0, 0, width, height, radius, paint, texts, vertex.label, self._details(index))

    def _details(self, index: int) -> list[tuple[str, str]]:
        vertex = self.graph.vertices[index]
        inputs = []
        for edge in vertex.inputs:
            label, shape = (
                self.graph.vertices[edge.vertex].label,
                _shape(self.graph, edge.vertex, edge.output),
            )
            inputs.append(f"{label} ({shape})" if shape else label)
        rows = [
            ("kind", "" if vertex.kind == "op" else vertex.kind),
            (
                "layer",
                f"{vertex.layers[-1].path} ({vertex.layers[-1].kind})".strip() if vertex.layers else "",
            ),
            ("inputs", abridge(inputs, "\n")),
            ("shape", abridge([format_shape(value.shape) for value in vertex.outputs])),
            ("dtype", abridge(list(dict.fromkeys(value.dtype for value in vertex.outputs)))),
            ("mean |gradient|", self._explain(vertex, self.gradients[index])),
            (_locate(vertex.line), vertex.line.text.strip()) if vertex.line else ("", ""),
        ]
        return [(name, value) for name, value in rows if value]

    def _explain(self, vertex: Vertex, gradient: Gradient) -> str:
        if gradient.mean is None:
            needs_none = self.graph.has_all_gradients or vertex.kind in ("data", "constant")
            return "none" if needs_none else "not kept by backward()"
        return f"{gradient.mean:.4g}" + (" (as small as rounding error)" if gradient.is_noise else "")


def _shape(graph: Graph, index: int, output: int) -> str:
    """What is written on a wire. A scalar's is bare, which keeps a scalar expression uncluttered."""
    outputs = graph.vertices[index].outputs
    shape = format_shape(outputs[output].shape) if outputs[output].shape else ""
    return f"[{output}] {shape}".strip() if len(outputs) > 1 else shape


def _notes(graph: Graph, cards: list[Card]) -> list[str]:
    notes = [] if graph.has_all_gradients else [AFTER_BACKWARD]
    drawn = sum(not card.is_leaf for card in cards)
    ops = sum(vertex.kind == "op" for vertex in graph.vertices)
    if drawn < ops:
        notes.append(
            f"Too large to draw whole: here are the last {max(drawn, 1):,} of its {ops:,} ops.\n"
            "To see another part, call show_graph on an earlier tensor."
        )
    return notes


def _locate(line: Line) -> str:
    # A notebook cell's file name is a temporary one that means nothing to its author.
    is_cell = re.search(r"ipykernel_\d+|^<ipython-input", line.filename)
    return f"line {line.number}" if is_cell else f"{PurePath(line.filename).name}:{line.number}"


def _clip(name: str) -> str:
    """A path's end tells more than its start."""
    name = one_line(name)
    return name if len(name) <= MAX_CHARACTERS else "…" + name[1 - MAX_CHARACTERS :]


def _spread(count: int, width: float) -> list[int]:
    return [round(width * (index + 0.5) / count) for index in range(count)]


def _add(point: Point, offset: Point) -> Point:
    return point[0] + offset[0], point[1] + offset[1]


def _moved(wire: Wire, offset: Point) -> Wire:
    curve, arrow = ([_add(point, offset) for point in points] for points in (wire.curve, wire.arrow))
    return replace(wire, curve=curve, arrow=arrow)
