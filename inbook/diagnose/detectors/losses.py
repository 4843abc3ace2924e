"""A loss that doesn't suit what it is given."""

import math
from collections.abc import Iterator

import numpy as np

from inbook.core.op import Kind
from inbook.diagnose.detectors.common import (
    called,
    figure,
    following,
    inputs_of,
    producer,
    severity,
    users_of,
)
from inbook.diagnose.evidence import Evidence, LossUse, Study, Traced
from inbook.diagnose.record import Finding, Place
from inbook.graph.statistics import BINS, Statistics

_BINARY = ("binary_cross_entropy_with_logits", "multilabel_soft_margin_loss")
_OF_LOGITS = ("cross_entropy", "log_softmax", "softmax", *_BINARY)
_OF_DIFFERENCES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "a difference")
_RANGES = {
    "sigmoid": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, math.inf),
    "softplus": (0, math.inf),
    "exp": (0, math.inf),
    "log_softmax": (-math.inf, 0),
}


def _constants(vertex: Traced, vertices: list[Traced]) -> list[float]:
    return [float(each.label) for each in inputs_of(vertex, vertices) if each.kind == "constant"]


def _squash_behind(vertices: list[Traced], index: int) -> int | None:
    """The softmax or sigmoid that made these values, if they were only averaged or nudged since."""
    vertex = vertices[index := producer(vertices, index, also_through=["dropout", "mean", "avg_pool2d"])]
    if vertex.name in ("add", "clamp") and _constants(vertex, vertices):
        return _squash_behind(vertices, vertex.inputs[0].vertex)
    parts = [each.name for each in inputs_of(vertex, vertices)]
    return (
        index
        if vertex.name in ("softmax", "sigmoid") or (vertex.name, parts) == ("div", ["exp", "sum"])
        else None
    )


def _squashed_twice(study: Study, index: int, consumer: str) -> Finding:
    squash = study.vertices[index]
    return Finding(
        "double-softmax",
        f"{called(squash)} squeezes the scores into 0 to 1, and {consumer} then takes those for logits. The "
        "model can never be confident, and learns slowly.",
        "Remove it, and give the loss the raw scores.",
        place=squash.site.place,
        layer=squash.site.layer,
        node=(study.number, index),
    )


def _softmax_fault(study: Study, loss: LossUse) -> Finding | None:
    vertices = study.vertices
    last = vertices[index := producer(vertices, loss.input, also_through=["dropout"])]
    squash = _squash_behind(vertices, loss.input)
    is_normaliser = last.name in ("softmax", "log_softmax", "sigmoid")
    if is_normaliser and (earlier := _squash_behind(vertices, last.inputs[0].vertex)) is not None:
        return _squashed_twice(study, earlier, last.label)
    if loss.function in _OF_LOGITS and squash is not None:
        return _squashed_twice(study, squash, loss.function)
    if loss.function not in ("nll_loss", "kl_div") or not loss.input_figures.maximum > 1e-3:
        return None
    # nll_loss also serves to pick out each example's own score, which is then worked on further.
    if (
        any(vertices[each].name in ("pow", "log", "exp") for each in following(vertices, index))
        or last.name == "log"
    ):
        return None
    given = "raw scores" if squash is None else "probabilities"
    return Finding(
        "double-softmax",
        f"{loss.function} takes log-probabilities, but {called(last)} gives it {given}, up to "
        f"{figure(loss.input_figures.maximum)}.",
        "End the model with log_softmax, or give the raw scores to cross_entropy.",
        place=loss.place if squash is None else vertices[squash].site.place,
        node=(study.number, index),
    )


def _softmax_faults(study: Study) -> Iterator[Finding | None]:
    yield from (_softmax_fault(study, loss) for loss in study.losses)
    # Categorical(logits=...) normalises by a logsumexp, which starts by taking off the largest.
    vertices = study.vertices
    for index, vertex in enumerate(vertices):
        if vertex.name == "sub" and vertices[vertex.inputs[0].vertex].is_tracked:
            squash = _squash_behind(vertices, vertex.inputs[0].vertex)
            if squash is not None and any(vertices[user].name == "exp" for user in users_of(vertices)[index]):
                later = {
                    vertices[each].family if vertices[each].name != "log" else "log"
                    for each in following(vertices, index)
                }
                if "log" in later and Kind.PRODUCT not in later:
                    yield _squashed_twice(study, squash, "a logsumexp")


def double_softmax(evidence: Evidence) -> Iterator[Finding]:
    yield from [fault for study in evidence.structures() for fault in _softmax_faults(study) if fault][:1]


def _differences(study: Study) -> Iterator[LossUse]:
    """Each difference from data that is squared by hand."""
    vertices, users = study.vertices, users_of(study.vertices)
    for index, vertex in enumerate(vertices):
        is_doubled = len(set(users[index])) < len(users[index])
        is_squared = is_doubled or any(
            vertices[user].name in ("pow", "square", "abs") for user in users[index]
        )
        if vertex.name == "sub" and is_squared:
            ours, theirs = (edge.vertex for edge in vertex.inputs[:2])
            ours, theirs = (ours, theirs) if vertices[ours].is_tracked else (theirs, ours)
            output, target = vertices[ours], vertices[theirs]
            if output.data and target.data and target.has_data and not target.is_learned:
                figures = output.data, target.data, output.shape, target.shape
                yield LossUse("a difference", vertex.site.called, ours, theirs, *figures)


