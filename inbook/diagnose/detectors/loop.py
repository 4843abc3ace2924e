"""Faults in the order of backward(), step() and zero_grad(), and in what the loop keeps."""

from collections.abc import Iterator

from inbook.diagnose.detectors.common import grouped, layers_of, severity
from inbook.diagnose.evidence import Evidence, OptimizerFacts, ParameterFacts
from inbook.diagnose.record import Finding


def left_behind(evidence: Evidence) -> list[ParameterFacts]:
    """The parameters that get gradients, are in no optimiser that steps, and never change."""
    return [
        each for each in evidence.parameters if each.gradients and not (each.is_written or each.optimizers)
    ]


def _is_stale(optimizer: OptimizerFacts, orphans: list[ParameterFacts]) -> bool:
    if optimizer.idle_steps > 2 and any(
        each.birth > optimizer.birth and not each.is_watched for each in orphans
    ):
        return True  # the model was made again while the run lasted
    return optimizer.steps > 1 and not any(
        each.gradients or (each.is_used and each.model) for each in optimizer.parameters
    )


def stale_optimizers(evidence: Evidence) -> list[OptimizerFacts]:
    orphans = left_behind(evidence)
    return [optimizer for optimizer in evidence.steppers if orphans and _is_stale(optimizer, orphans)]


def stale_optimizer(evidence: Evidence) -> Iterator[Finding]:
    for optimizer in stale_optimizers(evidence):
        orphans = left_behind(evidence)
        yield Finding(
            "stale-optimizer",
            f"None of the {len(optimizer.parameters)} tensors that this {optimizer.kind} steps is in the "
            f"loss's graph. The gradients go to {layers_of(orphans)}, which nothing updates.",
            "The model was made again after its optimiser. Make the optimiser again too, after the model.",
            place=optimizer.built,
            node=orphans[0].node,
        )


def never_stepped(evidence: Evidence) -> list[ParameterFacts]:
    """The parameters of models of which nothing changes, though they are what a loss is for."""
    if not evidence.is_over or stale_optimizers(evidence):
        return []
    idle = [each for each in left_behind(evidence) if each.gradients > 2]
    if cleared := [each for each in idle if each.is_cleared_by_optimizer]:
        return cleared
    if not (evidence.steppers or any(each.is_written for each in evidence.parameters)):
        return idle
    # In a GAN, one player may be left out. Then a whole loss leads to no update.
    unused = [
        each for each in evidence.passes if each.count > 2 and not each.applied and not each.reaches_input
    ]
    moving = {each.model for each in evidence.parameters if each.is_written}
    return [each for each in idle if unused and moving and each.model not in moving and each.is_watched]


def missing_step(evidence: Evidence) -> Iterator[Finding]:
    emptied = [each for each in evidence.steppers if each.empty_steps > max(1, 0.8 * each.audited_steps)]
    for optimizer in emptied:
        yield Finding(
            "missing-step",
            f"The gradients of {layers_of(optimizer.parameters)} are cleared between backward() and step(), "
            f"so {optimizer.kind} has nothing to apply.",
            "Call zero_grad() before backward(), or after step().",
            place=optimizer.cleared_at,
        )
    if emptied:
        return
    for optimizer in evidence.steppers[:1] if evidence.state == "finished" and not evidence.passes else ():
        if optimizer.steps > 2 and not any(each.is_written for each in optimizer.parameters):
            message = f"{optimizer.kind} has stepped {optimizer.steps:,} times with no gradient to apply."
            yield Finding(
                "missing-step", message, "Call loss.backward() before step().", place=optimizer.stepped
            )
    idle, passes = never_stepped(evidence), [each for each in evidence.passes if not each.reaches_input]
    if idle and (unused := [each for each in passes if not each.applied] or passes):
        # Gradients are also taken to study a model: for its Fisher information, say.
        is_study = all(each.is_evaluating for each in idle) or (
            evidence.gradients_are_read
            and not any(each.is_fresh or each.is_cleared_by_optimizer for each in idle)
        )
        yield Finding(
            "missing-step",
            f"backward() has filled the gradients of {layers_of(idle)}, but no step or write has ever "
            "changed them.",
            "Call optimizer.step() after backward(). By hand, write in place: `p -= lr * p.grad` under "
            "no_grad().",
            severity(not is_study),
            unused[-1].place,
            node=idle[0].node,
        )
    elif (
        evidence.steppers
        and not evidence.gradients_are_set
        and all(each.discarded > max(3, 2 * each.applied) for each in evidence.passes)
    ):
        for each in [each for each in passes if not each.is_in_closure][:1]:
            yield Finding(
                "missing-step",
                f"{each.discarded} of {each.discarded + each.applied} gradients were cleared before any "
                "step used them.",
                "Call optimizer.step() after each backward(); to accumulate, clear the gradients only "
                "after a step.",
                place=each.place,
            )


def missing_zero_grad(evidence: Evidence) -> Iterator[Finding]:
    piled = [each for each in evidence.parameters if each.piled_up > 2]
    for place, parameters in list(grouped(piled, lambda each: each.piled_at).items())[:1]:
        yield Finding(
            "missing-zero-grad",
            f"backward() adds to gradients of {layers_of(parameters)} that still hold what an earlier step "
            "used, so each step repeats those before it.",
            "Call optimizer.zero_grad() once for each step, before backward().",
            place=place,
            step=2,
            node=parameters[0].node,
        )


_RELEASES = {
    "sum": "Add up loss.item() or loss.detach(), not the loss itself.",
    "history": "detach() the state that is carried from one step to the next, and drop retain_graph=True.",
}


def retained_graph(evidence: Evidence) -> Iterator[Finding]:
    for each in evidence.passes:
        if each.kept_graphs >= (3 if each.kept_at else 8):
            yield Finding(
                "retained-graph",
                f"The graphs of {each.kept_graphs} earlier steps were alive at once, so memory grows with "
                "every step.",
                _RELEASES.get(
                    each.kept_by, "Keep loss.item() or tensor.detach(), not a tensor that has a history."
                ),
                place=each.kept_at or each.place,
                step=3,
            )
            return
    for call in evidence.calls:
        if call.summed_at and not evidence.has_late_backward:
            yield Finding(
                "retained-graph",
                f"Results of {call.model} are added up with their graphs, and no backward() ever frees "
                "those.",
                "Evaluate under torch.no_grad(), and add up loss.item().",
                place=call.summed_at,
                step=call.step,
            )
            return
