"""Listens to a training loop. Most steps must cost next to nothing; the others go to `Sampler`."""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from time import perf_counter
from typing import Any

from inbook._tensor import Tensor
from inbook.core.node import scaling_of
from inbook.core.source import Source, calling_source, is_inbooks
from inbook.core.state import current, observed_by
from inbook.core.tensor_base import TensorBase
from inbook.diagnose.calls import describe_call
from inbook.diagnose.evidence import CallFacts, Evidence, OptimizerFacts, PassFacts
from inbook.diagnose.interrupts import LONGEST_WAIT, Interrupts
from inbook.diagnose.ledger import Ledger
from inbook.diagnose.naming import Names
from inbook.diagnose.ranks import RankClock
from inbook.diagnose.record import Curve
from inbook.diagnose.retention import Retention
from inbook.diagnose.sampler import Loop, Sampler
from inbook.diagnose.transcript import Call, LossCall, Read
from inbook.graph.statistics import measure
from inbook.graph.tape import MOST_ENTRIES
from inbook.graph.undoing import tensors_in
from inbook.nn import Module
from inbook.ops.exchange import item

MOST_LOSSES = 16  # lines that call backward(); any more share the last curve
MOST_CALLERS = 256  # of models; any more go unexamined
MOST_OPTIMIZERS = 16


def _numbered(name: str, taken: Mapping[str, object]) -> str:
    return f"{name} {len(taken) + 1}" if taken else name