def _reach(vertices: list[Traced], index: int) -> tuple[int, float, float] | None:
    """The op that bounds these values, and their bounds."""
    vertex = vertices[index := producer(vertices, index, also_through=["dropout"])]
    numbers = _constants(vertex, vertices)
    if vertex.name in _RANGES:
        return index, *_RANGES[vertex.name]
    if vertex.name in ("clamp", "hardtanh") and len(numbers) == 2:
        return index, numbers[0], numbers[1]
    if vertex.name not in ("mul", "add") or len(numbers) != 1 or not numbers[0]:
        return None
    inner = _reach(
        vertices, next(edge.vertex for edge in vertex.inputs if vertices[edge.vertex].kind != "constant")
    )
    if inner is None:
        return None
    ends = [end * numbers[0] if vertex.name == "mul" else end + numbers[0] for end in inner[1:]]
    return inner[0], min(ends), max(ends)


def _share_outside(figures: Statistics, low: float, high: float) -> float:
    margin = 0.05 * min(high - low, figures.maximum - figures.minimum)
    centres = np.linspace(figures.minimum, figures.maximum, 2 * BINS + 1)[1::2]
    centres[0], centres[-1] = figures.minimum, figures.maximum
    counts = np.frombuffer(figures.by_value, np.uint16)
    return float(counts[(centres < low - margin) | (centres > high + margin)].sum() / max(counts.sum(), 1))


def _share_unreached(study: Study, loss: LossUse, low: float, high: float) -> float:
    """Targets that stand for "unknown" are masked, and so send no gradient back."""
    gradient, share = (
        study.vertices[loss.input].outputs[0].grad,
        _share_outside(loss.target_figures, low, high),
    )
    return 0 if gradient and gradient.zeros > 0.6 * share * gradient.elements else share


def _mismatch(study: Study, loss: LossUse) -> Finding | None:
    index = producer(study.vertices, loss.input, also_through=["dropout"])
    last, targets, function = study.vertices[index], loss.target_figures, loss.function
    span, total = (
        f"from {figure(targets.minimum)} to {figure(targets.maximum)}",
        targets.mean * targets.elements,
    )

    def found(message: str, fix: str, place: Place, is_certain: bool = True) -> Finding:
        return Finding(
            "loss-target-mismatch", message, fix, severity(is_certain), place, node=(study.number, index)
        )

    one_column = len(loss.input_shape) == 1 and loss.target_shape == loss.input_shape and total > 1.5
    if function in ("cross_entropy", "nll_loss") and (loss.input_shape[1:2] == (1,) or one_column):
        message = (
            f"{function} gets one score for each example, in shape {loss.input_shape}, so it has no classes "
            "to choose among."
        )
        return found(
            message,
            "Give the model an output for each class, or use binary_cross_entropy_with_logits.",
            loss.place,
        )
    if last.name in ("softmax", "log_softmax") and last.shape:
        classes = last.shape[last.settings["dim"]]
        if classes == 1:
            message = f"{called(last)} is over a single score, so its result is always the same."
            return found(message, "For one output use a sigmoid.", last.site.place)
        if function == "binary_cross_entropy" and targets.mean * classes > 1.2:
            message = (
                f"{called(last)} adds up to 1, but an example has {figure(targets.mean * classes)} labels "
                "on average."
            )
            return found(message, "For several labels at once use a sigmoid.", last.site.place)
    if function in _BINARY and _share_unreached(study, loss, 0, 1) > 0.02:
        return found(
            f"{function} takes targets from 0 to 1, but these run {span}.",
            "Map the targets to 0 and 1.",
            loss.place,
        )
    if function in _BINARY and last.name == "relu":
        message = f"{called(last)} gives no negative logit, so no prediction can be under one half."
        return found(message, "Remove the last activation.", last.site.place)
    if function in _OF_DIFFERENCES and last.is_tracked and (reach := _reach(study.vertices, index)):
        index, low, high = reach
        last = study.vertices[index]
        if (share := _share_unreached(study, loss, low, high)) > 0.03:
            message = (
                f"{called(last)} keeps the output from {low:g} to {high:g}, but the targets run {span}, and "
                f"{share:.0%} of them are out of its reach."
            )
            fix = "Remove the last activation, or scale the targets into its range."
            return found(message, fix, last.site.place, share > 0.12)
    return None


def loss_target_mismatch(evidence: Evidence) -> Iterator[Finding]:
    uses = (
        (study, loss) for study in evidence.structures() for loss in (*study.losses, *_differences(study))
    )
    yield from [fault for study, loss in uses if (fault := _mismatch(study, loss))][:1]
