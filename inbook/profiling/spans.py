"""Nests kernel calls in time: phases, over the calls of layers, over kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

from inbook.profiling.layers import Layer
from inbook.profiling.tallies import Event


@dataclass(slots=True)
class Span:
    """It runs from the start of its first kernel to the end of its last."""

    depth: int
    layer: Layer | None  # None for a phase
    phase: str
    first: int  # among the events
    last: int


def spans_over(events: Sequence[Event]) -> list[Span]:
    """In order of their starts, and the outer before the inner."""
    spans: list[Span] = []
    running: list[Span] = []
    for place, event in enumerate(events):
        site = event.site
        is_same_phase = running and running[0].phase == site.phase and not event.starts_step
        del running[1 + min(event.shared, len(site.layers)) if is_same_phase else 0 :]
        for layer in (None, *site.layers)[len(running) :]:
            running.append(Span(len(running), layer, site.phase, place, place))
            spans.append(running[-1])
        for span in running:
            span.last = place
    return spans
