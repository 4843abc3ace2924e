"""train() and eval() that contradict what a pass is used for."""

import re
from collections.abc import Iterator

from inbook.diagnose.detectors.common import VALIDATION, listed, severity
from inbook.diagnose.evidence import CallFacts, Evidence
from inbook.diagnose.record import Finding


def _is_validation(evidence: Evidence, call: CallFacts) -> bool | None:
    """True if it surely is, None if it may be."""
    if call.is_repeated or (
        call.has_gradient and evidence.has_late_backward
    ):  # Monte Carlo dropout; two losses
        return False
    is_logged = any(re.search(VALIDATION, name) for name in evidence.metrics)
    is_occasional = call.count < evidence.steps / 2 or call.feeds_loss
    if call.is_compared or (call.is_read and (is_logged or (call.is_classified and is_occasional))):
        return None if call.is_training_batch or evidence.is_game else True
    return None if call.is_read and evidence.metrics and not evidence.is_game else False


def validation_in_train_mode(evidence: Evidence) -> Iterator[Finding]:
    trained = {
        name for call in evidence.calls if call.feeds_loss and call.has_gradient for name in call.parameters
    }
    for call in evidence.calls:
        if (
            not (call.was_idle and call.random_op)
            or call.is_deliberate
            or trained.isdisjoint(call.parameters)
        ):
            continue
        what, site = call.random_op
        if not call.is_training:
            yield Finding(
                "wrong-mode",
                f"{call.model} is in eval mode, but this {what} runs as in training.",
                "Pass training=self.training, or use a layer such as nn.Dropout.",
                severity(not call.is_repeated),
                site.called,
                site.layer,
                call.step,
            )
            return
        if (is_validation := _is_validation(evidence, call)) is not False:
            yield Finding(
                "wrong-mode",
                f"{call.model} is scored in train mode, so {site.layer or 'it'} uses {what} in a pass that "
                "it doesn't learn from.",
                "Call model.eval() before validating, and model.train() afterwards.",
                severity(is_validation),
                call.place,
                site.layer,
                call.step,
            )
            return


def training_in_eval_mode(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.studies:
        for call in study.calls:
            updated = call.parameters & (study.updated or set())
            if call.is_training or not (call.has_gradient and updated):
                continue
            earlier = [
                other
                for other in evidence.calls
                if other.is_training
                and other.feeds_loss
                and other.place == call.place
                and other.step < call.step
            ]
            functional = [
                "its dropout" for other in earlier if other.random_op and other.random_op[0] == "dropout"
            ]
            if not (sleepers := call.sleepers or functional * (not call.random_op)):
                continue
            # A part of a model, or batch norm that is trained already, is often fine-tuned in eval mode.
            used = [each for each in evidence.parameters if each.name in call.parameters and each.is_used]
            is_whole = all(each.name in updated for each in used)
            is_pointless = all(each.is_fresh for each in used) or any("Dropout" in each for each in sleepers)
            yield Finding(
                "wrong-mode",
                f"{call.model} is being trained in eval mode, so {listed(sleepers)} can't act as in "
                "training.",
                "Call model.train() before the training steps, and again after each validation.",
                severity(earlier or (is_whole and is_pointless)),
                call.place,
                step=study.step,
            )
            return
