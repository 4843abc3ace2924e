"""Reads one figure per vertex from a graph's gradients, and tells rounding noise from signal."""

import math
from dataclasses import dataclass
from typing import Literal

from inbook.graph.structure import Graph, Vertex

Status = Literal["finite", "zero", "broken", "absent"]

# Measured on convolutions, a cancelled bias gets about 1e-5 of its weight's gradient, and a real one about 1.
PEER_ALLOWANCE = 300


@dataclass(frozen=True)
class Gradient:
    """The mean |gradient| over a vertex's outputs."""

    mean: float | None
    is_noise: bool = False

    @property
    def status(self) -> Status:
        """Only a "finite" gradient has a place on a log scale."""
        if self.mean is None:
            return "absent"
        if not math.isfinite(self.mean):
            return "broken"
        return "zero" if self.is_noise or self.mean == 0 else "finite"

    def __str__(self) -> str:
        if self.mean is None:
            return ""
        if self.is_noise:
            return "≈0"
        if math.isnan(self.mean):
            return "NaN"
        # Rounding twice keeps ties such as 0.125 from falling either way with the last bit.
        return f"{float(f'{self.mean:.3e}'):.1e}" if self.mean else "0"


def read_gradients(graph: Graph) -> list[Gradient]:
    """The gradient of each vertex.

    Where backward adds up terms that cancel (a bias before batch norm), what is left differs from one CPU
    to the next. So a sum that is lost in the rounding of its terms is noise, as is all that flows from it.
    """
    users: list[set[int]] = [set() for _ in graph.vertices]
    for index, vertex in enumerate(graph.vertices):
        for edge in vertex.inputs:
            users[edge.vertex].add(index)

    sizes = [_count_elements(vertex) for vertex in graph.vertices]
    gradients = [Gradient(_mean_gradient(vertex)) for vertex in graph.vertices]
    for index in reversed(range(len(gradients))):
        mean = gradients[index].mean
        if not mean or gradients[index].status != "finite" or not users[index]:
            continue
        rounding = 1e-14 if graph.vertices[index].outputs[0].dtype.endswith("float64") else 1e-6
        live = [user for user in users[index] if gradients[user].status != "zero"]
        if any(gradients[user].status == "absent" for user in live):
            # backward() did not keep what flowed in, so judge a bias by the weight beside it.
            peers = [edge.vertex for user in live for edge in graph.vertices[user].inputs[:3]]
            yardsticks = [gradients[peer].mean or 0 for peer in peers if sizes[peer] > sizes[index]]
            floor = PEER_ALLOWANCE * rounding * max(yardsticks, default=0)
        elif len(live) > 1 or any(sizes[user] > sizes[index] for user in live):
            floor = rounding * sum((gradients[user].mean or 0) * sizes[user] for user in live) / sizes[index]
        else:
            floor = 0
        gradients[index] = Gradient(mean, is_noise=not live or mean < floor < math.inf)
    return gradients


def _count_elements(vertex: Vertex) -> int:
    return sum(math.prod(value.shape) for value in vertex.outputs if value.gradient is not None)


def _mean_gradient(vertex: Vertex) -> float | None:
    if len(vertex.outputs) == 1:
        return vertex.outputs[0].gradient
    count = _count_elements(vertex)
    if count == 0:
        return None
    return sum(
        value.gradient * (math.prod(value.shape) / count)
        for value in vertex.outputs
        if value.gradient is not None and 0 not in value.shape
    )
