"""A loss that doesn't suit what it is given, or that falls only on the training data."""

import math
import re
from collections.abc import Iterator

import numpy as np

from inbook.core.op import Kind
from inbook.diagnose.detectors.common import called, producer, severity, users_of, values_of
from inbook.diagnose.evidence import Evidence, LossUse, Study, Traced
from inbook.diagnose.record import Finding
from inbook.graph.statistics import BINS, Statistics

_OF_LOGITS = ("cross_entropy", "binary_cross_entropy_with_logits", "multilabel_soft_margin_loss")
_OF_DIFFERENCES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "a difference")
_SQUASHES = ("softmax", "sigmoid")
_RANGES = {
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, math.inf),
    "softplus": (0, math.inf),
    "exp": (0, math.inf),
    "log_softmax": (-math.inf, 0),
}


def _behind(vertices: list[Traced], index: int) -> int:
    return producer(vertices, index, also_through=["dropout"])


def _softmax_fault(study: Study, loss: LossUse) -> Finding | None:
    vertices = study.vertices
    index = _behind(vertices, loss.input)
    last, consumer = vertices[index], loss.function
    if (
        last.name in (*_SQUASHES, "log_softmax")
        and vertices[before := _behind(vertices, last.inputs[0].vertex)].name in _SQUASHES
    ):
        index, last, consumer = before, vertices[before], last.label
    elif loss.function in ("nll_loss", "kl_div"):
        is_raw = last.family is Kind.PRODUCT or last.name in (*_SQUASHES, "relu", "tanh", "add", "batch_norm")
        if not (is_raw and loss.input_figures.maximum > 1e-3):
            return None
        given = "probabilities" if last.name in _SQUASHES else "raw scores"
        return Finding(
            "double-softmax",
            f"{loss.function} takes log-probabilities, but {called(last)} gives it {given}, up to "
            f"{loss.input_figures.maximum:.2g}.",
            "End the model with log_softmax, or give the raw scores to cross_entropy.",
            place=last.site.place if last.name in _SQUASHES else loss.place,
            node=(study.number, index),
        )
    elif not (loss.function in _OF_LOGITS and last.name in _SQUASHES):
        return None
    return Finding(
        "double-softmax",
        f"{called(last)} squeezes the scores into 0 to 1, and {consumer} then takes those for logits. "
        "The model can never be confident, and learns slowly.",
        f"Remove this {last.name}, and give the loss the raw scores.",
        place=last.site.place,
        layer=last.site.layer,
        node=(study.number, index),
    )


def _uses(evidence: Evidence) -> Iterator[tuple[Study, LossUse]]:
    """Each call of a loss function, and each difference from data that is squared by hand."""
    for study in evidence.structures():
        yield from ((study, loss) for loss in study.losses)
        vertices, users = study.vertices, users_of(study.vertices)
        for index, vertex in enumerate(vertices):
            if vertex.name == "sub" and any(
                vertices[user].name in ("pow", "square", "abs") for user in users[index]
            ):
                ours, theirs = sorted(
                    (edge.vertex for edge in vertex.inputs[:2]),
                    key=lambda each: not vertices[each].is_tracked,
                )
                output, target = vertices[ours], vertices[theirs]
                if output.data and target.data and target.has_data and not target.is_learned:
                    yield (
                        study,
                        LossUse(
                            "a difference",
                            vertex.site.called,
                            ours,
                            theirs,
                            output.data,
                            target.data,
                            output.shape,
                            target.shape,
                            None,
                        ),
                    )


def double_softmax(evidence: Evidence) -> Iterator[Finding]:
    faults = (_softmax_fault(study, loss) for study in evidence.structures() for loss in study.losses)
    yield from [fault for fault in faults if fault][:1]


def _share_outside(figures: Statistics, low: float, high: float) -> float:
    margin = 0.05 * min(high - low, figures.maximum - figures.minimum)
    centres = np.linspace(figures.minimum, figures.maximum, 2 * BINS + 1)[1::2]
    centres[0], centres[-1] = figures.minimum, figures.maximum
    counts = np.frombuffer(figures.by_value, np.uint16)
    return float(counts[(centres < low - margin) | (centres > high + margin)].sum() / max(counts.sum(), 1))


