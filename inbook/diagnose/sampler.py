"""Decides which backward passes get a close look, and gives it to them."""

from __future__ import annotations

import math
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from inbook._tensor import Tensor
from inbook.backend import gpu
from inbook.core.node import Node
from inbook.core.source import LayerNames, Origin
from inbook.core.state import current, observed_by
from inbook.diagnose import schedule, studying
from inbook.diagnose.blockages import find_blockages, find_uses
from inbook.diagnose.calls import examine_calls
from inbook.diagnose.evidence import CallFacts, PassFacts, Study
from inbook.diagnose.layers import Snapshot
from inbook.diagnose.ledger import Ledger
from inbook.diagnose.record import Curve, Place
from inbook.diagnose.retention import Retention
from inbook.diagnose.tracing import Trace
from inbook.diagnose.transcript import Reading, Transcript
from inbook.graph.statistics import GradientCheck, measure
from inbook.graph.tape import MOST_ENTRIES, Operand, can_be_added

FIRST_AUDITS = 20  # passes that the ledger follows from the start
LONGEST_ACCUMULATION = 512  # passes that it waits for an update
MOST_HELD_BYTES = 256 << 20  # of batches on the tape, when no backward() comes to clear it
MOST_SURPRISES = 6  # samples that leaps in a loss can add
MOST_KEPT_BYTES = 256 << 20  # of a sampled pass's results; any more are computed again
_FINITE = 1e308
_TOO_LONG = (
    f"watch sees only the end of a pass that has over {MOST_ENTRIES:,} ops or {MOST_HELD_BYTES >> 20} MiB "
    "of inputs, and may miss faults"
)


@dataclass(eq=False, repr=False)
class Loop:
    """A line that calls backward(), as every step needs it."""

    facts: PassFacts
    curve: Curve
    retention: Retention
    step: int  # the last that it ran in
    next_sample: int = 0
    highest: float = _FINITE  # a loss above this, or one that is not finite, is looked at
    surprises: int = 0
    studies: int = 0
    is_tame: bool = False  # at the last sample, none of its ops could make a NaN gradient from a finite loss
    last_node: int = 0  # the `sequence` of the last loss's
    nodes: int = 0  # made for the last pass that was noted
    sentinels: GradientCheck | None = None  # of the parameters whose gradients would show any NaN


