"""What followed the last backward(): a tape of ops, and the calls, losses and reads among them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from inbook._tensor import Tensor
from inbook.core.op import Kind
from inbook.core.source import Source
from inbook.diagnose.evidence import CallFacts, Site
from inbook.diagnose.naming import Names
from inbook.graph.tape import Dataflow, Operand, Tape, place_of

BY_CLASSES = ("cross_entropy", "nll_loss")


class Call(NamedTuple):
    """One call of a model from outside any other."""

    facts: CallFacts
    arguments: list[Operand]
    results: list[Operand]
    start: int  # places on the tape
    end: int


class LossCall(NamedTuple):
    function: str
    source: Source
    input: Operand
    target: Operand
    classes: int | None = None  # the dimension of a softmax's


class Read(NamedTuple):
    """A tensor's values went to Python or NumPy."""

    operand: Operand
    source: Source
    place: int
    is_in_forward: bool


class Transcript:
    def __init__(self, when_long: Callable[[], None]) -> None:
        self.tape = Tape(when_long)
        self.clear()

    def clear(self) -> None:
        self.tape.clear()
        self.calls: list[Call] = []
        self.losses: list[LossCall] = []
        self.reads: list[Read] = []
        self.differentiated: list[Operand] = []  # by `autograd.grad`
        self.has_news = False  # one of the calls is of a kind that is yet to be examined
        self.count = 0  # of calls and losses, including any that were not noted
        self.last_result: Any = None  # that was given to a loss or read, while ops were not noted
        self.is_whole = True  # every op is on the tape
        self._held: dict[int, int] = {}
        self._counted = 0, 0

    def clear_unnoted(self) -> None:
        """`clear`, but quicker, after a pass whose ops were not noted."""
        if self.tape.entries or self._held:
            self.clear()
        self.tape.data.clear()
        self.count, self.last_result, self.is_whole, self._counted = 0, None, False, (0, 0)

    def held_bytes(self) -> int:
        """Of the batches that the tape keeps alive, but for the largest, which may be the whole data set."""
        entries, data = self.tape.entries, self.tape.data
        operands = [each for entry in entries[self._counted[0] :] for each in entry.operands]
        for operand in (*operands, *itertools.islice(reversed(data.values()), len(data) - self._counted[1])):
            if isinstance(operand, Tensor) and operand._leaf is None:
                self._held[id(operand._array.storage)] = operand._array.layout.nbytes
        self._counted = len(entries), len(data)
        return sum(self._held.values()) - max(self._held.values(), default=0)


class Reading:
    """A transcript with its dataflow worked out, and the entries that led to a loss, if there is one."""

    def __init__(self, transcript: Transcript, names: Names, loss: Operand = None) -> None:
        self.flow, self.entries = Dataflow(transcript.tape), transcript.tape.entries
        self.calls, self.losses, self.reads = transcript.calls, transcript.losses, transcript.reads
        self.layout_of, self.names, self.loss = transcript.tape.layout_of, names, loss
        self.needed = set(self.flow.leading_to([loss]))
        self.differentiated = set(self.flow.leading_to(transcript.differentiated))

    def site(self, place: int) -> Site:
        entry = self.entries[place]
        return self.names.site(entry.origin[1], entry.scope)

    def feeds_loss(self, call: Call) -> bool:
        return any(place_of(result) in self.needed for result in call.results)

    def used_losses(self) -> list[LossCall]:
        """The loss functions that were called; or else, of a loss by hand, the softmax that it ends with."""
        if called := [loss for loss in self.losses if place_of(loss.input) in self.needed]:
            return [loss._replace(classes=1) if loss.function in BY_CLASSES else loss for loss in called]
        picks: list[Operand] = []
        for place in sorted(self.needed, reverse=True):
            entry = self.entries[place]
            if entry.op and entry.op.kind in (Kind.PRODUCT, Kind.FUSED) and "softmax" not in entry.name:
                break
            if entry.name in ("gather", "index") and entry.node is not None:
                picks = entry.operands[-1:]
            if "softmax" in entry.name and entry.node is not None:
                scores = entry.operands[0]
                return [
                    LossCall(entry.name, entry.origin[1], scores, [*picks, scores][0], entry.attributes[0])
                ]
        return []

    def is_late(self) -> bool:
        """Whether part of the loss's history was made before the last backward()."""
        starts = [tensor for place in self.needed for tensor in self.from_outside(place)]
        return any(isinstance(each, Tensor) and each.grad_fn for each in (*starts, self.loss))

    def from_outside(self, place: int) -> Iterator[Tensor]:
        return (operand for operand in self.entries[place].operands if isinstance(operand, Tensor))

    def after(self, call: Call) -> set[int]:
        """The call's results, and the entries that depend on them."""
        made = [result for result in call.results if place_of(result) is not None]
        return self.flow.following(made, range(call.end, len(self.entries)))
