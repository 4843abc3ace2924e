"""Decides which backward passes get a close look, and gives it to them.

The schedule counts passes, never seconds, so a run has the same findings on any machine.
"""

from __future__ import annotations

import math
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from inbook._tensor import Tensor
from inbook.autograd.engine import ancestors
from inbook.autograd.grad_mode import no_grad
from inbook.core.node import Node
from inbook.core.source import LayerNames
from inbook.core.state import observed_by
from inbook.diagnose import studying
from inbook.diagnose.evidence import CallFacts, PassFacts, Study
from inbook.diagnose.inspection import Call, Inspection, LossCall, Read
from inbook.diagnose.layers import Snapshot
from inbook.diagnose.ledger import Ledger
from inbook.diagnose.record import Curve, Place
from inbook.diagnose.retention import SUSPICIOUS, Retention
from inbook.diagnose.tracing import Trace
from inbook.graph.statistics import distances
from inbook.graph.tape import Dataflow, Operand, Tape, place_of
from inbook.nn import Module

FIRST_AUDITS = 48  # passes that the ledger follows from the start, and after a change of mode
LONGEST_ACCUMULATION = 512  # passes that it waits for an update
MOST_SURPRISES = 6  # samples that a leap in the loss can add
MOST_VERTICES = 100_000  # in all the graphs that are kept
LIGHT_WORK = 1 << 20  # elements computed in a forward pass; below it, steps are quick enough for more samples