class Watcher:
    """A `Listener`. `refresh` is called between steps, and returns how long to wait before the next call."""

    def __init__(
        self, subjects: Sequence[Module | Tensor], variables: Mapping[str, Any], refresh: Callable[[], float]
    ) -> None:
        self.names = Names(subjects, variables)
        self.evidence = Evidence(self.names.title)
        self.ledger = Ledger(self.names, self.evidence)
        self.sampler = Sampler(self.ledger)
        self.transcript = self.sampler.transcript
        self.tape = self.transcript.tape
        self.interrupts = Interrupts()
        self.refresh, self._next_refresh = refresh, 0.0
        self.state = current.state
        self._loops: dict[object, Loop] = {}
        self._callers: dict[object, CallFacts] = {}
        self._optimizers: dict[int, tuple[Any, OptimizerFacts]] = {}
        self._last_batch: tuple[Any, int] | None = None
        self._epochs: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._subjects = set(map(id, subjects))
        self._most_calls = 0

    def start(self) -> None:
        self.interrupts.install()
        self._started = perf_counter()
        self._next_refresh = self._started + 0.1
        self._rank_clock = RankClock(self.evidence)
        self._outer = self.state.observer
        self.state.observer, self.state.listener = self.tape.note, self

    def stop(self) -> None:
        self.state.observer, self.state.listener = self._outer, None
        self.interrupts.is_held, self.interrupts.is_stepping = True, False
        for loop in self.sampler.loops:
            loop.retention.stop()
        with observed_by(None):
            self.sampler.finish()
        self.catch_up()
        self._rank_clock.stop()

    def catch_up(self) -> None:
        """Bring the evidence up to date."""
        self.evidence.seconds = perf_counter() - self._started
        self._rank_clock.catch_up()
        self.ledger.close_books()
        if self._last_batch:
            loader, number = self._last_batch
            is_sized = hasattr(loader.dataset, "__len__")
            self.evidence.epoch = self._epochs.get(loader, 1), number, len(loader) if is_sized else None

    # Forward

    def on_call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], hooked: Any) -> Any:
        interrupts, transcript, state = self.interrupts, self.transcript, self.state
        interrupts.is_held = False
        if interrupts.pending and not interrupts.is_stepping:
            interrupts.deliver()
        if module._modules or module._parameters or id(module) in self._subjects:  # not a loss, say
            frame = sys._getframe(2)
            key = id(module), module.training, state.grad_enabled, id(frame.f_code), frame.f_lasti
            facts = self._callers.get(key) or self._new_caller(key, module, calling_source())
            facts.count += 1
            transcript.count += 1
            if not transcript.count & 7:
                self.sampler.bound_transcript()
            # More calls than ever before between two backward passes: some of them may feed no loss.
            if facts.examined < 2 or transcript.count > self._most_calls:
                transcript.has_news, state.observer = True, self.tape.note
                facts.has_branches |= any(type(each) in (int, str) for each in (*args, *kwargs.values()))
            if state.observer is not None:
                run = hooked or functools.partial(module.forward, *args, **kwargs)
                return self._note_call(facts, tensors_in(args, kwargs), run)
        return hooked() if hooked else module.forward(*args, **kwargs)

    def _note_call(self, facts: CallFacts, given: list[Tensor], run: Callable[[], Any]) -> Any:
        tape, entries = self.tape, self.tape.entries
        arguments, start = [*map(tape.refer, given)], len(entries)
        result = run()
        results = tensors_in(
            result if isinstance(result, TensorBase) else getattr(result, "__dict__", result)
        )
        if entries is tape.entries:  # or it was cleared on the way
            self.transcript.calls.append(
                Call(facts, arguments, [*map(tape.refer, results)], start, len(entries))
            )
        if self.sampler.audits and results and results[0]._edge:
            self.sampler.output = weakref.ref(results[0]._edge[0])
        return result

    def _new_caller(self, key: tuple[Any, ...], module: Module, source: Source) -> CallFacts:
        if len(self._callers) >= MOST_CALLERS:
            return CallFacts("", self.names.place(source), True, False, 0, [], set(), examined=2)
        # One line has several offsets, since Python rewrites the instructions of a hot loop.
        line = (*key[:3], self.names.place(source))
        if line not in self._callers:
            self._callers[line] = describe_call(self.ledger, module, line[-1], self.state.grad_enabled)
        if key[3] == id(source[0]):  # or inbook made the call, for any of the user's lines
            self._callers[key] = self._callers[line]
        return self._callers[line]

    def on_loss(self, function: str, input: Tensor, target: Tensor) -> None:
        transcript = self.transcript
        transcript.count += 1
        if not transcript.count & 7:
            self.sampler.bound_transcript()
        if self.state.observer is None:
            transcript.last_result = input
        else:
            transcript.losses.append(
                LossCall(function, calling_source(), *map(self.tape.refer, (input, target)))
            )

    def on_alias(self, alias: TensorBase, original: TensorBase) -> None:
        self.tape.note_alias(alias, original)

    def on_read(self, tensor: TensorBase) -> None:
        if self.state.observer is None:
            if (
                tensor._edge is not None and not self.interrupts.is_held
            ):  # a look at the loss, before backward()
                self.transcript.last_result = tensor
        elif len(self.transcript.reads) < MOST_ENTRIES:
            operand, is_in_forward = self.tape.refer(tensor), self.state.scope is not None
            if type(operand) is tuple or is_in_forward:
                self.transcript.reads.append(
                    Read(operand, calling_source(), len(self.tape.entries), is_in_forward)
                )

    def on_batch(self, loader: Any, number: int) -> None:
        if number == 1:
            self._epochs[loader] = self._epochs.get(loader, 0) + 1
        self._last_batch = loader, number

    # Backward

    def on_backward(self, outputs: Sequence[Tensor], backward: Any, roots: Any) -> None:
        state, sampler, interrupts = self.state, self.sampler, self.interrupts
        if interrupts.pending and not interrupts.is_stepping:
            interrupts.deliver()
        if not outputs:
            return
        interrupts.is_held, observer, transcript = True, state.observer, self.transcript
        try:
            state.observer = state.listener = None
            loss, scale = scaling_of(outputs[0]) or (outputs[0], None)
            value = item(loss) if loss._array.layout.numel == 1 else measure(loss).mean
            made = loss._origin[1]
            # With no observer there is one loss so far, so its own line is enough to know it by.
            loop = self._loops.get((id(made[0]), made[1])) if observer is None else None
            loop = loop or self._loop_at(calling_source(), made)
            self._count_pass(loop, value)
            if observer is not None or not -math.inf < value <= loop.highest:
                if transcript.count > self._most_calls:
                    self._most_calls = 2 * transcript.count
                loop.facts.is_in_closure = interrupts.is_stepping
                sampler.backward(loop, loss, value, backward, roots, scale)
            else:
                backward.run(roots)
            # As many nodes as in the last pass that was noted are taken for the same ops.
            node = roots[0][0][0].sequence
            is_safe = observer is None and loop.is_tame and node - loop.last_node == loop.nodes
            loop.last_node, loop.nodes = node, node - loop.last_node if observer else loop.nodes
            is_spoiled = not is_safe and loop.sentinels and not loop.sentinels.passes(state.context)
            # A `GradScaler` expects overflows, until it has no scale left to blame.
            if is_spoiled and (scale is None or item(scale) <= 1):
                sampler.trace_gradient(loop, loss, value)
            if self.ledger.waiting:
                self.ledger.check_waiting()
            loop.facts.count += 1
            if observer is None and not sampler.audits and loop.facts.count < loop.next_sample:
                transcript.clear_unnoted()
            else:
                observer = self.tape.note if sampler.plan_next_pass(loop) else None
            if perf_counter() >= self._next_refresh:
                self._refresh()
        finally:
            state.observer, state.listener = observer, self

    def _count_pass(self, loop: Loop, value: float) -> None:
        evidence = self.evidence
        if loop.step == evidence.steps:
            evidence.steps += 1
        else:
            loop.facts.shared_steps += 1
        loop.step = evidence.steps
        loop.curve._add(evidence.steps, value)

    def _loop_at(self, source: Source, made: Source) -> Loop:
        evidence, place = self.evidence, self.names.place(source)
        lines = place, self.names.place(made)
        if lines not in self._loops and len(evidence.passes) < MOST_LOSSES:
            facts = PassFacts(_numbered("loss", evidence.losses), place)
            evidence.passes.append(facts)
            evidence.losses[facts.curve] = curve = Curve(place)
            step = 0 if len(evidence.passes) == 1 else -1  # a second loss joins the step that is under way
            self._loops[lines] = Loop(facts, curve, Retention(facts, self.names), step)
            self.sampler.loops.append(self._loops[lines])
        loop = self._loops[id(made[0]), made[1]] = self._loops.get(lines) or self.sampler.loops[-1]
        return loop

    def _refresh(self) -> None:
        self._next_refresh = perf_counter() + self.refresh()

    def on_gradient_read(self) -> None:
        if self.sampler.audits and not self.interrupts.is_stepping:
            self.evidence.gradients_are_read |= not is_inbooks(sys._getframe(2).f_code)

    def on_gradient_set(self, is_cleared: bool, optimizer: Any = None) -> None:
        if not is_cleared:
            self.evidence.gradients_are_set = True
        elif self.ledger.last_pass:
            self.ledger.note_clearing(
                self.names.place(calling_source()), _parameters_of(optimizer) if optimizer else []
            )

    def on_grad(self, outputs: Sequence[Tensor]) -> None:
        self.interrupts.is_held = self.state.scope is None  # an update by hand may follow
        if self.state.observer is not None and len(self.transcript.differentiated) < MOST_ENTRIES:
            self.transcript.differentiated += map(self.tape.refer, outputs)

    # Compiled steps

    @property
    def passes(self) -> int:
        return sum(loop.facts.count for loop in self.sampler.loops)

    def orders_for_replay(self) -> tuple[float, bool] | None:
        sampler, interrupts = self.sampler, self.interrupts
        if sampler.audits or len(sampler.loops) != 1 or interrupts.is_stepping or self.transcript.count:
            return None
        loop = sampler.loops[0]
        if loop.facts.count + 1 >= loop.next_sample:  # this pass must prepare for a sample
            return None
        if interrupts.pending:
            interrupts.deliver()
        interrupts.is_held = True
        return loop.highest, not loop.is_tame and loop.sentinels is not None

    def on_replayed(self, backward: Source, made: Source, loss: float, optimizers: Sequence[Any]) -> None:
        with observed_by(None):
            loop = self._loops.get((id(made[0]), made[1])) or self._loop_at(backward, made)
            for call in set(self._callers.values()):
                call.count += 2 * call.count >= self.evidence.steps  # one made at most steps is made in these
            self._count_pass(loop, loss)
            loop.facts.count += 1
            for optimizer in optimizers:
                self._count_step(optimizer)
            if self.ledger.waiting:
                self.ledger.check_waiting()
            if perf_counter() >= self._next_refresh:
                self._refresh()

    # Updates

    def on_step(self, optimizer: Any, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        interrupts, state = self.interrupts, self.state
        if interrupts.is_stepping:  # a subclass's call of its base, or a wrapper's of what it wraps
            return step(optimizer, *args, **kwargs)
        facts, observer = self._count_step(optimizer), state.observer
        try:
            interrupts.is_stepping = True
            if args or kwargs:  # a closure, whose passes are watched like any others
                result = step(optimizer, *args, **kwargs)
                observer = state.observer
            state.observer = state.listener = None
            if self.ledger.last_pass:
                self.ledger.at_step(facts, _parameters_of(optimizer))
            if not (args or kwargs):
                result = step(optimizer)
        finally:
            interrupts.is_stepping, state.observer, state.listener = False, observer, self
        if interrupts.pending and interrupts.is_overdue():
            interrupts.deliver()
        return result

    def _count_step(self, optimizer: Any) -> OptimizerFacts:
        facts = (self._optimizers.get(id(optimizer)) or self._new_optimizer(optimizer))[1]
        facts.steps += 1
        self.interrupts.patience = LONGEST_WAIT
        rate = optimizer.param_groups[-1].get("lr")
        if rate is not None and (not facts.rate.values or rate != facts.last_rate):
            facts.last_rate = float(rate)
            facts.rate._add(self.evidence.steps, facts.last_rate)
        return facts

    def _new_optimizer(self, optimizer: Any) -> tuple[Any, OptimizerFacts]:
        evidence, stepped = self.evidence, self.names.place(calling_source())
        built, kind = self.names.built(optimizer) or stepped, type(optimizer).__name__
        # One that is made afresh in a loop counts as the same.
        facts = next(
            (each for each in evidence.steppers if (each.built, each.stepped) == (built, stepped)), None
        )
        if facts is None and len(evidence.steppers) < MOST_OPTIMIZERS:
            facts = OptimizerFacts(kind, built, stepped, getattr(optimizer, "_birth", 0), Curve(built))
            evidence.steppers.append(facts)
            evidence.rates[_numbered("lr", evidence.rates)] = facts.rate
            rate = optimizer.param_groups[-1].get("lr")
            described = kind if rate is None else f"{kind}, lr {float(rate):.3g}"
            evidence.optimizers = "; ".join(filter(None, (evidence.optimizers, described)))
        facts = facts or evidence.steppers[-1]
        if len(self._optimizers) >= MOST_OPTIMIZERS:
            del self._optimizers[next(iter(self._optimizers))]
        self._optimizers[id(optimizer)] = optimizer, facts
        self.ledger.enrol(facts, _parameters_of(optimizer))
        return optimizer, facts


def _parameters_of(optimizer: Any) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