class Sampler:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.names, self.evidence = ledger, ledger.names, ledger.evidence
        self.transcript = Transcript(self.bound_transcript)
        self.transcript.tape.room = MOST_KEPT_BYTES
        self.loops: list[Loop] = []
        self.audits = FIRST_AUDITS  # passes left
        self.output: weakref.ref[Node] | None = None  # of the last model called, in an audited pass
        self._is_ruined = False  # a NaN has been traced, and every later one follows from it
        self._snapshots: list[tuple[Snapshot, int]] = []
        self._layer_names = LayerNames()
        self._studied_calls: set[CallFacts] = set()
        self._last_batch: list[Origin] = []
        self._has_failed = self._was_cut = self._has_plain_history = False

    @contextmanager
    def _on_the_side(self) -> Iterator[None]:
        """Hours of training are worth more than one sample, so a failure here is a warning."""
        state = current.state
        outer = state.grad_enabled, state.scope
        try:
            state.grad_enabled, state.scope = False, None
            with gpu.machine.started.faults_apart() if gpu.machine.started else nullcontext():
                yield
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                message = f"watch could not study step {self.evidence.steps}, and may miss faults: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        finally:
            state.grad_enabled, state.scope = outer

    def _read(self, loss: Operand = None) -> Reading:
        reading = Reading(self.transcript, self.names, loss)
        if self.transcript.has_news:
            examine_calls(reading, self.ledger, self._last_batch)
            find_uses(reading, self.ledger)
        return reading

    def bound_transcript(self) -> None:
        """If it holds too much, examine any new calls and start afresh, though no backward() has come."""
        tape = self.transcript.tape
        is_full = max(len(tape.entries), len(tape.data), self.transcript.count) >= MOST_ENTRIES
        if not is_full and self.transcript.held_bytes() < MOST_HELD_BYTES:
            return
        self._was_cut = any(entry.node is not None for entry in tape.entries[-1:])
        if self.transcript.has_news:
            with observed_by(None), self._on_the_side():
                # Calls with gradients may be on their way to one backward() for all.
                self.transcript.calls = [
                    call for call in self.transcript.calls if not call.facts.has_gradient
                ]
                self._read()
        self.transcript.clear()
        self.transcript.is_whole = current.state.observer is not None

    def backward(
        self, loop: Loop, loss: Tensor, value: float, backward: Any, roots: Any, scale: Tensor | None
    ) -> None:
        """Run a pass that is audited, or sampled, or both. `scale` is a `GradScaler`'s."""
        studied = None
        with self._on_the_side():
            self._settle()
            if studied := self._study_if_due(loop, loss, value):
                backward.receive = studying.measuring(studied[1], backward.receive, scale)
        backward.run(roots)
        with self._on_the_side():
            self.ledger.after_backward(loop.facts)
            if studied:
                self._after_study(loop, *studied, scale)
            loop.retention.follow((self.output and self.output()) or roots[0][0][0])
            for call in self.transcript.calls[-1:]:
                tape = self.transcript.tape
                self._last_batch = [
                    tape.origin_of(x) for each in call.arguments[:1] for x in tape.forms_of(each)
                ]
        self.output = None
        # With much accumulation, it takes many passes to see a few updates.
        is_early = loop.facts.applied < 5 and loop.facts.count < LONGEST_ACCUMULATION
        self.audits = max(self.audits - 1, bool(self._snapshots), is_early)
        if not self.audits:
            self.ledger.last_pass = None
            loop.retention.stop()

    def _settle(self) -> None:
        self.ledger.before_backward()
        self._snapshots = [
            (snapshot, waited + 1)
            for snapshot, waited in self._snapshots
            if not snapshot.is_settled() and waited < LONGEST_ACCUMULATION
        ]

    def _loss_on_tape(self, loss: Tensor) -> Operand:
        tape = self.transcript.tape
        if not self.transcript.is_whole and can_be_added(loss):
            with suppress(KeyError):  # its data went when the tape grew too long
                return tape.add_history(loss)
        return tape.refer(loss)

    def _study_if_due(self, loop: Loop, loss: Tensor, value: float) -> tuple[Study, Trace] | None:
        transcript, is_broken = self.transcript, not (math.isfinite(value) or self._is_ruined)
        if math.isfinite(value) and value > loop.highest:
            loop.surprises, loop.next_sample = loop.surprises + 1, loop.facts.count
            loop.highest = _FINITE
        is_due = is_broken or (transcript.is_whole and loop.facts.count >= loop.next_sample)
        if not (is_due or transcript.has_news or loop.retention.lacks_a_line):
            return None
        if not transcript.is_whole:
            self._read(transcript.tape.refer(loss))
            self.audits = max(self.audits, 3)  # so that a new kind of call is seen in a whole pass
            if not is_broken:
                return None
            return self._study(loop, value, Reading(transcript, self.names, self._loss_on_tape(loss)), False)
        reading = self._read(transcript.tape.refer(loss))
        if reading.is_late():
            self.evidence.has_late_backward = True
            if self._was_cut and not loop.studies:
                warnings.warn(_TOO_LONG, RuntimeWarning, stacklevel=1)
        if loop.retention.lacks_a_line:
            loop.retention.look_for_line(reading)
        calls = {call.facts for call in reading.calls if call.facts.has_gradient and reading.feeds_loss(call)}
        is_new = not (loop.studies and calls <= self._studied_calls)
        if not (is_due or is_new):
            return None
        self._studied_calls |= calls
        self.audits = max(self.audits, 6 * is_new)
        self._has_plain_history = can_be_added(loss) and not self.evidence.has_late_backward
        return self._study(loop, value, reading, is_new)

    def plan_next_pass(self, loop: Loop) -> bool:
        """Start a transcript, and return whether it must have every op."""
        self.transcript.clear()
        is_due = loop.facts.count >= loop.next_sample
        if is_due or self.audits or not self._has_plain_history or len(self.evidence.passes) > 1:
            if any(each.facts.count >= each.next_sample for each in self.loops):
                self.transcript.tape.room = MOST_KEPT_BYTES
            return True
        self.transcript.is_whole = False
        return False

    def _new_study(self, step: int, curve: str, value: float, place: Place) -> Study:
        return Study(step, curve, value, place, [], None, len(self.evidence.samples))

    def _study(self, loop: Loop, value: float, reading: Reading, is_new: bool) -> tuple[Study, Trace]:
        is_broken, facts = not math.isfinite(value), loop.facts
        if not is_broken:
            can_leap = loop.surprises < MOST_SURPRISES and value > 0
            loop.highest = 4 * max(value, loop.curve.values[0]) if can_leap else _FINITE
        trace = Trace(reading, self.ledger, self._layer_names, is_exact=is_broken and not self._is_ruined)
        self._is_ruined |= is_broken
        study = self._new_study(self.evidence.steps, facts.curve, value, facts.place)
        studying.fill_forward(study, trace, reading, is_new)
        if len(self.evidence.samples) == 0 and studying.is_trained_already(study):
            for each in self.evidence.parameters:
                each.is_fresh = False
        self.evidence.samples.append(study)
        loop.studies += 1
        if facts.count >= loop.next_sample:
            loop.next_sample = facts.count + schedule.gap(
                facts.count, sum(each.multiply_adds for each in trace.vertices)
            )
        facts.reaches_input |= trace.reaches_input
        find_blockages(reading, self.ledger, trace.by_place, study.number)
        if not self._is_ruined:
            studying.find_alike(study, trace)
            # Behind a layer that starts at zero, no output moves until the first updates.
            was_hidden = loop.studies == 3 and any(each.is_constant for each in self.ledger.accounts.values())
            if is_new or was_hidden:
                with suppress(IndexError):  # a changed input need not be a valid one
                    studying.run_probes(study, trace, reading)
        return study, trace

    def _after_study(self, loop: Loop, study: Study, trace: Trace, scale: Tensor | None) -> None:
        reached = self.ledger.reached
        gradients = (each.tensor._grad for each in reached if each.tensor._grad is not None)
        if scale is None or all(map(studying.is_finite, gradients)):
            snapshot = Snapshot(study, reached, 1 if scale is None else float(scale))
            self._snapshots = [*self._snapshots[-3:], (snapshot, 0)]
        else:  # the step will be skipped, and its gradients tell of the scale alone
            for vertex in trace.vertices:
                vertex.outputs[0].grad = None
        self.ledger.review()
        loop.is_tame = studying.is_tame(trace) and self._has_plain_history
        if not self._is_ruined:
            covered = studying.covered_parameters(trace)
            exposed = (
                each.tensor
                for key, each in self.ledger.accounts.items()
                if trace.by_id.get(key) not in covered
            )
            loop.sentinels = GradientCheck([tensor for tensor in exposed if tensor._edge is not None])
        schedule.thin_graphs(self.evidence)

    def trace_gradient(self, loop: Loop, loss: Tensor, value: float) -> None:
        """Find where a gradient stopped being finite, before an update spreads it."""
        loop.sentinels = None
        if self._is_ruined:
            return
        self._is_ruined = True
        with self._on_the_side():
            study = self._new_study(self.evidence.steps, loop.facts.curve, value, loop.facts.place)
            reading = Reading(self.transcript, self.names, self._loss_on_tape(loss))
            studying.find_spoilers(study, Trace(reading, self.ledger, self._layer_names, is_exact=True))
            self.evidence.samples.append(study)

    def finish(self) -> None:
        with self._on_the_side():
            self._settle()
            reading = self._read()
            self.ledger.review()
            if not self._is_ruined and self.evidence.state != "interrupted":
                self._check_last_result(reading)
        self.transcript.clear()

    def _check_last_result(self, reading: Reading) -> None:
        """A loop may stop at a NaN before it calls backward(), or a loss may refuse one."""
        tracked = [(place, 0) for place, entry in enumerate(reading.entries) if entry.node is not None]
        if not self.transcript.is_whole:
            checked = (x for place in range(len(reading.entries)) for x in reading.from_outside(place))
            results = [
                each for each in (self.transcript.last_result, *checked) if each is not None and each.grad_fn
            ]
            tracked = [self._loss_on_tape(each) for each in results[-1:] if not studying.is_finite(each)]
        reading = Reading(self.transcript, self.names, tracked[-1] if tracked else None)
        figures = measure(reading.flow.value(reading.loss)) if reading.needed else None
        if not (figures and (figures.nans or figures.infinities == figures.elements == 1)):  # masks hold -inf
            return
        curve = next(iter(self.evidence.losses), "loss")
        study = self._new_study(
            self.evidence.steps + 1, curve, math.nan, reading.site(max(reading.needed)).called
        )
        studying.fill_forward(study, Trace(reading, self.ledger, self._layer_names, True), reading, False)
        self.evidence.samples.append(study)
