"""Weights and inputs that start at the wrong size."""

import math
from collections.abc import Iterator

from inbook.core.op import Kind
from inbook.diagnose.detectors.common import (
    figure,
    has_learned,
    inputs_of,
    layers_of,
    producer,
    root_mean_square,
    severity,
    users_of,
)
from inbook.diagnose.evidence import Evidence, LossUse, ParameterFacts, Study
from inbook.diagnose.record import Finding
from inbook.graph.statistics import Statistics


def _oversized(study: Study) -> tuple[ParameterFacts, float] | None:
    """The fresh weight that most magnifies what goes through it, and by how much."""
    gains, vertices = [], study.vertices
    for vertex, users in zip(vertices, users_of(vertices), strict=True):
        facts = vertex.parameter
        if vertex.kind == "parameter" and facts and facts.is_fresh and vertex.data and len(vertex.shape) > 1:
            fan_in = vertex.shape[0] if facts.is_bare else math.prod(vertex.shape[1:])
            is_table = all(vertices[user].name in ("embedding", "index", "add") for user in users)
            gains.append((facts, root_mean_square(vertex.data) * (1 if is_table else math.sqrt(fan_in))))
    return max(gains, key=lambda pair: pair[1], default=None)


def _excess(study: Study, loss: LossUse) -> tuple[str, float] | None:
    """How a loss starts above that of knowing nothing; over 1 is far above."""
    if loss.per_example is not None and loss.classes > 1:
        chance = math.log(loss.classes)
        text = (
            f"The first loss is about {figure(loss.per_example)} for each example, where guessing among "
            f"{loss.classes:,} classes gives {figure(chance)}."
        )
        return text, loss.per_example / max(2.5 * chance, chance + 2.5)
    figures, last = loss.input_figures, study.vertices[producer(study.vertices, loss.input)]
    if loss.function == "binary_cross_entropy" and last.name == "sigmoid":
        figures = inputs_of(last, study.vertices)[0].data or figures
    size, wanted = root_mean_square(figures), root_mean_square(loss.target_figures)
    if loss.function.startswith("binary_cross_entropy"):
        return (
            f"The first logits are about {figure(size)} in size, so the model is sure of random answers.",
            size / 8,
        )
    if loss.function in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"):
        text = f"The first outputs are about {figure(size)} in size, and the targets {figure(wanted)}."
        return text, size / (10 * max(wanted, 0.5))
    return None


def huge_first_loss(evidence: Evidence) -> Iterator[Finding]:
    if not all(each.is_fresh for each in evidence.parameters if each.is_used):
        return
    for study in evidence.structures()[:1]:
        excesses = [found for loss in study.losses if (found := _excess(study, loss)) and found[1] > 1]
        if excesses and (oversized := _oversized(study)) and oversized[1] > 2:
            (facts, gain), (text, excess) = oversized, excesses[0]
            is_harmful = excess > 1.3 or not has_learned(evidence.losses[study.curve])
            yield Finding(
                "bad-init",
                f"{text} {facts.name} is {figure(gain)} times the size that keeps a signal level.",
                "Scale the first weights by 1 / sqrt(inputs), as the layers' own initialisation does.",
                severity(excess > 3 or (facts.initialised and is_harmful)),
                facts.initialised or facts.built,
                facts.layer,
                node=facts.node,
            )


def identical_units(evidence: Evidence) -> Iterator[Finding]:
    updated = [study for study in evidence.studies if study.updated and math.isfinite(study.loss)]
    if len(updated) < 3 or updated[-1].step < 4:
        return
    alike = [each for each in updated[-1].alike if each.optimizers or each.updated_at]
    if alike and all(each.gradients for each in alike):
        first = alike[0]
        yield Finding(
            "bad-init",
            f"The units of {layers_of(alike)} started with equal weights and get equal gradients, so they "
            "are still all the same unit.",
            "Start hidden layers from random weights. Only biases, and a last layer, can start at a "
            "constant.",
            place=first.initialised or first.built,
            layer=first.layer,
            node=first.node,
        )


def _entrances(study: Study) -> Iterator[tuple[int, Statistics, int, ParameterFacts]]:
    """Each input that goes straight into a layer of weights, and its figures; that layer's op, and weight."""
    for index, vertex in enumerate(study.vertices):
        weights = [each.parameter for each in inputs_of(vertex, study.vertices) if each.parameter]
        for edge in vertex.inputs[:2] if vertex.family is Kind.PRODUCT and weights else ():
            given = study.vertices[edge.vertex]
            if (
                given.has_data
                and not (given.is_learned or given.is_tracked)
                and given.data
                and given.data.elements > 7
            ):
                yield edge.vertex, given.data, index, weights[0]


def _is_faint(figures: Statistics) -> bool:
    return 0 < figures.maximum - figures.minimum < 0.02 * max(1, min(abs(figures.mean), 5))


def unscaled_input(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.structures():
        vertices, entrances = study.vertices, list(_entrances(study))
        # Beside a sound input, a faint one is a first state or a minor feature.
        are_faint = all(_is_faint(figures) or not figures.deviation for _, figures, _, _ in entrances)
        for index, figures, layer, weight in entrances:
            size, is_faint = root_mean_square(figures), are_faint and _is_faint(figures)
            if not (is_faint or (size > 10 and figures.deviation)):
                continue
            is_normalised = any(
                vertices[user].name in ("batch_norm", "layer_norm") for user in users_of(vertices)[layer]
            )
            is_pixels = figures.minimum >= 0 and 127 < figures.maximum <= 255
            is_regression = len(study.layers) == 1 and not (is_pixels or is_faint)
            is_harmless = is_normalised or (is_regression and has_learned(evidence.losses[study.curve]))
            hint = " They look like pixels that were never divided by 255." * is_pixels
            hint += " Were they divided by 255 twice?" * (is_faint and figures.maximum < 1.01 / 255)
            yield Finding(
                "unscaled-input",
                f"The values that enter {weight.layer} run from {figures.minimum:.3g} to "
                f"{figures.maximum:.3g}, but its weights are made for a spread of about 1.{hint}",
                "Scale the inputs once, to a mean of about 0 and a deviation of about 1.",
                severity((is_faint or size > 20) and weight.is_fresh and not is_harmless),
                vertices[producer(vertices, index)].site.called,
                weight.layer,
                node=(study.number, index),
            )
            return