def _gap(count: int, is_light: bool) -> int:
    """The passes until the next sample. A million get about 130 samples."""
    early = count // 3 + 1 if is_light else count + 1
    return min(early, max(128, count // 8 if count < 8192 else count // 16))


@dataclass(eq=False)
class Loop:
    """A line that calls backward(), as every step needs it."""

    facts: PassFacts
    curve: Curve
    retention: Retention
    step: int  # the last that it ran in
    next_sample: int = 0
    lowest: float = -1e308  # a loss outside these is looked at
    highest: float = 1e308
    surprises: int = 0
    studies: int = 0
    history: int = 0  # nodes from before the tape, at the last sample
    sentinels: list[Tensor] = field(default_factory=list)  # whose gradients would show any NaN


class Sampler:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.names, self.evidence = ledger, ledger.names, ledger.evidence
        self.tape = Tape(self.clear)
        self.calls: list[Call] = []
        self.losses: list[LossCall] = []
        self.reads: list[Read] = []
        self.has_news = False  # a call on the tape is yet to be examined
        self.audits = FIRST_AUDITS  # passes left
        self.is_ruined = False  # a NaN has been traced, and every later one follows from it
        self._snapshots: list[tuple[Snapshot, int]] = []
        self._output: weakref.ref[Node] | None = None
        self._layer_names = LayerNames()
        self._held: dict[int, int] = {}
        self._counted = 0
        self._studied_calls: set[CallFacts] = set()
        self._has_failed = False

    # The tape

    def forget(self) -> None:
        self.tape.clear()
        self.calls, self.losses, self.reads, self.has_news = [], [], [], False
        if self._counted:
            self._held, self._counted = {}, 0

    def clear(self) -> None:
        """Examine any new calls, and empty the tape, though no backward() has come."""
        if self.has_news:
            with observed_by(None), self._on_the_side():
                # Calls with gradients may be on their way to one backward() for all.
                self.calls = [call for call in self.calls if not call.facts.has_gradient]
                self._inspect(None)
        self.forget()

    def held_bytes(self) -> int:
        for entry in self.tape.entries[self._counted :]:
            for operand in entry.operands:
                if isinstance(operand, Tensor) and id(operand) not in self.ledger.accounts:
                    self._held[id(operand._array.storage)] = operand._array.layout.nbytes
        self._counted = len(self.tape.entries)
        return sum(self._held.values()) - max(
            self._held.values(), default=0
        )  # the largest may be all the data

    def note_output(self, node: Node) -> None:
        self._output = weakref.ref(node)

    def describe_call(self, module: Module, place: Place, has_gradient: bool) -> CallFacts:
        home, sleepers = self.names.meet(module), []
        self.ledger.take_on_newcomers()
        for layer in () if module.training else module.modules():
            rate = getattr(layer, "p" if "Dropout" in type(layer).__name__ else "dropout", 0)
            is_norm = "BatchNorm" in type(layer).__name__ and getattr(layer, "track_running_stats", False)
            if not layer.training and (is_norm or (isinstance(rate, float) and rate > 0)):
                is_frozen = is_norm and not any(each.requires_grad for each in layer.parameters())
                sleepers.append((self.names.meet(layer).name, type(layer).__name__, is_frozen))
        parameters = {
            account.facts.name
            for each in module.parameters()
            if (account := self.ledger.accounts.get(id(each)))
        }
        facts = CallFacts(
            home.name or home.model,
            place,
            module.training,
            has_gradient,
            self.evidence.steps,
            sleepers,
            parameters,
        )
        self.evidence.calls.append(facts)
        return facts

    @contextmanager
    def _on_the_side(self) -> Iterator[None]:
        """Hours of training are worth more than one sample, so a failure here is a warning."""
        try:
            with no_grad():
                yield
        except Exception as error:
            if not self._has_failed:
                self._has_failed = True
                message = f"watch could not study step {self.evidence.steps}, and may miss faults: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _inspect(self, loss: Operand) -> Inspection:
        inspection = Inspection(Dataflow(self.tape), self.ledger, self.calls, self.losses, self.reads, loss)
        if self.has_news:
            inspection.examine_calls()
            inspection.examine_parameters({}, 0, has_loss=False)
        return inspection

    # Backward

    def backward(self, loop: Loop, loss: Tensor, value: float, backward: Any, roots: Any) -> None:
        """Run a pass that is audited, or sampled, or both."""
        trace = study = None
        with self._on_the_side():
            self._settle()
            is_due = self._is_due(loop, value)
            if is_due or self.has_news or self._lacks_a_line(loop):
                inspection = self._inspect(self.tape.refer(loss))
                if self._lacks_a_line(loop) and (carrier := inspection.carrier()):
                    loop.facts.kept_at, loop.facts.kept_by = carrier, "sum"
                fresh = {
                    call.facts for call in self.calls if inspection.feeds_loss(call)
                } - self._studied_calls
                self._studied_calls |= fresh
                if is_due or any(each.has_gradient for each in fresh):
                    study, trace = self._study(loop, loss, value, inspection, bool(fresh))
                    backward.receive = studying.measuring(trace, backward.receive)
        backward.run(roots)
        with self._on_the_side():
            self.ledger.after_backward(loop.facts)
            if study and trace:
                self._after_study(loop, study, trace)
            node = self._output and self._output()
            if loop.facts.count < FIRST_AUDITS and (node := node or (loss._edge and loss._edge[0])):
                loop.retention.follow(node)
            else:
                loop.retention.stop()
            self._output = None
            self.audits = max(self.audits - 1, 2 * bool(study), bool(self._snapshots))
            if not self.audits:
                self.ledger.last_pass = None

    def _lacks_a_line(self, loop: Loop) -> bool:
        facts = loop.facts
        return facts.kept_graphs >= SUSPICIOUS and facts.kept_at is None and facts.count < FIRST_AUDITS

    def _settle(self) -> None:
        self.ledger.before_backward()
        self._snapshots = [
            (snapshot, waited + 1)
            for snapshot, waited in self._snapshots
            if not snapshot.is_settled() and waited < LONGEST_ACCUMULATION
        ]

    def _is_due(self, loop: Loop, value: float) -> bool:
        if not math.isfinite(value):
            return not self.is_ruined or loop.facts.count >= loop.next_sample
        if not loop.lowest <= value <= loop.highest:
            loop.surprises += 1
            return True
        return loop.facts.count >= loop.next_sample

    def _new_study(self, loop: Loop, value: float) -> Study:
        evidence = self.evidence
        return Study(
            evidence.steps, loop.facts.curve, value, loop.facts.place, [], None, len(evidence.samples)
        )

    def _study(
        self, loop: Loop, loss: Tensor, value: float, inspection: Inspection, is_new: bool
    ) -> tuple[Study, Trace]:
        is_broken = not math.isfinite(value)
        flow, count = inspection.flow, loop.facts.count
        work = sum(flow.entries[place].layout.numel for place in inspection.needed)
        if count >= loop.next_sample:
            loop.next_sample = count + _gap(count, work < LIGHT_WORK)
        if not is_broken:
            loop.highest = (
                1e308
                if loop.surprises >= MOST_SURPRISES or value <= 0
                else 4 * max(value, loop.curve.values[0])
            )
        trace = Trace(
            flow, self.tape.refer(loss), self.ledger, self._layer_names, is_broken and not self.is_ruined
        )
        self.is_ruined |= is_broken
        study = self._new_study(loop, value)
        studying.fill_forward(study, trace, inspection, is_new or not loop.studies)
        self.evidence.samples.append(study)
        loop.studies += 1
        loop.facts.reaches_input |= trace.reaches_input
        if not self.is_ruined:
            studying.find_alike(study, trace)
            # With a head that starts at zero, no output moves until the first update.
            if (
                is_new
                or loop.studies == 1
                or (loop.studies == 3 and any(a.is_constant for a in self.ledger.accounts.values()))
            ):
                studying.run_probes(study, trace, inspection)
        inspection.examine_parameters(trace.by_place, study.number, has_loss=True)
        if count < FIRST_AUDITS:
            self._measure_history(loop, trace)
        return study, trace

    def _measure_history(self, loop: Loop, trace: Trace) -> None:
        """A state that is carried from step to step, and never detached, makes the graph ever longer."""
        carried = [
            x._edge[0]
            for place in trace.places
            for x in trace.flow.entries[place].operands
            if isinstance(x, Tensor) and x.grad_fn is not None and x._edge
        ]
        length = len(ancestors(carried))
        if length > loop.history > 0 and loop.facts.kept_graphs >= SUSPICIOUS and loop.facts.kept_at is None:
            loop.facts.kept_at, loop.facts.kept_by = loop.facts.place, "history"
        loop.history = length

    def _after_study(self, loop: Loop, study: Study, trace: Trace) -> None:
        accounts = self.ledger.accounts
        self._snapshots = [*self._snapshots[-3:], (Snapshot(study, self.ledger.reached), 0)]
        self.ledger.review()
        if not self.is_ruined:
            covered = _covered_by_biases(trace)
            loop.sentinels = [
                account.tensor
                for key, account in accounts.items()
                if trace.by_id.get(key) not in covered and account.tensor._edge is not None
            ]
        self._thin_graphs()

    def _thin_graphs(self) -> None:
        """Drop the graphs that lie closest together, but not the first, nor those of a NaN."""
        kept = [study for study in self.evidence.studies if study.graph]
        while sum(len(study.vertices) for study in kept) > MOST_VERTICES:
            needed = {id(study) for study in self.evidence.structures()}
            spare = [
                (later.step - earlier.step, study.number)
                for earlier, study, later in zip(kept, kept[1:], kept[2:], strict=False)
                if id(study) not in needed
                and study.spoilers is None
                and (math.isfinite(study.loss) or not math.isfinite(earlier.loss))
            ]
            if not spare:
                return
            self.evidence.samples[min(spare)[1]].graph = None
            kept = [study for study in kept if study.graph]

    def trace_gradient(self, loop: Loop, loss: Tensor, value: float) -> None:
        """Find where a gradient stopped being finite, before an update spreads it."""
        loop.sentinels = []
        if self.is_ruined:
            return
        self.is_ruined = True
        with self._on_the_side():
            study, operand = self._new_study(loop, value), self.tape.refer(loss)
            trace = Trace(Dataflow(self.tape), operand, self.ledger, self._layer_names, is_exact=True)
            studying.find_spoilers(study, trace)
            self.evidence.samples.append(study)

    def finish(self) -> None:
        """A loop may stop at a NaN before it calls backward(), so the last loss on the tape is checked."""
        with self._on_the_side():
            self._settle()
            self.ledger.review()
            last = max((loss.start for loss in self.losses), default=None)
            flow = self._inspect(None).flow
            tracked = [place for place, entry in enumerate(flow.entries) if entry.node is not None]
            if not self.is_ruined and last is not None and tracked and self.evidence.state != "interrupted":
                self._check_unused_loss(flow, (tracked[-1], 0))
        self.forget()

    def _check_unused_loss(self, flow: Dataflow, loss: Operand) -> None:
        if place_of(loss) is None or math.isfinite(distances([flow.value(loss)._array])[0]):
            return
        place = self.names.place(flow.entries[loss[0]].origin[1])
        study = Study(self.evidence.steps + 1, "loss", math.nan, place, [], None, len(self.evidence.samples))
        inspection = Inspection(flow, self.ledger, self.calls, self.losses, self.reads, loss)
        studying.fill_forward(
            study, Trace(flow, loss, self.ledger, self._layer_names, True), inspection, False
        )
        self.evidence.samples.append(study)


def _covered_by_biases(trace: Trace) -> set[int]:
    """Weights whose gradient can't be NaN unless that of a bias is too, which is far quicker to check."""
    covered, exposed = set(), set()
    for vertex in trace.vertices:
        sources = [edge.vertex for edge in vertex.inputs]
        has_bias = (
            vertex.name in ("linear", "conv2d")
            and len(sources) == 3
            and trace.vertices[sources[2]].kind == "parameter"
        )
        for position, source in enumerate(sources):
            (covered if has_bias and position == 1 else exposed).add(source)
    return covered - exposed
