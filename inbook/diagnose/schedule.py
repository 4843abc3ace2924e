"""When samples are taken, and which graphs are kept. Steps count, never seconds, so any machine agrees."""

import math

from inbook.diagnose.evidence import Evidence

MOST_VERTICES = 100_000  # in all the graphs that are kept


def gap(count: int, work: int) -> int:
    """The passes until the next sample, given one's multiply-adds. A million passes get under 130 samples.

    A sample costs about two steps of a small model, and a third of a step of a large one.
    """
    late = count // 4 if count < 8192 else count // 16 + 1024
    if work < 4_000_000:  # in a run of some seconds there are so many steps that a dense start costs nothing
        return min(count // 3 + 1, max(128, late))
    return min(2 * count + 3, max(512 if work < 200_000_000 else 128, late))


def thin_graphs(evidence: Evidence) -> None:
    """Drop the graphs that lie closest together, but not the first of each form, nor that of a NaN."""
    kept = [study for study in evidence.studies if study.graph]
    while sum(len(study.vertices) for study in kept) > MOST_VERTICES:
        needed = {study.number for study in evidence.structures()}
        spare = [
            (later.step - earlier.step, study.number)
            for earlier, study, later in zip(kept, kept[1:], kept[2:], strict=False)
            if study.number not in needed and study.spoilers is None
            if math.isfinite(study.loss) or not math.isfinite(earlier.loss)
        ]
        if not spare:
            return
        evidence.samples[min(spare)[1]].graph = None
        kept = [study for study in kept if study.graph]
