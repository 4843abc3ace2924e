"""A learning rate that throws the weights about, or hardly moves them."""

import math
from collections.abc import Iterator

import numpy as np

from inbook.diagnose.detectors.common import (
    figure,
    has_learned,
    severity,
    start_and_end,
    updating_line,
    values_of,
)
from inbook.diagnose.evidence import Evidence, Study
from inbook.diagnose.record import Finding, LayerFigures

LARGE_UPDATE = 0.25  # of the weights' own size, in one step
NEGLIGIBLE_UPDATE = 6e-5
SMALLEST_WEIGHTS = 0.01  # of any that are drawn at random


def _updated(study: Study) -> list[LayerFigures]:
    return [
        layer
        for layer in study.layers
        if layer.update_ratio is not None and not math.isnan(layer.update_ratio)
    ]


def _movement(study: Study, layer: LayerFigures) -> float:
    """Its update ratio, but not inflated by weights that start at zero."""
    return (layer.update_ratio or 0) * min(1, study.weight_sizes.get(layer.name, 1) / SMALLEST_WEIGHTS)


def _largest_movement(study: Study) -> float:
    return max(_movement(study, layer) for layer in _updated(study))


def _rate(evidence: Evidence, layer: str) -> str:
    optimizers = [
        each for parameter in evidence.parameters if parameter.layer == layer for each in parameter.optimizers
    ]
    rates = optimizers[0].rate.values if optimizers else ()
    return f" The rate of {optimizers[0].kind} is {max(rates):.3g}." if rates else ""


def lr_too_high(evidence: Evidence) -> Iterator[Finding]:
    for name, curve in evidence.losses.items():
        values = values_of(curve)
        finite = values[: np.append(np.isfinite(values), False).argmin()]
        if len(finite) < 1 or finite[0] <= 0:
            continue
        peak, level = int(finite.argmax()), float(finite[0])
        is_ruined = len(finite) < len(values)
        large = [
            (study, layer)
            for study in evidence.studies_of(name)
            if study.step <= curve.steps[min(peak + 1, len(values) - 1)]
            for layer in _updated(study)
            if _movement(study, layer) > LARGE_UPDATE
        ]
        # The loss of one example, or of one player of a game, leaps about by nature.
        is_noisy = evidence.is_game or any(study.examples < 4 for study, _ in large)
        if not large or finite[peak] < (
            50 * max(level, min(1, float(np.median(finite)))) if is_noisy else 2.5 * level
        ):
            continue
        has_recovered = not is_ruined and start_and_end(curve)[1] < 0.6 * level
        if has_recovered and finite[peak] < 10 * level:
            continue
        study, layer = max(large, key=lambda pair: (-pair[0].step, pair[1].update_ratio))
        yield Finding(
            "lr-too-high",
            f"At step {study.step:,} one update changed {layer.name} by {figure(layer.update_ratio or 0)} "
            f"times the size of its weights, and the loss rose from {figure(level)} to "
            f"{figure(finite[peak])}.{_rate(evidence, layer.name)}",
            "Try a tenth of the rate, or less. Warm-up and gradient clipping also help.",
            severity(not has_recovered or finite[peak] > 100 * level),
            updating_line(evidence, layer.name),
            step=study.step,
            node=(study.number, layer.vertex),
        )
        return


def lr_too_low(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.is_over or evidence.steps < 10:
        return
    fresh = {each.layer for each in evidence.parameters if each.is_fresh}
    for name, curve in evidence.losses.items():
        studies = [study for study in evidence.studies_of(name) if _updated(study)]
        if len(studies) < 2 or has_learned(curve, 0.3):
            continue
        late = [study for study in studies if study.step >= studies[-1].step / 4]
        layers = [layer for study in late for layer in _updated(study) if layer.gradient]
        if not layers:
            continue
        busiest = max(layers, key=lambda layer: layer.update_ratio or 0)
        ratio = sorted(map(_largest_movement, late))[len(late) // 2]
        if ratio > 5 * NEGLIGIBLE_UPDATE or max(layer.gradient or 0 for layer in layers) < 1e-4:
            continue
        is_warming = any(
            len(each.values) > 2 and each.values[-1] > each.values[len(each.values) // 2]
            for each in evidence.rates.values()
        )
        was_moving = _largest_movement(studies[0]) > 5 * NEGLIGIBLE_UPDATE
        if (was_moving and has_learned(curve, 0.1)) or (busiest.name not in fresh and not 0 < ratio < 1e-6):
            continue
        yield Finding(
            "lr-too-low",
            f"The gradients are healthy, but no layer changes by more than {ratio:.1g} of its size in a "
            f"step, where about 0.001 is usual. The loss has hardly moved.{_rate(evidence, busiest.name)}"
            + " The rate is still warming up."
            * is_warming,
            "Step the scheduler less often, or let it fall more slowly."
            if was_moving
            else "Raise the rate, tenfold at a time.",
            severity(ratio < NEGLIGIBLE_UPDATE and not is_warming and busiest.name in fresh),
            updating_line(evidence, busiest.name),
            step=late[0].step if was_moving else 0,
        )
        return
