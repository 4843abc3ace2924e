"""A profile in words: a table of times for people, and a list of calls for notebook tests."""

import math
from collections import Counter
from collections.abc import Sequence

from inbook.profiling.report import Report, Row
from inbook.profiling.tallies import PHASES

MOST_ROWS = {"op": 15, "layer": 10, "line": 8}
MOST_OPS, LONGEST_NAME = 60, 60
_HEADINGS = ("Phase", "Calls", "Total ms", "Mean µs", "Share", "GFLOP/s", "GB/s", "Alloc MB", "Peak MB")


def _aligned(rows: Sequence[Sequence[str]], words: int) -> list[str]:
    """The columns after the first `words` are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'<' if at < words else '>'}{width}" for at, width in enumerate(widths)]
    return ["  ".join(map(format, row, forms)).rstrip() for row in rows]


def _name(row: Row, by: str) -> str:
    name, detail = (*row.names, "")[:2]
    text = (f"{name} ({detail})" if by == "layer" else f"{name}: {detail}") if detail else name
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"


def _cells(row: Row, by: str) -> list[str]:
    figures = (
        (row.calls or math.nan, ","),
        (row.seconds * 1e3, ",.3f"),
        (row.mean_seconds * 1e6, ",.1f"),
        (row.share, ".1%"),
        (row.gflops_per_second, ".1f"),
        (row.gigabytes_per_second, ".1f"),
        (row.allocated_bytes / 1e6 or math.nan, ",.2f"),
        (row.peak_bytes / 1e6, ",.1f"),
    )
    phase = "" if row.phase == "other" else row.phase
    return [_name(row, by), phase, *("" if math.isnan(x) else format(x, form) for x, form in figures)]


def _table(report: Report, by: str) -> list[str]:
    rows = [row for row in report.rows(by) if row.calls or by == "op"]
    shown = [row for at, row in enumerate(rows) if at < MOST_ROWS[by] or not row.calls]
    cells = [_cells(row, by) for row in shown]
    if rest := [row for row in rows[MOST_ROWS[by] :] if row.calls]:
        calls, seconds = sum(row.calls for row in rest), sum(row.seconds for row in rest)
        share = f"{sum(row.share for row in rest):.1%}"
        cells.append(
            [f"… {len(rest):,} more", "", f"{calls:,}", f"{seconds * 1e3:,.3f}", "", share, *[""] * 4]
        )
    return ["", *_aligned([(by.title(), *_HEADINGS), *cells], 2)]


def _counted(report: Report, calls: int) -> str:
    steps = f" in {report.steps:,} step{'s' * (report.steps != 1)}" if report.steps else ""
    return f"Profile of {calls:,} kernel call{'s' * (calls != 1)}{steps}"


def shares_text(report: Report) -> str:
    times = report.time_by_phase()
    parts = {phase: times[phase] for phase in PHASES} | {"watch and views": times["other"]}
    shares = [f"{name} {time / report.time:.0%}" for name, time in parts.items() if time]
    return ", ".join([*shares, f"Python {report.python_time / (report.time or 1):.0%}"])


def timings(report: Report) -> str:
    lines = [
        f"{_counted(report, report.calls)}: {report.time / 1e6:,.3f} ms",
        shares_text(report),
        f"Peak {report.memory} {report.peak / 1e6:,.1f} MB, "
        f"from {report.live_at_start / 1e6:,.1f} MB at the start",
    ]
    for by in MOST_ROWS if report.calls else ():
        lines += _table(report, by)
    return "\n".join([*lines, *report.notes])


def calls_alone(report: Report) -> str:
    """The same on every machine and every run."""
    calls = Counter[tuple[str, str]]()
    for site in report.sites:
        if site.phase in PHASES:
            calls[site.op, site.phase] += site.calls
    ops = sorted({op for op, _ in calls})
    rows = [[op, *(f"{calls[op, x]:,}" if calls[op, x] else "" for x in PHASES)] for op in ops[:MOST_OPS]]
    table = _aligned([["op", *PHASES], *rows], 1) if rows else []
    rest = [f"… {len(ops) - MOST_OPS:,} more ops"] * (len(ops) > MOST_OPS)
    return "\n".join([f"{_counted(report, calls.total())}; print() gives the times", *table, *rest])
