"""Runs the detectors, and puts their findings in order: warnings before notes, a cause before its effects."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from inbook.diagnose.detectors import BUILT_IN
from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import Finding, Record

Detector: TypeAlias = Callable[[Record], Iterable[Finding] | None]

# Faults that are written into the program. Any of them can set off those of the numbers.
_WRITTEN = (
    *(
        "replica-drift",
        "stale-optimizer",
        "missing-step",
        "graph-cut",
        "input-ignored",
        "untrained-parameter",
    ),
    *(
        "unused-parameter",
        "missing-zero-grad",
        "accidental-broadcast",
        "loss-target-mismatch",
        "double-softmax",
    ),
    *("batch-mixing", "future-leak", "wrong-mode", "no-nonlinearity", "unscaled-input", "bad-init"),
)
# These set each other off, so the earliest comes first, and this order breaks ties.
_NUMERIC = ("lr-too-high", "nan-forward", "nan-backward", "dead-units", "vanishing-gradient")
_LAST = ("lr-too-low", "retained-graph", "overfitting")
CODES = (*_WRITTEN, *_NUMERIC, *_LAST)
_CAN_FOLLOW = {*_NUMERIC, "lr-too-low", "bad-init", "overfitting"}


def _rank(finding: Finding) -> tuple[bool, int, int, int]:
    code, is_note = finding.code, finding.severity == "note"
    order = CODES.index(code) if code in CODES else len(CODES)
    if (
        code.startswith("nan-") and finding.step <= 1
    ):  # it came before any update, and spoils all other figures
        return is_note, 0, 0, order
    if code in _WRITTEN:
        return is_note, 1, 0, order
    return (is_note, 2, finding.step, order) if code in _NUMERIC else (is_note, 3, 0, order)


def _findings_of(detector: Callable[[Any], Iterable[Finding] | None], evidence: Evidence) -> list[Finding]:
    """A detector that fails must neither stop the training, nor pass for a clean bill of health."""
    try:
        with np.errstate(all="ignore"):
            found = detector(evidence)
            findings = [found] if isinstance(found, Finding) else list(found or ())
        if strays := [each for each in findings if not isinstance(each, Finding)]:
            raise TypeError(f"expected findings, got a {type(strays[0]).__name__}")
        return findings
    except Exception as error:
        name = getattr(detector, "__name__", type(detector).__name__)
        return [Finding("detector-failed", f"{name} raised {error!r}.", f"Mend the detector {name}.")]


def judge(evidence: Evidence, own: Sequence[Detector]) -> list[Finding]:
    findings = sorted(
        (each for detector in (*BUILT_IN, *own) for each in _findings_of(detector, evidence)), key=_rank
    )
    first = findings[0] if findings else None
    if first is None or first.severity == "note" or first.code in _LAST or first.code not in CODES:
        return findings
    return [
        dataclasses.replace(each, message=f"{each.message} This may follow from the {first.code} above.")
        if each.code in _CAN_FOLLOW and each.code != first.code
        else each
        for each in findings
    ]
