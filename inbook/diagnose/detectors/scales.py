"""Weights and inputs that start at the wrong size."""

import math
from collections.abc import Iterator

from inbook.core.op import Kind
from inbook.diagnose.detectors.common import (
    has_learned,
    inputs_of,
    layers_of,
    producer,
    root_mean_square,
    severity,
    users_of,
)
from inbook.diagnose.evidence import Evidence, LossUse, Study, Traced
from inbook.diagnose.record import Finding


def _oversized(study: Study) -> tuple[Traced, float] | None:
    """The fresh weight that most magnifies what goes through it, and by how much."""
    gains = []
    for vertex in study.vertices:
        facts = vertex.parameter
        if vertex.kind == "parameter" and facts and facts.is_fresh and vertex.data and len(vertex.shape) > 1:
            is_transposed = facts.kind in ("Tensor", "Parameter")  # as in `x @ W`
            fan_in = vertex.shape[0] if is_transposed else math.prod(vertex.shape[1:])
            is_table = all(
                study.vertices[user].name in ("embedding", "index", "add")
                for user in users_of(study.vertices)[study.vertices.index(vertex)]
            )
            gains.append((vertex, root_mean_square(vertex.data) * (1 if is_table else math.sqrt(fan_in))))
    return max(gains, key=lambda pair: pair[1], default=None)


def _excess(loss: LossUse) -> tuple[str, float] | None:
    """How a loss starts far above that of knowing nothing."""
    if loss.per_example is not None and (classes := loss.input_shape[1]) > 1:
        chance = math.log(classes)
        text = (
            f"The first loss is {loss.per_example:.2g} for each example, where guessing among {classes:,} "
            f"classes gives {chance:.2g}."
        )
        return text, loss.per_example / max(2.5 * chance, chance + 2.5)
    size = root_mean_square(loss.input_figures)
    if loss.function == "binary_cross_entropy_with_logits":
        return (
            f"The first logits are about {size:.2g} in size, so the model starts sure of random answers.",
            size / 8,
        )
    if loss.function in ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss"):
        wanted = root_mean_square(loss.target_figures)
        return f"The first outputs are about {size:.2g} in size, and the targets {wanted:.2g}.", size / (
            10 * max(wanted, 0.5)
        )
    return None


def huge_first_loss(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.structures()[:1]:
        if not all(each.is_fresh for each in evidence.parameters if each.is_used):
            return
        excesses = [found for loss in study.losses if (found := _excess(loss)) and found[1] > 1]
        if excesses and (oversized := _oversized(study)) and oversized[1] > 2:
            (vertex, gain), (text, excess) = oversized, excesses[0]
            facts = vertex.parameter
            assert facts is not None
            yield Finding(
                "bad-init",
                f"{text} {facts.name} is {gain:.2g} times the size that keeps a signal level.",
                "Scale the first weights by 1 / sqrt(inputs), as the layers' own initialisation does.",
                severity(
                    excess > 3
                    or (facts.initialised and (excess > 1.3 or not has_learned(evidence.losses[study.curve])))
                ),
                facts.initialised or facts.built,
                facts.layer,
                node=facts.node,
            )


def identical_units(evidence: Evidence) -> Iterator[Finding]:
    updated = [study for study in evidence.studies if study.updated and math.isfinite(study.loss)]
    if len(updated) < 4:
        return
    alike = [each for each in updated[-1].alike if each.optimizers or each.updated_at]
    if alike and all(each.gradients for each in alike):
        first = alike[0]
        yield Finding(
            "bad-init",
            f"The units of {layers_of(alike)} started with equal weights and get equal gradients, so "
            "they are still all the same unit.",
            "Start hidden layers from random weights. Only biases, and a last layer, can start at a "
            "constant.",
            place=first.initialised or first.built,
            layer=first.layer,
            node=first.node,
        )


def _entrances(study: Study) -> Iterator[tuple[int, int]]:
    """Each floating-point input that goes straight into a layer of weights, and that layer's op."""
    for index, vertex in enumerate(study.vertices):
        if vertex.family is Kind.PRODUCT and any(
            each.parameter for each in inputs_of(vertex, study.vertices)
        ):
            for edge in vertex.inputs[:2]:
                given = study.vertices[edge.vertex]
                if given.has_data and not given.is_learned and given.data and given.data.elements > 7:
                    yield edge.vertex, index


def unscaled_input(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.structures():
        vertices, users = study.vertices, users_of(study.vertices)
        for index, layer_index in _entrances(study):
            figures, layer = vertices[index].data, vertices[layer_index]
            assert figures is not None
            size, spread = root_mean_square(figures), figures.maximum - figures.minimum
            is_large, is_small = size > 10 and spread > 0, 0 < spread < 0.02
            if not (is_large or is_small):
                continue
            is_normalised = any(
                vertices[user].name in ("batch_norm", "layer_norm") for user in users[layer_index]
            )
            is_pixels = figures.minimum >= 0 and 127 < figures.maximum <= 255
            is_fresh = all(each.parameter.is_fresh for each in inputs_of(layer, vertices) if each.parameter)
            is_harmless = (
                len(study.layers) == 1
                and not is_pixels
                and has_learned(evidence.losses[study.curve])
                and is_large
            )
            source = vertices[producer(vertices, index)]
            name = next(each.parameter.layer for each in inputs_of(layer, vertices) if each.parameter)
            hint = (
                " They look like pixels that were never divided by 255."
                if is_pixels
                else " Were they divided by 255 twice?" * (is_small and figures.maximum < 1.01 / 255)
            )
            yield Finding(
                "unscaled-input",
                f"The values that enter {name} run from {figures.minimum:.2g} to {figures.maximum:.3g}, "
                f"but its weights are made for a size of about 1.{hint}",
                "Scale the inputs once, to a mean of about 0 and a deviation of about 1.",
                severity((is_small or size > 20) and is_fresh and not (is_normalised or is_harmless)),
                source.site.called,
                name,
                node=(study.number, index),
            )
            return
