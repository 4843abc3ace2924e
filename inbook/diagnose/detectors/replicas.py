"""Faults between the ranks of a run on several processes."""

from collections.abc import Iterator

from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import Finding
from inbook.distributed.world import DRIFT_FIX


def replica_drift(evidence: Evidence) -> Iterator[Finding]:
    for drift in evidence.drift:
        place = evidence.steppers[0].stepped if evidence.steppers else None
        step = min(drift.step, evidence.steps)
        yield Finding("replica-drift", str(drift), DRIFT_FIX, place=place, step=step)
