"""A profile's tables for the view, with one row for each name, and its phases side by side."""

import math
from collections.abc import Sequence

from inbook.profiling import report as profiling
from inbook.profiling.report import GROUPINGS, Report
from inbook.profiling.tallies import PHASES, Event, Site
from inbook.widgets.formats import counted, format_bytes, format_number, format_seconds, one_line
from inbook.widgets.panel.parts import Row, Table

MOST_ROWS, LONGEST_NAME = 300, 200
HEADINGS = ("Share", "Time", "Forward", "Backward", "Calls", "GFLOP/s", "GB/s", "Allocated", "Peak")
SPARE = (2, 3, 4, 6, 8)


def _rate(rate: float) -> str:
    return format_number(rate, 3 if rate >= 10 else 2) if rate >= 0.01 else "<0.01"


def _figures(whole: profiling.Row, parts: dict[str, profiling.Row]) -> tuple[list[str], list[float]]:
    """The cells, and the numbers that they sort by."""
    forward, backward = (parts[phase].seconds if phase in parts else 0 for phase in PHASES[:2])
    numbers = [whole.share, whole.seconds, forward, backward, whole.calls, *whole[6:]]
    numbers = [0 if math.isnan(number) else number for number in numbers]
    forms = "{:.1%}".format, *[format_seconds] * 3, "{:,}".format, _rate, _rate, format_bytes, format_bytes
    return [form(number) if number else "" for form, number in zip(forms, numbers, strict=True)], numbers


def _fact(row: profiling.Row) -> str:
    mean = f", {format_seconds(row.mean_seconds)} each" * (row.calls > 1)
    rates = (row.gflops_per_second, "GFLOP/s"), (row.gigabytes_per_second, "GB/s")
    facts = [f"{format_seconds(row.seconds)} in {counted(row.calls, 'call')}{mean}"]
    facts += [f"{_rate(rate)} {unit}" for rate, unit in rates if not math.isnan(rate)]
    facts += [f"{format_bytes(row.allocated_bytes)} allocated"] * bool(row.allocated_bytes)
    return " · ".join([*facts, f"peak {format_bytes(row.peak_bytes)}"])


def table_by(report: Report, by: str, events: Sequence[Event]) -> Table:
    """`events` are those that the timeline shows."""
    groups: dict[tuple[str, ...], list[Site]] = {}
    for site in report.sites:
        groups.setdefault(report.names_of(site, by), []).append(site)
    lit: dict[tuple[str, ...], list[int]] = {}
    for place, event in enumerate(events):
        lit.setdefault(report.names_of(event.site, by), []).append(place)
    phases: dict[tuple[str, ...], dict[str, profiling.Row]] = {}
    for part in report.rows(by):
        phases.setdefault(part.names, {})[part.phase] = part
    wholes = [report.row_of(names, "", sites) for names, sites in groups.items()]
    wholes = sorted([*wholes, report.python_row(by)], key=lambda row: -row.seconds)

    rows = []
    for whole in wholes[:MOST_ROWS]:
        parts = {x: phases[whole.names][x] for x in (*PHASES, "other") if x in phases[whole.names]}
        name, detail = (one_line(text, LONGEST_NAME) for text in (*whole.names, "")[:2])
        cells, order = _figures(whole, parts)
        selection = dict(zip(GROUPINGS[by], whole.names, strict=True))
        figures = {"calls": whole.calls, "seconds": whole.seconds}
        facts = [(phase, _fact(part)) for phase, part in parts.items() if part.calls]
        facts = facts or [("", "All the time between kernels: your code, inbook's dispatch, and any waiting")]
        row = Row(name, detail, cells, selection | figures, facts, lit.get(whole.names, []), order=order)
        row.bar = [(phase, part.seconds / (wholes[0].seconds or 1)) for phase, part in parts.items()]
        rows.append(row)
    heading = "Op and shapes" if by == "shape" else by.title()
    return Table(by.title(), heading, HEADINGS, rows, 0, SPARE, len(wholes) - len(rows), by == "line")