def _mismatch(study: Study, loss: LossUse) -> Finding | None:
    index = _behind(study.vertices, loss.input)
    last, targets, node = study.vertices[index], loss.target_figures, (study.number, index)
    span = f"from {targets.minimum:.2g} to {targets.maximum:.2g}"
    one_class = len(loss.input_shape) > 1 and loss.input_shape[1] == 1
    one_column = (
        len(loss.input_shape) == 1
        and loss.target_shape == loss.input_shape
        and targets.mean * targets.elements > 1.5
    )
    if loss.function in ("cross_entropy", "nll_loss") and (one_class or one_column):
        message = (
            f"{loss.function} gets one score for each example, in shape {loss.input_shape}, so it has no "
            "classes to choose among."
        )
        fix = "Give the model one output for each class, or use binary_cross_entropy_with_logits."
        return Finding("loss-target-mismatch", message, fix, place=loss.place, node=node)
    if last.name in ("softmax", "log_softmax") and last.shape[last.settings["dim"]] == 1:
        message = f"{called(last)} is over a single score, so its result is always the same."
        return Finding(
            "loss-target-mismatch", message, "For one output use a sigmoid.", place=last.site.place, node=node
        )
    if loss.function in _OF_LOGITS[1:] and _share_outside(targets, 0, 1) > 0.02:
        message = f"{loss.function} takes targets from 0 to 1, but these run {span}."
        return Finding(
            "loss-target-mismatch", message, "Map the targets to 0 and 1.", place=loss.place, node=node
        )
    if loss.function in _OF_LOGITS[1:] and last.name == "relu":
        message = f"{called(last)} gives no negative logit, so no prediction can be under one half."
        return Finding(
            "loss-target-mismatch", message, "Remove the last activation.", place=last.site.place, node=node
        )
    if loss.function in _OF_DIFFERENCES and last.name in _RANGES and last.is_tracked:
        low, high = _RANGES[last.name]
        if (share := _share_outside(targets, low, high)) > 0.03:
            return Finding(
                "loss-target-mismatch",
                f"{called(last)} gives values from {low} to {high}, but the targets run {span}, and "
                f"{share:.0%} of them are out of its reach.",
                "Remove the last activation, or scale the targets into its range.",
                severity(share > 0.12),
                last.site.place,
                last.site.layer,
                node=node,
            )
    return None


def loss_target_mismatch(evidence: Evidence) -> Iterator[Finding]:
    yield from [fault for use in _uses(evidence) if (fault := _mismatch(*use))][:1]


_VALIDATION = re.compile(r"(val|test|dev|held|hold).*loss|loss.*(val|test|dev)", re.IGNORECASE)


def overfitting(evidence: Evidence) -> Iterator[Finding]:
    for name, curve in evidence.metrics.items():
        values = values_of(curve)
        if not (
            _VALIDATION.search(name) and len(values) >= 5 and evidence.losses and np.isfinite(values).all()
        ):
            continue
        window = max(2, len(values) // 10)
        smooth = np.convolve(values, np.ones(window) / window, "valid")
        best = int(smooth.argmin())
        rise, step = smooth[-1] - smooth[best], curve.steps[best + window // 2]
        noise = np.median(np.abs(np.diff(values[best:], 2))) / 1.65 if len(values) - best > 3 else math.inf
        training = next(iter(evidence.losses.values()))
        since = values_of(training)[np.searchsorted(training.steps, step, "right") - 1 :]
        part = max(1, len(since) // 5)
        has_fallen = since[-part:].mean() < 0.9 * since[:part].mean()
        if (
            has_fallen
            and rise > max(0.1 * abs(smooth[best]), 4 * noise, 0.03 * abs(values[0]))
            and (values[-3:] > smooth[best]).all()
        ):
            yield Finding(
                "overfitting",
                f"{name} was lowest near step {step:,}, at {smooth[best]:.2g}, and has risen to "
                f"{smooth[-1]:.2g} while the "
                f"training loss fell to {since[-part:].mean():.2g}.",
                "Stop earlier, or use more data, a smaller model, dropout or weight decay.",
                severity(rise > max(0.2 * abs(smooth[best]), 0.1 * abs(values[0]))),
                curve.place,
                step=step,
            )
            return
