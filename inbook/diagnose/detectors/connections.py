"""Parts of a model that are not joined to its input, its loss or its optimiser."""

from collections.abc import Iterator

from inbook.diagnose.detectors.common import following, grouped, layers_of, severity
from inbook.diagnose.detectors.loop import left_behind, never_stepped, stale_optimizers
from inbook.diagnose.evidence import Evidence, ParameterFacts
from inbook.diagnose.record import Finding

_OPTIMIZER_AGAIN = (
    "Make the optimiser after the last change to the model, from all the parameters that should learn."
)


def _only_makes_targets(evidence: Evidence, parameter: ParameterFacts) -> bool:
    """As a teacher does."""
    study = evidence.studies[parameter.node[0]] if parameter.node else None
    if not (parameter.node and study and study.graph):
        return False
    later = following(study.vertices, parameter.node[1])
    return any(loss.target in later and loss.input not in later for loss in study.losses)


def _doubt(evidence: Evidence, group: list[ParameterFacts], models: set[str]) -> bool | None:
    """Whether these may be left untrained on purpose; None if they surely are."""
    first = group[0]
    is_own = first.model in models or (first.home == "loose" and not first.is_bare)
    if _only_makes_targets(evidence, first) or (first.is_evaluating and not is_own):
        return None
    if not (first.is_fresh or is_own):  # a network that only scores another
        return None
    is_new = all((each.is_fresh or each.was_frozen) and not each.is_evaluating for each in group)
    return not (is_new and (is_own or first.is_watched or first.home == "loose"))


def untrained_parameter(evidence: Evidence) -> Iterator[Finding]:
    learners = [
        each for each in evidence.parameters if each.is_written and each.gradients and not each.is_input
    ]
    steppers = [each for each in evidence.steppers if not all(x.is_input for x in each.parameters)]
    if (
        not ((learners or steppers) and evidence.is_over)
        or stale_optimizers(evidence)
        or never_stepped(evidence)
    ):
        return
    held = [each for optimizer in steppers for each in optimizer.parameters]
    models = {each.model for each in learners or held}
    optimizer = next((each.optimizers[-1] for each in learners or held if each.optimizers), None)
    for (home, model), group in grouped(left_behind(evidence), lambda each: (each.home, each.model)).items():
        first, why, fix = group[0], "no optimiser holds them", _OPTIMIZER_AGAIN
        is_remade = (
            len({each.birth for each in group if (each.built, each.shape) == (first.built, first.shape)}) > 2
        )
        is_remade &= all(each.gradients == 1 for each in group)
        if (doubt := _doubt(evidence, group, models)) is None or not (is_remade or first.gradients > 1):
            continue
        if is_remade:
            why, fix = "they are made afresh for each pass", "Make the layer once, in __init__."
        elif home == "unregistered":
            why = f"{model}.parameters() doesn't list them"
            fix = "Keep layers in an nn.ModuleList or nn.ModuleDict, and tensors in an nn.Parameter."
        is_left_out = optimizer is not None and first.birth < optimizer.birth and home != "unregistered"
        yield Finding(
            "untrained-parameter",
            f"The parameters of {layers_of(group)} get gradients, but are never updated: {why}.",
            fix + " To freeze them on purpose, call requires_grad_(False)." * is_left_out,
            severity(not doubt),
            optimizer.built if optimizer and is_left_out else first.built,
            first.layer,
            node=first.node,
        )


_CUTS = {
    "detach": ("detach() or .data", "Remove it, or use it only on values that should not learn."),
    "numpy": (
        "a way round through NumPy or Python numbers",
        "Compute this with tensor ops, which record gradients.",
    ),
    "read": ("item()", "If this number is a part of the loss, add the tensor itself instead."),
    "no_grad": (
        "no_grad()",
        "Run this part outside no_grad(). To freeze it on purpose, call requires_grad_(False).",
    ),
    "no_history": (
        "an op that records no history",
        "Use a form that has a gradient, such as rsample() for sample(), outside no_grad().",
    ),
    "integer": (
        "an op with an integer or boolean result",
        "Give the loss the scores themselves, or use a soft form such as softmax.",
    ),
}


