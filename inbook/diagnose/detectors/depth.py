"""Layers that pass no gradient back: shrunk on the way, saturated, or never firing."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from inbook.diagnose.detectors.common import figure, has_learned, listed, root_mean_square, severity
from inbook.diagnose.evidence import Evidence, Study
from inbook.diagnose.record import Finding, LayerFigures, Place


def _gradient_sizes(study: Study) -> list[tuple[LayerFigures, float]]:
    """The length of the gradient at each layer's output, which is comparable from one width to another."""
    sizes = []
    for layer in study.layers:
        figures = study.vertices[layer.vertex].outputs[0].grad
        if figures and layer.gradient is not None and "Norm" not in layer.kind:
            sizes.append((layer, root_mean_square(figures) * math.sqrt(figures.elements)))
    return sizes


def _shrinkage(study: Study) -> float:
    """The first layer's gradient over the last's, if it falls steadily on the way; else 1."""
    sizes = [size for _, size in _gradient_sizes(study)]
    falls = [earlier < 0.9 * later for earlier, later in itertools.pairwise(sizes)]
    is_steady = len(sizes) > 3 and sizes[0] > 0 and sum(falls) >= 0.75 * len(falls)
    return sizes[0] / max(sizes) if is_steady else 1.0


def _initialiser(evidence: Evidence, layer: str, dimensions: int | None = None) -> Place | None:
    places = [
        (len(each.shape), each.initialised)
        for each in evidence.parameters
        if each.layer == layer and each.initialised and (dimensions or each.name != layer)
    ]
    return next((place for rank, place in places if dimensions in (None, min(rank, 2))), None)


def _recent(evidence: Evidence, curve: str) -> list[Study]:
    return [
        each for each in evidence.studies_of(curve) if each.graph and each.layers and math.isfinite(each.loss)
    ]


def vanishing_gradient(evidence: Evidence) -> Iterator[Finding]:
    for name, curve in evidence.losses.items():
        studies = _recent(evidence, name)
        if len(studies) < 3:
            continue
        ratios = [_shrinkage(study) for study in studies]
        is_stalled, last = not has_learned(curve), studies[-1]
        if max(ratios[:2]) < 1e-3 and (is_stalled or ratios[-1] < 1e-3):
            sizes = _gradient_sizes(studies[0])
            layer = sizes[0][0]
            # The nonlinearity that most of the layers have, or else the layers themselves.
            vertices = studies[0].vertices
            ops = list(studies[0].nonlinearities.values()) or [each.vertex for each, _ in sizes]
            commonest = Counter(vertices[each].name for each in ops).most_common(1)[0][0]
            alike = [each for each in ops if vertices[each].name == commonest]
            index = alike[len(alike) // 2]
            squashes = commonest == "sigmoid"
            yield Finding(
                "vanishing-gradient",
                f"The gradient shrinks to about {figure(ratios[0] ** (1 / (len(sizes) - 1)))} of itself in "
                f"each of {len(sizes) - 1} layers, so {layer.name} gets {ratios[0]:.1g} of what "
                f"{sizes[-1][0].name} gets.",
                "Use ReLU or GELU in place of the sigmoid."
                if squashes
                else "Initialise with nn.init.kaiming_normal_, or add normalisation or residual connections.",
                severity(ratios[-1] < 1e-4 or (is_stalled and (ratios[-1] < 3e-3 or ratios[0] < 1e-5))),
                (not squashes and _initialiser(evidence, layer.name, 2)) or vertices[index].site.place,
                layer.name,
                node=(studies[0].number, index),
            )
            return
        flat = [
            layer
            for layer in last.layers[:-1]
            if all(
                (each.saturated or 0) > 0.8
                for study in studies[-2:]
                for each in study.layers
                if each.name == layer.name
            )
        ]
        if flat and is_stalled:
            layer, index = flat[0], last.nonlinearities[flat[0].name]
            onset = next(
                study.step
                for study in studies
                for each in study.layers
                if each.name == layer.name and (each.saturated or 0) > 0.8
            )
            yield Finding(
                "vanishing-gradient",
                f"{layer.saturated:.0%} of the {layer.nonlinearity}'s outputs after {layer.name} are on its "
                "flat ends, where no gradient gets through.",
                "Make its inputs smaller: initialise with nn.init.xavier_uniform_, or normalise before it.",
                severity((layer.saturated or 0) > 0.9),
                _initialiser(evidence, layer.name, 2) or last.vertices[index].site.place,
                layer.name,
                onset,
                (last.number, index),
            )
            return


def _dead_share(studies: list[Study], layer: str) -> float:
    """Of the units, those that fired in none of the last few sampled batches."""
    fired, rows = None, 0
    for count, study in enumerate(reversed(studies), 1):
        units, more = study.fired.get(layer, (None, 0))
        if units is None or (fired is not None and fired.shape != units.shape):
            break
        fired, rows = units if fired is None else fired | units, rows + more
        if count >= 2 and (rows >= 48 or count == 6):
            return 1 - float(np.mean(fired))
    return 0.0


def dead_units(evidence: Evidence) -> Iterator[Finding]:
    for name, curve in evidence.losses.items():
        studies = _recent(evidence, name)
        if len(studies) < 3:
            continue
        last = studies[-1]
        shares = {layer: _dead_share(studies, layer) for layer in last.fired}
        # A few units may all be off by chance, and a ReLU after the last layer may be a hinge loss.
        dead = [
            layer
            for layer, share in shares.items()
            if share > (0.7 if len(last.fired[layer][0]) > 3 else 0.99)
            if layer != last.layers[-1].name
            or (last.vertices[last.nonlinearities[layer]].site.kind and not has_learned(curve))
        ]
        if not dead:
            continue
        layer, index = dead[0], last.nonlinearities[dead[0]]
        onset = next(
            study
            for study in studies
            for each in study.layers
            if each.name == layer and (each.dead or 0) > 0.7
        )
        from_start = onset is studies[0]
        initialiser = _initialiser(evidence, layer, 1) or _initialiser(evidence, layer)
        worst = max(shares.values())
        yield Finding(
            "dead-units",
            f"{shares[layer]:.0%} of the ReLU's units after {layer} fire for no example of the last sampled "
            f"batches, and have been so since {'the start' if from_start else f'step {onset.step:,}'}."
            + f" So it is after {listed(dead[1:])} too."
            * (len(dead) > 1),
            "Start the biases at zero, and centre the layer's input."
            if from_start
            else "Lower the learning rate, or use LeakyReLU or GELU.",
            severity(from_start or (worst > 0.85 and not has_learned(curve, 0.5))),
            (from_start and initialiser) or last.vertices[index].site.place,
            layer,
            onset.step,
            (last.number, index),
        )
        return
