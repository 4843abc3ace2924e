"""A profile in Chrome's trace event format, which Perfetto and chrome://tracing open."""

from typing import Any

from inbook.profiling.report import Report, shapes_text
from inbook.profiling.spans import spans_over
from inbook.profiling.tallies import TOOLS, Event

_THREAD = {"pid": 1, "tid": 1}


def _slice(name: str, category: str, start: int, end: int, facts: dict[str, Any]) -> dict[str, Any]:
    times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
    return {"ph": "X", "name": name, "cat": category, **times, **_THREAD, "args": facts}


def _kernel(report: Report, event: Event) -> dict[str, Any]:
    site, time = event.site, event.end - event.start
    place, code = report.line_of(site)
    facts: dict[str, Any] = {
        "phase": site.phase,
        "layer": report.layer_of(site)[0],
        "line": place,
        "code": code,
    }
    facts |= {"shapes": shapes_text(site), "compiled": site.is_compiled}
    if site.shapes and time and (amount := site.flops or site.moved):
        facts["GFLOP/s" if site.flops else "GB/s"] = round(amount / site.calls / time, 2)
    return _slice(site.op, "kernel", event.start, event.end, facts)


def chrome_trace(report: Report) -> dict[str, Any]:
    events = report.events
    entries: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", **_THREAD, "args": {"name": "inbook"}},
        {"ph": "M", "name": "thread_name", **_THREAD, "args": {"name": "layers and kernels"}},
    ]
    starting: dict[int, list[dict[str, Any]]] = {}
    for span in spans_over(events):
        times = events[span.first].start, events[span.last].end
        if span.layer:
            facts = {"class": span.layer.kind, "phase": span.phase}
            entry = _slice(f"{report.labels[span.layer]} ({span.layer.kind})", "layer", *times, facts)
        else:
            entry = _slice(TOOLS if span.phase == "other" else span.phase, "phase", *times, {})
        starting.setdefault(span.first, []).append(entry)
    live = None
    for place, event in enumerate(events):
        entries += *starting.get(place, ()), _kernel(report, event)
        if event.live != live:
            live = event.live
            entries.append(
                {
                    "ph": "C",
                    "name": report.memory,
                    "ts": event.start / 1e3,
                    **_THREAD,
                    "args": {"bytes": live},
                }
            )
    return {"traceEvents": entries, "displayTimeUnit": "ms", "otherData": {"notes": " ".join(report.notes)}}
