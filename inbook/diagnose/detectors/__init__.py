"""Each detector is a function from the evidence to findings. None touches a tensor or reads source text."""

from collections.abc import Callable, Iterable

from inbook.diagnose.detectors import (
    connections,
    depth,
    loop,
    losses,
    modes,
    not_finite,
    overfitting,
    rates,
    replicas,
    scales,
    structure,
)
from inbook.diagnose.evidence import Evidence
from inbook.diagnose.record import Finding

BUILT_IN: tuple[Callable[[Evidence], Iterable[Finding]], ...] = (
    replicas.replica_drift,
    loop.stale_optimizer,
    loop.missing_step,
    loop.missing_zero_grad,
    loop.retained_graph,
    modes.validation_in_train_mode,
    modes.training_in_eval_mode,
    connections.untrained_parameter,
    connections.graph_cut,
    connections.unused_parameter,
    connections.input_ignored,
    structure.no_nonlinearity,
    structure.accidental_broadcast,
    structure.batch_mixing,
    structure.future_leak,
    losses.double_softmax,
    losses.loss_target_mismatch,
    overfitting.overfitting,
    not_finite.nan_forward,
    not_finite.nan_backward,
    rates.lr_too_high,
    rates.lr_too_low,
    depth.vanishing_gradient,
    depth.dead_units,
    scales.huge_first_loss,
    scales.identical_units,
    scales.unscaled_input,
)
