"""A profile with its names looked up, and its sums by op, layer or line."""

from __future__ import annotations

import copy
import functools
import math
import os
from collections.abc import Sequence
from typing import NamedTuple

from inbook.core.source import place_and_text
from inbook.profiling.tallies import PHASES, TOOLS, Site, Tallies

PYTHON, NO_LAYER, UNKNOWN = "(Python, outside kernels)", "(no layer)", "(merged)"
# The columns that name a row.
GROUPINGS = {"op": ("op",), "shape": ("op", "shapes"), "layer": ("layer", "kind"), "line": ("line", "code")}


class Row(NamedTuple):
    names: tuple[str, ...]
    phase: str
    calls: int
    seconds: float
    mean_seconds: float
    share: float
    gflops_per_second: float
    gigabytes_per_second: float
    allocated_bytes: int
    peak_bytes: float


def _rate(amounts: Sequence[tuple[int, int]]) -> float:
    """Billions a second, over the kernels that have an amount."""
    time = sum(time for amount, time in amounts if amount)
    return sum(amount for amount, _ in amounts) / time if time else math.nan


def shapes_text(site: Site) -> str:
    return ", ".join("×".join(map(str, shape)) or "scalar" for shape in site.shapes)


class Report:
    """Later kernel calls don't change it. If any of them used the GPU, the memory in use is the GPU's."""

    def __init__(self, tallies: Tallies) -> None:
        copies = {site: copy.copy(site) for site in tallies.sites.values() if site.calls}
        self.sites = list(copies.values())
        self.events = [event._replace(site=copies[event.site]) for event in tallies.events]
        self.labels = tallies.layers.labels()
        self.time, self.steps = tallies.time, tallies.steps
        self.memory, self.live_at_start = "memory", tallies.live_at_start.on_host
        if tallies.uses_gpu:
            self.memory, self.live_at_start = "GPU memory", tallies.live_at_start.on_gpu
            self.events = [event._replace(live=event.gpu_live) for event in self.events]
            for site in self.sites:
                site.peak = site.gpu_peak
        self.calls = sum(site.calls for site in self.sites)
        self.python_time = self.time - sum(site.time for site in self.sites)
        self.peak = max([self.live_at_start, *(site.peak for site in self.sites)])
        self.flops = sum(site.flops for site in self.sites)
        self._locate = functools.cache(functools.partial(place_and_text, shorten=os.path.basename))
        self.notes = []
        if len(self.events) < self.calls:
            kept = f"the last {len(self.events):,} of {self.calls:,} kernel calls"
            self.notes.append(f"The trace has {kept}. The tables count them all.")
        if tallies.has_merged_sites:
            self.notes.append(
                "There were too many kinds of call to tell apart, so later ones were merged: "
                "first across shapes, and then across layers and lines."
            )

    def line_of(self, site: Site) -> tuple[str, str]:
        """Its place and its code."""
        return self._locate(site.source) if site.source else (TOOLS if site.op == TOOLS else UNKNOWN, "")

    def layer_of(self, site: Site) -> tuple[str, str]:
        """The innermost one's name and class."""
        if site.layers:
            return self.labels[site.layers[-1]], site.layers[-1].kind
        return (NO_LAYER, "") if site.source else self.line_of(site)

    def names_of(self, site: Site, by: str) -> tuple[str, ...]:
        if by in ("op", "shape"):
            return (site.op,) if by == "op" else (site.op, shapes_text(site))
        return self.layer_of(site) if by == "layer" else self.line_of(site)

    def row_of(self, names: tuple[str, ...], phase: str, sites: Sequence[Site]) -> Row:
        calls, time = sum(site.calls for site in sites), sum(site.time for site in sites)
        return Row(
            names,
            phase,
            calls,
            time / 1e9,
            time / calls / 1e9,
            time / (self.time or 1),
            _rate([(site.flops, site.time) for site in sites]),
            _rate([(site.moved, site.time) for site in sites if not site.flops]),
            sum(site.allocated for site in sites),
            max(site.peak for site in sites),
        )

    def rows(self, by: str) -> list[Row]:
        """One for each name and phase, and one for Python, the slowest first. Their shares add up to 1."""
        groups: dict[tuple[tuple[str, ...], str], list[Site]] = {}
        for site in self.sites:
            groups.setdefault((self.names_of(site, by), site.phase), []).append(site)
        rows = [self.row_of(*key, sites) for key, sites in groups.items()]
        return sorted([*rows, self.python_row(by)], key=lambda row: -row.seconds)

    def python_row(self, by: str) -> Row:
        names, nan = (PYTHON, "")[: len(GROUPINGS[by])], math.nan
        share = self.python_time / self.time if self.time else 1.0
        return Row(names, "other", 0, self.python_time / 1e9, nan, share, nan, nan, 0, nan)

    def time_by_phase(self) -> dict[str, int]:
        times = dict.fromkeys((*PHASES, "other"), 0)
        for site in self.sites:
            times[site.phase] += site.time
        return times
