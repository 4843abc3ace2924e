"""A logged validation loss that rises while the training loss falls."""

import re
from collections.abc import Iterator

import numpy as np

from inbook.diagnose.detectors.common import VALIDATION, figure, severity, values_of
from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import Curve, Finding


def _falls_steadily(training: Curve, step: int) -> float | None:
    """The level that a loss has fallen to since a step. One that leapt up on the way began a new fold."""
    values, start = values_of(training), int(np.searchsorted(training.steps, step, "right")) - 1
    since = values[max(0, start - (len(values) - start) // 5) :]
    levels = [float(part.mean()) for part in np.array_split(since, min(5, len(since)))]
    return levels[-1] if levels[-1] < 0.9 * levels[0] and max(levels) < 1.3 * levels[0] else None


def overfitting(evidence: Evidence) -> Iterator[Finding]:
    for name, curve in evidence.metrics.items():
        values = values_of(curve)
        is_validation_loss = re.search(VALIDATION, name) and "loss" in name.lower()
        if not (is_validation_loss and len(values) > 3 and evidence.losses and np.isfinite(values).all()):
            continue
        window = max(1 + (len(values) > 5), len(values) // 10)
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        best = int(smooth.argmin())
        lowest, rise, step = smooth[best], smooth[-1] - smooth[best], curve.steps[best + window // 2]
        if len(values) - best < 4 or (values[-3:] <= lowest).any():
            continue
        noise = np.median(np.abs(np.diff(values[best:], 2))) / 1.65  # a trend has no second difference
        level = _falls_steadily(next(iter(evidence.losses.values())), step)
        if level is not None and rise > max(0.1 * abs(lowest), 4 * noise, 0.03 * abs(values[0])):
            yield Finding(
                "overfitting",
                f"{name} was lowest near step {step:,}, at {figure(lowest)}, and has risen to "
                f"{figure(smooth[-1])} while the training loss fell to {figure(level)}.",
                "Stop earlier, or use more data, a smaller model, dropout or weight decay.",
                severity(rise > max(0.2 * abs(lowest), 0.1 * abs(values[0])) and smooth[-1] > 1.7 * level),
                curve.place,
                step=step,
            )
            return
