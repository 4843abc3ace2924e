"""The recorded graph as plain data. It holds no tensors, so keeping one costs little memory."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inbook.core.op import Kind
from inbook.graph.statistics import Statistics


class Layer(NamedTuple):
    """One call of a module."""

    path: str  # "encoder.2.norm"; empty for the outermost module
    kind: str  # "BatchNorm2d"
    call: int = 0  # tells two calls of one module apart


class Line(NamedTuple):
    """A place in the user's program."""

    where: str  # "Cell In[3], line 2", or "train.py, line 8"
    text: str
    columns: tuple[int | None, ...] = ()  # tells two calls on one line apart


class Edge(NamedTuple):
    """One input of an op: which vertex made it, and which of that vertex's outputs it is."""

    vertex: int
    output: int


class Arrival(NamedTuple):
    """One op's share of the gradient of a tensor that is used several times. See `Statistics.figure`."""

    op: int
    share: float
    total: float | None  # the sum so far; None where working it out at every arrival would be slow


@dataclass(slots=True)
class Value:
    """What is known of one tensor."""

    shape: tuple[int, ...]
    dtype: str
    bytes: int = 0  # of its own, so none for a view
    data: Statistics | None = None
    grad: Statistics | None = None
    arrivals: list[Arrival] | None = None  # in backward's order

    @property
    def gradient(self) -> float | None:
        """The mean of |gradient|; None where there is none, or it was not kept."""
        return self.grad.mean_size if self.grad and self.grad.elements else None


@dataclass(slots=True)
class Vertex:
    """An op, or a tensor that the graph starts from."""

    # A "parameter" is any leaf that requires a gradient, "data" is a tensor that requires none,
    # and a "constant" is a Python number.
    kind: Literal["op", "parameter", "data", "constant"]
    label: str  # "conv2d", "features.0.weight", "0.5"
    inputs: tuple[Edge, ...]  # in the op's own order
    outputs: tuple[Value, ...]
    layers: tuple[Layer, ...] = ()  # outermost first
    line: Line | None = None
    variable: str = ""  # the user's name for the result
    is_member: bool = False  # a module's parameter or buffer
    family: Kind | None = None
    cut: str = ""  # why no gradient gets through: "detach", "no_grad", "frozen" or "integer"
    cut_line: Line | None = None
    multiply_adds: int = 0
    forward_seconds: float | None = None
    backward_seconds: float | None = None


@dataclass
class Graph:
    """Vertices in the order of the forward pass, so inputs come before their users."""

    vertices: list[Vertex]
    results: list[Edge]  # what the graph was asked about
    # False once backward() has freed the activations: then only kept gradients are filled in.
    has_all_gradients: bool = True
    notes: list[str] = field(default_factory=list)  # what a reader should know of the figures
    models: dict[int, str] = field(
        default_factory=dict
    )  # the variable that holds each outermost `Layer.call`

    def value(self, edge: Edge) -> Value:
        return self.vertices[edge.vertex].outputs[edge.output]
