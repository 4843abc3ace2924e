"""A graph in words. Notebook tests compare this text, so it is the same on every machine and every run."""

from collections import Counter

from inbook.graph.gradients import Gradient
from inbook.graph.structure import Edge, Graph
from inbook.widgets.formats import abridge, aligned, counted, format_shape, one_line
from inbook.widgets.graph.cards import CUTS

MOST_ROWS = 200


def headline(graph: Graph) -> str:
    """`12 ops, 8 parameters`."""
    counts = Counter[str](vertex.kind for vertex in graph.vertices)
    return ", ".join(counted(counts[kind], kind) for kind in ("op", "parameter"))


def describe(graph: Graph, gradients: list[Gradient]) -> str:
    """A table of the forward pass, with a row for each op and each tensor that it starts from."""
    names: list[str] = []
    ops = 0
    for vertex in graph.vertices:
        ops += vertex.kind == "op"
        names.append(f"%{ops}" if vertex.kind == "op" else vertex.label)

    def refer_to(edge: Edge) -> str:
        has_several = len(graph.vertices[edge.vertex].outputs) > 1
        return names[edge.vertex] + (f"[{edge.output}]" if has_several else "")

    def row(place: int) -> tuple[str, ...]:
        vertex, name, gradient = graph.vertices[place], names[place], gradients[place]
        if vertex.kind == "op":
            name += f" = {vertex.label}({abridge([refer_to(edge) for edge in vertex.inputs])})"
        shapes = abridge([format_shape(value.shape) for value in vertex.outputs])
        # What is noise on one CPU can be exactly zero on another.
        figure = "≈0" if gradient.status == "zero" else str(gradient) or "-"
        layer = vertex.layers[-1].path if vertex.layers else ""
        return (
            figure,
            shapes,
            one_line(layer),
            one_line(name) + (f", {CUTS[vertex.cut]}" if vertex.cut else ""),
        )

    places = [place for place, vertex in enumerate(graph.vertices) if vertex.kind != "constant"]
    left_out, half = len(places) - MOST_ROWS, MOST_ROWS // 2
    if left_out > 1:
        rows = [
            *map(row, places[:half]),
            ("", "", "", f"… {left_out:,} more rows"),
            *map(row, places[-half:]),
        ]
    else:
        rows = list(map(row, places))
    table = aligned([("mean |grad|", "shape", "layer", "value"), *rows])
    return "\n".join([f"Graph of {headline(graph)}", *table, *graph.notes])
