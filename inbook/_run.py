"""A run as its user sees it: findings, tables, a view and a file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core.errors import type_name
from inbook.diagnose.record import Finding, RankFigures, Record
from inbook.diagnose.verdict import CODES

if TYPE_CHECKING:
    from inbook.widgets.run.view import RunView


class Run:
    """A watched run, or one that `load_run` opened. `print(run)` gives the same text on every machine."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def _up_to_date(self) -> Record:
        return self._record

    @property
    def findings(self) -> list[Finding]:
        """What is wrong: warnings before notes, and a cause before its consequences."""
        return list(self._up_to_date().findings)

    @property
    def steps(self) -> int:
        """The number of training steps so far."""
        return self._record.steps

    @property
    def history(self) -> dict[str, list[float]]:
        """Columns for `pandas.DataFrame`: the step, and each loss, rate and metric, with NaN for gaps."""
        record = self._record
        steps = np.unique(
            [step for curve in (*record.losses.values(), *record.metrics.values()) for step in curve.steps]
        ).astype(int)
        columns: dict[str, list[float]] = {"step": steps.tolist()}
        for curves, persists in ((record.losses, False), (record.rates, True), (record.metrics, False)):
            for name, curve in curves.items():
                latest = np.searchsorted(curve.steps, steps, "right") - 1
                values, known = np.append(curve.values, np.nan)[latest], np.append(curve.steps, -1)[latest]
                name = f"logged {name}" if name in columns else name
                columns[name] = np.where(persists | (known == steps), values, np.nan).tolist()
        return columns

    @property
    def layer_history(self) -> dict[str, list[Any]]:
        """Columns for `pandas.DataFrame`, with a row for each layer at each sampled step."""
        rows = [(sample, layer) for sample in self._record.samples for layer in sample.layers]
        columns: dict[str, list[Any]] = {
            "step": [sample.step for sample, _ in rows],
            "loss": [sample.curve for sample, _ in rows],
            "layer": [layer.name for _, layer in rows],
        }
        for name in ("gradient", "update_ratio", "dead", "saturated"):
            columns[name] = [math.nan if (x := getattr(layer, name)) is None else x for _, layer in rows]
        for name in ("mean", "deviation"):
            columns[f"activation_{name}"] = [getattr(layer.activation, name, math.nan) for _, layer in rows]
        return columns

    @property
    def ranks(self) -> dict[str, list[Any]]:
        """Columns for `pandas.DataFrame`, with each rank's time and bytes. It has no rows for one process."""
        rows = self._up_to_date().ranks
        return {name: [getattr(each, name) for each in rows] for name in RankFigures._fields}

    def assert_healthy(self, allow: str | Iterable[str] = ()) -> None:
        """Raise AssertionError, with the findings, if there is a warning whose code is not in `allow`."""
        allowed = set(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else {allow}
        findings = self.findings
        # Any other code may be that of a detector of the user's own.
        for code in allowed - {*CODES, *(each.code for each in findings)}:
            if not isinstance(code, str):
                raise TypeError(f"assert_healthy: allow takes findings' codes, got {type_name(code)}")
            import difflib  # slow to import, and only needed here

            if meant := difflib.get_close_matches(code.lower(), CODES, 1, cutoff=0.8):
                raise ValueError(f"assert_healthy: there is no code {code!r}; did you mean {meant[0]!r}?")
        if not self.steps and not findings:
            raise AssertionError("the run has no steps: backward() was never called inside watch()")
        if warnings := [each for each in findings if each.severity == "warning" and each.code not in allowed]:
            raise AssertionError("\n".join([self._record.headline(), *map(str, warnings)]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to a file that `load_run` opens. For a picture or a page, use `run.show().save()`."""
        from inbook.diagnose.saving import save_record

        save_record(self._up_to_date(), path)

    def show(self, *earlier: Run) -> RunView:
        """Return the run's view, with the curves of these other runs laid over it."""
        from inbook.widgets.run.view import RunView

        if strays := [each for each in earlier if not isinstance(each, Run)]:
            raise TypeError(f"show: expected runs, got {type_name(strays[0])}")
        return RunView(self._up_to_date(), [each._record for each in earlier])

    def __repr__(self) -> str:
        return self._up_to_date().describe(with_evidence=False)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open what `run.save` wrote: its findings, history and view. No code from the file is run."""
    from inbook.diagnose.saving import load_record

    return Run(load_record(path))
