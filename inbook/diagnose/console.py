"""A run in a script: a progress line, and the findings as text, on stderr."""

import sys

from inbook.diagnose.record import Record

QUIET_SECONDS = 30  # between lines, where the output is a file and a line can't be rewritten


def progress(record: Record) -> str:
    parts = [f"step {record.steps:,}" + (f" of {record.planned_steps:,}" if record.planned_steps else "")]
    if record.epoch:
        epoch, batch, batches = record.epoch
        parts.append(f"epoch {epoch}, batch {batch}" + (f" of {batches}" if batches else ""))
    curves = [*record.losses.items(), *record.metrics.items()][:4]
    parts += [f"{name} {curve.values[-1]:.4g}" for name, curve in curves if curve.values]
    rate = record.steps / max(record.seconds, 1e-9)
    return " | ".join([*parts, f"{rate:,.{0 if rate >= 10 else 2}f} steps/s"])


class ConsoleDisplay:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._told: set[tuple[str, object]] = set()
        self._width = 0  # of the progress line that stands unfinished
        self._last_line = 0.0

    def _write(self, text: str, is_passing: bool = False) -> None:
        start = "\r" * bool(self._width)
        print(start + text.ljust(self._width), end="" if is_passing else "\n", file=sys.stderr, flush=True)
        self._width = len(text) if is_passing else 0

    def update(self) -> None:
        record = self.record
        for finding in record.findings:
            if finding.severity == "warning" and (finding.code, finding.place) not in self._told:
                self._told.add((finding.code, finding.place))
                self._write(
                    f"{finding.severity}: {finding.code}, at step {record.steps:,}: {finding.message}"
                )
        if sys.stderr.isatty():
            self._write(progress(record), is_passing=True)
        elif record.seconds - self._last_line >= QUIET_SECONDS:
            self._last_line = record.seconds
            self._write(progress(record))

    def finish(self) -> None:
        self._write(progress(self.record))
        for each in self.record.ranks:
            times = (
                f"{each.compute_seconds:.1f} s computing, {each.communication_seconds:.1f} s communicating"
            )
            self._write(f"rank {each.rank}: {times}, {each.bytes_sent:,} bytes sent")
        self._write(self.record.describe(with_evidence=True))
