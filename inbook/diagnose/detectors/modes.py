"""train() and eval() that contradict what a pass is used for."""

from collections.abc import Iterator

from inbook.diagnose.detectors.common import listed, severity
from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import Finding


def validation_in_train_mode(evidence: Evidence) -> Iterator[Finding]:
    trained = {
        name for call in evidence.calls if call.feeds_loss and call.has_gradient for name in call.parameters
    }
    for call in evidence.calls:
        if call.feeds_loss or not call.random_op or call.is_deliberate or trained.isdisjoint(call.parameters):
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
        is_validation = call.is_compared or (call.is_read and bool(evidence.metrics) and not evidence.is_game)
        if is_validation and not call.is_repeated:
            yield Finding(
                "wrong-mode",
                f"{call.model} is scored in train mode, so {site.layer or 'it'} uses {what} on data "
                "that it isn't "
                "being trained on.",
                "Call model.eval() before validating, and model.train() afterwards.",
                severity(call.is_compared and not call.is_training_batch),
                call.place,
                site.layer,
                call.step,
            )
            return


def training_in_eval_mode(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.studies:
        for call in study.calls:
            updated = call.parameters & (study.updated or set())
            if not (call.sleepers and call.has_gradient and updated):
                continue
            was_training = any(
                other.is_training
                and other.feeds_loss
                and other.place == call.place
                and other.step < call.step
                for other in evidence.calls
            )
            # A part of a model, or one that is trained already, is often fine-tuned in eval mode.
            is_whole = all(
                each.name in updated and each.is_fresh
                for each in evidence.parameters
                if each.name in call.parameters and each.is_used
            )
            yield Finding(
                "wrong-mode",
                f"{call.model} is being trained in eval mode, so {listed(call.sleepers)} can't act as "
                "in training.",
                "Call model.train() before the training steps, and again after each validation.",
                severity(
                    was_training
                    or is_whole
                    or (len(updated) == len(call.parameters) and "Dropout" in "".join(call.sleepers))
                ),
                call.place,
                step=study.step,
            )
            return
