"""Follows the gradient from the loss back through a graph's stages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inbook.graph.gradients import Gradient
from inbook.graph.spread import ABSENT, Spread, pool
from inbook.graph.stages import OPS, Part, is_loss, numbered
from inbook.graph.structure import Edge, Graph, Line


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    spread: Spread
    is_frozen: bool


@dataclass(slots=True)
class Stage:
    """A module's call, an op, or a tensor that the graph starts from."""

    name: str
    kind: str
    layer: str
    line: Line | None
    cut: str  # see `Vertex.cut`
    shapes: list[tuple[int, ...]]
    arriving: Spread  # at its outputs
    is_weight: bool  # a leaf that no module owns or takes as its input
    weights: list[Weight]
    # Of the weights that no stage nearer the loss has used. A weight has one gradient, the sum over its uses.
    weight_spread: Spread
    # A bit for each stage that sends it a gradient. Sets would grow quadratically along a residual stream.
    source_bits: int


@dataclass
class Flow:
    loss: str
    stages: list[Stage]  # in the order of the forward pass

    def sources(self, stage: Stage) -> Iterator[str]:
        """The names of the stages that send this one its gradient, in forward order."""
        bits = stage.source_bits
        while bits:
            place = (bits & -bits).bit_length() - 1
            yield self.stages[place].name if place < len(self.stages) else self.loss
            bits &= bits - 1


def _with_leaves(graph: Graph, parts: Sequence[Part], owns_weights: bool) -> list[Part]:
    """Adds the leaves that are no part's weights, and the tensors at which the gradient is cut off."""
    inside = {place for part in parts for place in part.places} if owns_weights else set()
    first_use: dict[int, int] = {}
    read_inside = set()
    for place, vertex in enumerate(graph.vertices):
        for edge in vertex.inputs:
            first_use.setdefault(edge.vertex, place)
            if place in inside:
                read_inside.add(edge.vertex)
    placed: list[tuple[float, Part]] = [(part.places[-1], part) for part in parts]
    for place, vertex in enumerate(graph.vertices):
        if vertex.kind == "parameter" and not (vertex.is_member and place in read_inside):
            kind = "parameter" if vertex.is_member else "input" if place in read_inside else "leaf"
        elif vertex.kind == "data" and vertex.cut not in ("", "integer") and not vertex.is_member:
            kind = ""
        else:
            continue
        placed.append((first_use.get(place, place) - 0.5, Part(vertex.label, kind, "", [place])))
    return [part for _, part in sorted(placed, key=lambda pair: pair[0])]


def _connect(graph: Graph, parts: Sequence[Part]) -> tuple[list[int], list[set[Edge]]]:
    """Each part's `source_bits`, and the tensors that leave it. Ops in no part pass their sources on."""
    owner = {place: index for index, part in enumerate(parts) for place in part.places}
    sources, outputs = [0] * len(parts), [set[Edge]() for _ in parts]
    passing: dict[int, int] = {}

    def send(edge: Edge, bits: int, sender: int | None) -> None:
        receiver = owner.get(edge.vertex)
        if receiver is None:
            if graph.vertices[edge.vertex].kind == "op":
                passing[edge.vertex] = passing.get(edge.vertex, 0) | bits
        elif receiver != sender:
            sources[receiver] |= bits
            outputs[receiver].add(edge)

    def has_gradient(place: int) -> bool:
        return not graph.has_all_gradients or any(value.grad for value in graph.vertices[place].outputs)

    # Beside a scalar loss, a model's other results, such as its logits, start no gradient.
    losses = [x for x in graph.results if graph.value(x).shape == () and has_gradient(x.vertex)]
    for edge in graph.results:
        send(edge, 1 << len(parts) if edge in losses or not losses else 0, None)
    for place in reversed(range(len(graph.vertices))):
        sender = owner.get(place)
        bits = passing.pop(place, 0) if sender is None else 1 << sender
        for edge in graph.vertices[place].inputs:
            send(edge, bits if has_gradient(place) else 0, sender)
    return sources, outputs


def _loss_name(graph: Graph, parts: Sequence[Part]) -> str:
    ends = [graph.vertices[edge.vertex] for edge in graph.results]
    variable = ends[0].variable if len(ends) == 1 else ""
    if variable and all(part.name != variable for part in parts):
        return variable
    return "loss" if any(map(is_loss, ends)) else "output"


def follow(graph: Graph, gradients: Sequence[Gradient], parts: Sequence[Part], level: str) -> Flow:
    """The flow through the parts that `Stages` gives for a level."""
    vertices = graph.vertices
    parts = _with_leaves(graph, parts, owns_weights=level != OPS)
    sources, outputs = _connect(graph, parts)
    *names, loss = numbered([*(part.name for part in parts), _loss_name(graph, parts)])

    def spread_of(edges: Sequence[Edge]) -> Spread:
        return pool([(graph.value(edge).grad, gradients[edge.vertex].is_noise) for edge in edges])

    weights: dict[int, Weight] = {}
    stages = []
    for index, part in reversed(list(enumerate(parts))):
        members = dict.fromkeys(
            edge.vertex
            for place in (part.places if level != OPS else ())
            for edge in vertices[place].inputs
            if (read := vertices[edge.vertex]).is_member
            and (read.kind == "parameter" or read.cut == "frozen")
        )
        new = [Edge(place, 0) for place in members if place not in weights]
        for edge in new:
            vertex = vertices[edge.vertex]
            weights[edge.vertex] = Weight(
                vertex.label, vertex.outputs[0].shape, spread_of([edge]), vertex.cut == "frozen"
            )
        leaving, last = sorted(outputs[index]), vertices[part.places[-1]]
        stages.append(
            Stage(
                names[index],
                part.kind,
                part.layer,
                last.line,
                last.cut,
                [graph.value(edge).shape for edge in leaving],
                spread_of(leaving),
                last.kind == "parameter" and part.kind != "input",
                [weights[place] for place in members],
                spread_of(new) if new else ABSENT,
                sources[index],
            )
        )
    return Flow(loss, stages[::-1])