def _starved(evidence: Evidence) -> list[ParameterFacts]:
    """The parameters that ask for a gradient, and never get one other than zero."""
    if not evidence.is_over or evidence.steps < 2:
        return []
    return [each for each in evidence.parameters if each.wants_gradient and not each.has_nonzero_gradient]


def graph_cut(evidence: Evidence) -> Iterator[Finding]:
    nothing_learns = not any(
        each.has_nonzero_gradient and each.home != "loose" for each in evidence.parameters
    )
    learning = {each.model for each in evidence.parameters if each.has_nonzero_gradient}
    blocked = [
        each
        for each in _starved(evidence)
        if each.blockage and each.blockage.reason not in ("discarded", "returned")
        # A target network is written to, but not by an optimiser.
        if (each.optimizers and not each.is_copied_to)
        or (not evidence.steppers and not each.is_written and (nothing_learns or each.model in learning))
    ]
    for blockage, group in grouped(
        blocked, lambda each: each.blockage and each.blockage._replace(node=None)
    ).items():
        assert blockage and group[0].blockage
        what, fix = _CUTS.get(
            blockage.reason,
            (
                f"{blockage.reason}, whose slope is zero",
                "Use a smooth form, or a straight-through estimate: x + (x.round() - x).detach().",
            ),
        )
        may_be_frozen = (
            blockage.reason in ("no_grad", "read")
            or not any(each.is_fresh for each in group)
            or blockage.is_target
        )
        yield Finding(
            "graph-cut",
            f"{layers_of(group)} should learn, but no gradient comes back through {what}.",
            fix,
            severity((nothing_learns and blockage.reason != "read") or not may_be_frozen),
            blockage.place,
            group[-1].layer,
            node=group[0].blockage.node,
        )


def unused_parameter(evidence: Evidence) -> Iterator[Finding]:
    running = {each.model for each in evidence.parameters if each.is_used and each.gradients}
    starved = [
        each
        for each in _starved(evidence)
        if each.is_watched
        and each.model in running
        and (each.is_penalised or not each.gradients)
        and not each.is_copied_to
    ]
    # Routing shows as a forward() that reads values, or as layers that only some passes reach.
    counts = {each.gradients for each in evidence.parameters if each.gradients and each.is_watched}
    has_branches = any(call.has_branches for call in evidence.calls) or (
        len(counts) > 1 and len(evidence.passes) == 1
    )
    if unused := [each for each in starved if not each.is_used]:
        may_be_meant = has_branches or all(
            each.is_optional
            or not each.is_fresh
            or (evidence.steppers and not each.optimizers and each.home == "registered")
            for each in unused
        )
        yield Finding(
            "unused-parameter",
            f"No pass of the run used {layers_of(unused)}.",
            "Call it in forward(), or remove it.",
            severity(not may_be_meant),
            unused[0].built,
            unused[0].layer,
        )
    wasted = [each for each in starved if each.blockage and each.blockage.reason in ("discarded", "returned")]
    for reason, group in grouped(wasted, lambda each: each.blockage and each.blockage.reason).items():
        yield Finding(
            "unused-parameter",
            f"The result of {layers_of(group)} is computed, but never reaches the loss.",
            "Pass its result on, or remove it.",
            severity(reason == "discarded" and group[0].is_fresh and not has_branches),
            group[0].blockage and group[0].blockage.place,
            group[0].layer,
        )


def input_ignored(evidence: Evidence) -> Iterator[Finding]:
    for call in [call for call in evidence.calls if call.reads_instead][:1]:
        yield Finding(
            "input-ignored",
            f"The result of {call.model} doesn't depend on the argument that it is given at "
            f"{call.place.where}. This line reads another tensor, from outside forward().",
            "Use forward()'s own argument here.",
            place=call.reads_instead,
            step=call.step,
        )
