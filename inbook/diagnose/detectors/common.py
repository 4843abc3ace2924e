"""Wording, and readings of graphs and curves, that several detectors share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Literal, TypeVar

import numpy as np

from inbook.core.op import Kind
from inbook.diagnose.evidence import Evidence, ParameterFacts, Traced
from inbook.diagnose.record import Curve, Place
from inbook.graph.statistics import Statistics

K = TypeVar("K", bound=Hashable)
MOST_LISTED = 3
VALIDATION = "(?i)val(?!ue)|test|dev(?!ia)|held|hold"  # in a metric's name


def severity(is_certain: object) -> Literal["warning", "note"]:
    return "warning" if is_certain else "note"


def figure(number: float) -> str:
    """Two digits, as in 0.031, 340 and 1.2e+09."""
    return f"{float(f'{number:.2g}'):,g}"


def listed(names: Iterable[str]) -> str:
    """Such as "a, b, c and 4 more"."""
    names = list(dict.fromkeys(names))
    if len(names) > MOST_LISTED + 1:
        names[MOST_LISTED:] = [f"{len(names) - MOST_LISTED} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def layers_of(parameters: Iterable[ParameterFacts]) -> str:
    return listed(each.layer for each in parameters)


def grouped(
    parameters: Iterable[ParameterFacts], key: Callable[[ParameterFacts], K]
) -> dict[K, list[ParameterFacts]]:
    groups = defaultdict(list)
    for each in parameters:
        groups[key(each)].append(each)
    return groups


def called(vertex: Traced) -> str:
    """Such as "softmax in head.2"."""
    return f"{vertex.label} in {vertex.site.layer}" if vertex.site.layer else vertex.label


def inputs_of(vertex: Traced, vertices: list[Traced]) -> list[Traced]:
    return [vertices[edge.vertex] for edge in vertex.inputs]


def users_of(vertices: list[Traced]) -> list[list[int]]:
    users: list[list[int]] = [[] for _ in vertices]
    for index, vertex in enumerate(vertices):
        for edge in vertex.inputs:
            users[edge.vertex].append(index)
    return users


def following(vertices: list[Traced], start: int) -> set[int]:
    """The vertices that depend on one."""
    found = {start}
    for index in range(start + 1, len(vertices)):
        if any(edge.vertex in found for edge in vertices[index].inputs):
            found.add(index)
    return found - {start}


def producer(vertices: list[Traced], index: int, also_through: Collection[str] = ()) -> int:
    """The vertex that computed these values, before they were reshaped, selected or converted."""
    while (vertex := vertices[index]).inputs and (
        vertex.family is Kind.VIEW or vertex.name in ("copy", "index", "cat", "detach", "data", *also_through)
    ):
        index = vertex.inputs[0].vertex
    return index


def root_mean_square(figures: Statistics) -> float:
    return math.hypot(figures.mean, figures.deviation)


def values_of(curve: Curve) -> np.ndarray:
    return np.array(curve.values)


def start_and_end(curve: Curve) -> tuple[float, float]:
    """The level of a loss in its first steps, and in its last fifth."""
    values = values_of(curve)
    return float(values[: max(1, min(len(values) // 6, 10))].mean()), float(
        values[-max(1, len(values) // 5) :].mean()
    )


def has_learned(curve: Curve, share: float = 0.2) -> bool:
    """Whether a loss has fallen by this share of its size, leaving out a spike at the start."""
    with np.errstate(all="ignore"):
        start, end = start_and_end(curve)
        start = min(start, 1.25 * curve.values[0]) if curve.values[0] > 0 else start
        return bool(start - end > share * abs(start))


def updating_line(evidence: Evidence, layer: str) -> Place | None:
    """Where the optimiser of a layer was made, or else the line that updates it by hand."""
    for parameter in evidence.parameters:
        if parameter.layer == layer and (parameter.optimizers or parameter.updated_at):
            return parameter.optimizers[0].built if parameter.optimizers else parameter.updated_at
    return None
