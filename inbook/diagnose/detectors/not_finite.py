"""The first op that made a NaN or an infinity, forwards or backwards."""

import math
from collections.abc import Iterator

from inbook.diagnose.detectors.common import called, figure, inputs_of, listed, severity
from inbook.diagnose.evidence import Evidence, Traced
from inbook.diagnose.record import Finding
from inbook.graph.statistics import Statistics

_MENDS = {
    "log": (
        "Keep its input above zero, with clamp(min=1e-8); for probabilities use log_softmax or a loss that "
        "takes logits."
    ),
    "sqrt": "Keep its input above zero: add a small number such as 1e-8 before the root.",
    "pow": "Keep its base above zero: add a small number such as 1e-8 before the power.",
    "div": "Keep the divisor away from zero: add a small number such as 1e-8.",
    "exp": "Subtract the largest value first, or use softmax, logsumexp or softplus.",
    "softmax": "A row is masked everywhere. Leave each row at least one position.",
    "mean": "The tensor is empty. Skip this term when nothing is selected.",
    "acos": "Clamp its input to just inside -1 to 1.",
    "cross_entropy": "Check that the batch has a target that isn't ignored, and that its score isn't masked.",
}
_SAME_MEND = {
    "log2": "log",
    "log10": "log",
    "log1p": "log",
    "rsqrt": "sqrt",
    "reciprocal": "div",
    "asin": "acos",
    "attention": "softmax",
    "log_softmax": "softmax",
}


def _mend(vertex: Traced) -> str:
    return _MENDS.get(
        _SAME_MEND.get(vertex.name, vertex.name), "Keep its inputs within the range where it is finite."
    )


def _badness(figures: Statistics | None) -> int:
    return 0 if figures is None else 2 if figures.nans else 1 if figures.infinities else 0


def _spans(vertex: Traced, vertices: list[Traced]) -> str:
    figures = [each.data for each in inputs_of(vertex, vertices) if each.data and each.data.elements]
    return listed(f"{figure(each.minimum)} to {figure(each.maximum)}" for each in figures) or "nothing"


def _first_bad(vertices: list[Traced], index: int) -> int:
    """Walk back through what is not finite. Infinities that end in a mask are not the fault."""
    last_nan = index
    while True:
        sources = [edge.vertex for edge in vertices[index].inputs]
        worst = max(sources, key=lambda each: _badness(vertices[each].data), default=None)
        last_nan = index if _badness(vertices[index].data) == 2 else last_nan
        if worst is None or not _badness(vertices[worst].data):
            vertex, figures = vertices[index], vertices[index].data
            is_filled = any(
                vertices[each].kind == "constant" and "inf" in vertices[each].label for each in sources
            )
            is_mask = is_filled or (
                not vertex.is_tracked
                and figures is not None
                and not figures.deviation > 0
                and (not sources or vertex.name == "full")
            )
            return last_nan if _badness(figures) == 1 and is_mask else index
        index = worst


def nan_forward(evidence: Evidence) -> Iterator[Finding]:
    study = next(
        (each for each in evidence.studies if not math.isfinite(each.loss) or each.spoilers is not None), None
    )
    if study is None or math.isfinite(study.loss) or not study.graph:
        return
    vertices = study.vertices
    index = _first_bad(vertices, study.graph.results[0].vertex)
    vertex = vertices[index]
    what = "infinity" if _badness(vertex.data) == 1 else "NaN"
    if vertex.kind == "op":
        message = (
            f"{called(vertex)} is the first op to give {what}. Its inputs run from "
            f"{_spans(vertex, vertices)}."
        )
        fix = _mend(vertex)
    elif vertex.parameter:
        message, fix = (
            f"{vertex.parameter.name} holds {what}.",
            "Make the model again, or load weights from before they were spoiled.",
        )
    else:
        count = int(vertex.data.nans or vertex.data.infinities) if vertex.data else 0
        message = (
            f"The data {vertex.label}, of shape {vertex.shape}, has {what} in {count:,} places. This line "
            "made it."
        )
        fix = "Drop or fill the missing values, and don't divide by a deviation of zero."
    yield Finding(
        "nan-forward",
        f"The loss is {study.loss} at step {study.step:,}. {message}",
        fix,
        place=vertex.site.place,
        layer=vertex.site.layer,
        step=study.step,
        node=(study.number, index),
    )


def _spoiled_parameters(vertices: list[Traced], start: int) -> list[str]:
    reached, names = {start}, []
    for index in range(start, -1, -1):
        if index in reached and _badness(vertices[index].outputs[0].grad):
            reached.update(edge.vertex for edge in vertices[index].inputs)
            if (vertex := vertices[index]).kind != "op":
                names.append(vertex.parameter.name if vertex.parameter else vertex.label)
    return names[::-1]


def nan_backward(evidence: Evidence) -> Iterator[Finding]:
    study = next((each for each in evidence.studies if each.spoilers is not None), None)
    if study is None:
        return
    vertices, curve = study.vertices, evidence.losses[study.curve]
    # Some programs clamp or replace such gradients before they step.
    is_survived = (
        evidence.steps > study.step + 2
        and math.isfinite(curve.values[-1])
        and all(math.isfinite(each.loss) for each in evidence.studies)
    )
    opening = f"The loss is finite at step {study.step:,}, but a gradient is not."
    for index, receiver in study.spoilers or ():
        if spoiled := _spoiled_parameters(vertices, receiver):
            vertex = vertices[index]
            yield Finding(
                "nan-backward",
                f"{opening} The first is that of {called(vertex)}, whose inputs run from "
                f"{_spans(vertex, vertices)}. It reaches {listed(spoiled)}.",
                f"{_mend(vertex)} Masking the result with where() is not enough.",
                severity(not is_survived),
                vertex.site.place,
                vertex.site.layer,
                study.step,
                (study.number, index),
            )
            return
    own = [each for each in vertices if each.kind == "op" and each.family is None and each.is_tracked]
    others = "another rank, " * bool(evidence.ranks)
    yield Finding(
        "nan-backward",
        f"{opening} No built-in op of this pass makes it, so it comes from {others}a Function's backward, "
        "a hook or a second derivative.",
        "Run the step under torch.autograd.detect_anomaly().",
        severity(not is_survived),
        own[-1].site.place if own else study.place,
        step=study.step,
    )
