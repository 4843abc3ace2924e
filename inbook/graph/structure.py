"""The recorded graph as plain data. It holds no tensors, so keeping one costs no memory to speak of."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layer:
    """A module that was running when an op was recorded."""

    path: str  # "encoder.2.norm"; empty for the outermost module
    kind: str  # "BatchNorm2d"


@dataclass(frozen=True)
class Line:
    """A line of the user's program."""

    filename: str
    number: int
    text: str


@dataclass(frozen=True)
class Value:
    """What is known of one tensor."""

    shape: tuple[int, ...]
    dtype: str
    gradient: float | None  # the mean of |gradient|; None where there is none, or it was not kept


@dataclass(frozen=True)
class Edge:
    """One input of an op: which vertex made it, and which of that vertex's outputs it is."""

    vertex: int
    output: int


@dataclass(frozen=True)
class Vertex:
    """An op, or a tensor that the graph starts from."""

    # A "parameter" is any leaf that requires a gradient, "data" is a tensor that requires none,
    # and a "constant" is a Python number.
    kind: Literal["op", "parameter", "data", "constant"]
    label: str  # "conv2d", "features.0.weight", "0.5"
    inputs: tuple[Edge, ...]  # in the op's own order
    outputs: tuple[Value, ...]
    layers: tuple[Layer, ...]  # outermost first
    line: Line | None


@dataclass(frozen=True)
class Graph:
    """Vertices in the order of the forward pass: inputs come before their users, and the root is last."""

    vertices: tuple[Vertex, ...]
    # False once backward() has freed the activations: then only kept gradients are filled in.
    has_all_gradients: bool
