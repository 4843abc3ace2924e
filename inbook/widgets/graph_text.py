"""A graph in words. Notebook tests compare this text, so it is the same on every machine and every run."""

from collections import Counter

from inbook.graph.structure import Edge, Graph, Vertex
from inbook.widgets.gradients import read_gradients

MAX_ROWS = 200
MAX_LISTED = 6
AFTER_BACKWARD = (
    "backward() has already run, so only the gradients that it kept are shown.\n"
    "To see them all, call show_graph before backward(), or between backward(retain_graph=True) and step()."
)


def format_shape(shape: tuple[int, ...]) -> str:
    """`64×10`, or `scalar`."""
    return "×".join(map(str, shape)) or "scalar"


def one_line(text: str) -> str:
    """A user's text, with newlines and other control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def layer_path(vertex: Vertex) -> str:
    """The path of the innermost layer that ran an op; empty outside any."""
    return vertex.layers[-1].path if vertex.layers and vertex.kind == "op" else ""


def abridge(items: list[str], separator: str = ", ") -> str:
    """A list that stays short."""
    if len(items) > MAX_LISTED:
        items = [*items[: MAX_LISTED - 1], f"… {len(items) - MAX_LISTED + 1:,} more"]
    return separator.join(items)


def headline(graph: Graph) -> str:
    """`12 ops, 8 parameters`."""
    counts = Counter[str](vertex.kind for vertex in graph.vertices)
    kinds = ("op", "parameter")
    return ", ".join(f"{counts[kind]:,} {kind}{'' if counts[kind] == 1 else 's'}" for kind in kinds)


def describe(graph: Graph) -> str:
    """A table of the forward pass, with a row for each op and each tensor that it starts from."""
    names: list[str] = []
    ops = 0
    for vertex in graph.vertices:
        ops += vertex.kind == "op"
        names.append(f"%{ops}" if vertex.kind == "op" else vertex.label)

    def refer_to(edge: Edge) -> str:
        has_several = len(graph.vertices[edge.vertex].outputs) > 1
        return names[edge.vertex] + (f"[{edge.output}]" if has_several else "")

    rows = []
    for vertex, name, gradient in zip(graph.vertices, names, read_gradients(graph), strict=True):
        if vertex.kind == "constant":
            continue
        if vertex.kind == "op":
            name += f" = {vertex.label}({abridge([refer_to(edge) for edge in vertex.inputs])})"
        shapes = abridge([format_shape(value.shape) for value in vertex.outputs])
        # What is noise on one CPU can be exactly zero on another.
        figure = "≈0" if gradient.status == "zero" else str(gradient) or "-"
        rows.append((figure, shapes, one_line(layer_path(vertex)), one_line(name)))

    left_out = len(rows) - MAX_ROWS
    if left_out > 1:
        rows[MAX_ROWS // 2 : -MAX_ROWS // 2] = [("", "", "", f"… {left_out:,} more rows")]
    table = _align([("mean |grad|", "shape", "layer", "value"), *rows])
    notes = [] if graph.has_all_gradients else [AFTER_BACKWARD]
    return "\n".join([f"Graph of {headline(graph)}", *table, *notes])


def _align(rows: list[tuple[str, str, str, str]]) -> list[str]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
