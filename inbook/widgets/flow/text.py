"""Gradient flow in words. Scripts and notebook tests read it, so it is the same on every machine."""

from collections.abc import Sequence
from itertools import islice

from inbook.graph.flow import Flow, Stage
from inbook.graph.spread import Spread
from inbook.widgets.formats import one_line

MOST_LINES, MOST_SOURCES = 200, 32


def _figure(spread: Spread) -> str:
    # What is noise on one CPU can be exactly zero on another.
    return "≈0" if spread.gradient.status == "zero" else str(spread.gradient)


def name_sources(flow: Flow, stage: Stage, most: int | None) -> str:
    """`left+right`."""
    names = list(islice(flow.sources(stage), most))
    left_out = stage.source_bits.bit_count() - len(names)
    return one_line("+".join(names)) + (f"+… {left_out:,} more" if left_out else "")


def _shortened(lines: list[str]) -> list[str]:
    left_out, half = len(lines) - MOST_LINES, MOST_LINES // 2
    return [*lines[:half], f"… {left_out:,} more lines", *lines[-half:]] if left_out > 1 else lines


def describe(flow: Flow, notes: Sequence[str], *, is_whole: bool) -> str:
    """A line for each edge that has a gradient, then one for each weight, both in backward's order."""
    backward, most_sources = flow.stages[::-1], None if is_whole else MOST_SOURCES
    edges = [
        f"{name_sources(flow, stage, most_sources)} → {one_line(stage.name)}  {_figure(stage.arriving)}"
        for stage in backward
        if stage.arriving.elements
    ]
    # By identity, since two models' weights may go by one name.
    distinct = {id(weight): weight for stage in backward for weight in stage.weights}.values()
    weights = [f"{one_line(x.name)}  {_figure(x.spread)}" for x in distinct if x.spread.elements]
    lines: list[str] = []
    for title, section in (("Gradient flow", edges), ("Weights", weights)):
        if section:
            lines += f"{title}, mean |gradient|", *(section if is_whole else _shortened(section))
    return "\n".join([*(lines or ["No gradients"]), *notes])
