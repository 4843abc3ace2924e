"""One step's kernels in time, under their layers and phases, and over the memory in use."""

import itertools
from collections.abc import Sequence

from inbook.profiling.report import Report, shapes_text
from inbook.profiling.spans import Span, spans_over
from inbook.profiling.tallies import PHASES, TOOLS, Event
from inbook.widgets.formats import counted, format_bytes, format_seconds, one_line
from inbook.widgets.panel.parts import Block, Chart

MOST_KERNELS, MOST_DEPTH = 2000, 6
LANE, MEMORY = 19, 36


def last_step(report: Report) -> tuple[str, Sequence[Event]]:
    """A title, and the kernels of the last step that ran backward, or else the last of all."""
    events = report.events
    starts = [0, *(place for place, event in enumerate(events) if place and event.starts_step), len(events)]
    steps = (events[start:end] for start, end in reversed([*itertools.pairwise(starts)]))
    step = next((each for each in steps if any(event.site.phase == "backward" for event in each)), None)
    shown = step or events
    if len(shown) > MOST_KERNELS:
        return f"The last {MOST_KERNELS:,} kernels{' of a step' * bool(step)}", shown[-MOST_KERNELS:]
    return "The last step" if step else "Timeline", shown


def _time(start: int, end: int) -> str:
    return format_seconds((end - start) / 1e9)


def _words(report: Report, span: Span) -> tuple[str, str]:
    """Its label, and its name in full."""
    if span.layer is None:
        name = TOOLS if span.phase == "other" else span.phase
        return name, name
    path, kind = one_line(report.labels[span.layer]), span.layer.kind
    last = path.rpartition(".")[2]
    return f"{last} {kind}" if last.isdigit() else last, f"{path} ({kind}), {span.phase}"


def timeline(report: Report, title: str, events: Sequence[Event]) -> Chart:
    """The first blocks are those of the events, in order."""
    zero, length = events[0].start, max(events[-1].end - events[0].start, 1)
    unit, size = ("s", 1e9) if length > 5e9 else ("ms", 1e6) if length > 2e6 else ("µs", 1e3)
    spans = [span for span in spans_over(events) if span.depth <= MOST_DEPTH]
    lanes = max(span.depth for span in spans) + 1
    height, peak = (lanes + 1) * LANE + 6 + MEMORY, max(event.live for event in events)
    blocks: list[Block] = []

    def add(start: int, end: int, top: float, tall: float, tone: str, is_strong: bool, *words: str) -> None:
        blocks.append(Block((start - zero) / size, (end - zero) / size, top, tall, tone, is_strong, *words))

    for site, start, end, *_ in events:
        facts = f"{site.op}: {_time(start, end)}", shapes_text(site), one_line(report.layer_of(site)[0])
        add(start, end, lanes * LANE, LANE, site.phase, True, site.op, "\n".join(filter(None, facts)))
    for span in spans:
        (label, name), start, end = _words(report, span), events[span.first].start, events[span.last].end
        tip = f"{name}: {_time(start, end)} in {counted(span.last - span.first + 1, 'kernel')}"
        add(start, end, span.depth * LANE, LANE, span.phase, False, label, tip)
    changes = [next(run) for _, run in itertools.groupby(events, lambda event: event.live)]
    for event, end in zip(changes, [*(each.start for each in changes[1:]), events[-1].end], strict=True):
        tall, tip = MEMORY * event.live / (peak or 1), f"{format_bytes(event.live)} in use"
        add(event.start, end, height - tall, tall, "memory", False, "", tip)

    levels = [(LANE / 2, "phase"), *[(1.5 * LANE, "layers")] * (lanes > 1), ((lanes + 0.5) * LANE, "kernels")]
    levels += (height - MEMORY + 6, format_bytes(peak)), (height - MEMORY + 20, "memory")
    tones = {event.site.phase for event in events}
    legend = [(phase, phase) for phase in PHASES if phase in tones]
    return Chart(title, length / size, unit, height, blocks, levels, legend)
