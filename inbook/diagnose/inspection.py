"""Reads a tape for what a loss's graph leaves out: results that went elsewhere, or nowhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inbook._tensor import Tensor
from inbook.autograd.engine import ancestors
from inbook.core.node import Leaf
from inbook.core.source import Source
from inbook.diagnose.evidence import Blockage, CallFacts
from inbook.diagnose.ledger import Ledger, memory_of
from inbook.diagnose.record import Place
from inbook.graph.tape import Dataflow, Entry, Operand, place_of

FLAT_OPS = {"round", "sign", "floor", "ceil", "trunc"}  # their gradient is zero everywhere
_FROM_DATA = {"tensor", "as_tensor", "asarray", "from_numpy", "Tensor", "FloatTensor", "DoubleTensor"}
_COMPARISONS = {"eq", "ne", "sub", "gather", "index"}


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
    start: int


class Read(NamedTuple):
    """A tensor's values went to Python or NumPy."""

    operand: Operand
    source: Source
    place: int
    is_in_forward: bool


def _same(first: Operand, second: Operand) -> bool:
    return first == second if type(first) is tuple and type(second) is tuple else first is second


def _outside(entry: Entry) -> Iterator[Tensor]:
    return (operand for operand in entry.operands if isinstance(operand, Tensor))


def _has_history(tensor: Tensor) -> bool:
    return tensor._edge is not None and type(tensor._edge[0]) is not Leaf


class Inspection:
    def __init__(
        self,
        flow: Dataflow,
        ledger: Ledger,
        calls: Sequence[Call],
        losses: Sequence[LossCall],
        reads: Sequence[Read],
        loss: Operand,
    ) -> None:
        self.flow, self.entries, self.ledger, self.names = flow, flow.entries, ledger, ledger.names
        self.calls, self.losses, self.reads = calls, losses, reads
        self.needed = set(flow.leading_to([loss]))

    def _line(self, place: int) -> Place:
        entry = self.entries[place]
        return self.names.site(entry.origin[1], entry.scope).place

    def feeds_loss(self, call: Call) -> bool:
        return any(place_of(result) in self.needed for result in call.results)

    # Calls

    def examine_calls(self) -> None:
        seen: dict[CallFacts, Call] = {}
        trained = [
            argument for call in self.calls if self.feeds_loss(call) for argument in call.arguments[:1]
        ]
        for call in self.calls:
            facts = call.facts
            if facts in seen:
                facts.is_repeated |= bool(call.arguments) and all(
                    map(_same, call.arguments, seen[facts].arguments)
                )
                continue
            seen[facts] = call
            facts.examined += 1
            facts.feeds_loss |= self.feeds_loss(call)
            facts.has_branches |= any(
                read.is_in_forward and call.start <= read.place <= call.end for read in self.reads
            )
            facts.reads_instead = facts.reads_instead or self._read_instead(call)
            self._find_random_op(call)
            if not self.feeds_loss(call):
                facts.is_training_batch |= any(_same(a, b) for a in call.arguments[:1] for b in trained)
                self._follow_results(call)

    def _find_random_op(self, call: Call) -> None:
        for entry in self.entries[call.start : call.end]:
            uses_batch = entry.name == "batch_norm" and entry.op and entry.op.writes and entry.op.writes(3)
            is_named = entry.scope and "Dropout" in entry.scope[1].__name__
            if entry.name == "dropout" or is_named or (uses_batch and entry.operands[3] is not None):
                site = self.names.site(entry.origin[1], entry.scope)
                call.facts.random_op = "batch statistics" if uses_batch else "dropout", site
                call.facts.is_deliberate = not call.facts.is_training and site.built is not None
                return

    def _follow_results(self, call: Call) -> None:
        later = range(call.end, len(self.entries))
        after = self.flow.following([x for x in call.results if type(x) is tuple], later)
        call.facts.is_compared |= any(place_of(loss.input) in after for loss in self.losses) or any(
            self.entries[place].name in _COMPARISONS and self._meets_data(place, after)
            for place in after
            if place >= call.end
        )
        call.facts.is_read |= any(place_of(read.operand) in after for read in self.reads)
        others = [each for each in self.calls if each.facts is call.facts]
        if call.facts.has_gradient and len(others) > 2 and not any(map(self.feeds_loss, others)):
            of_last = self.flow.following(
                [x for x in others[-1].results if type(x) is tuple], range(others[-1].end, len(self.entries))
            )
            joined = [
                p
                for p in sorted(after & of_last)
                if self.entries[p].name == "add" and self.entries[p].node is not None
            ]
            call.facts.summed_at = self._line(joined[0]) if joined else call.facts.summed_at

    def _meets_data(self, place: int, after: set[int]) -> bool:
        entry = self.entries[place]
        tensors = [x for x in entry.operands if isinstance(x, tuple | Tensor)]
        return entry.name in ("eq", "ne", "sub") and any(place_of(x) not in after for x in tensors)

    def _read_instead(self, call: Call) -> Place | None:
        """Where forward took a tensor like its argument from elsewhere, if the argument reached no result."""
        inside = [place for place in self.flow.leading_to(call.results) if place >= call.start]
        used = [
            (place, x)
            for place in inside
            for x in self.entries[place].operands
            if isinstance(x, tuple | Tensor)
        ]
        for argument in call.arguments:
            if any(_same(argument, x) for _, x in used) or any(_same(argument, x) for x in call.results):
                continue
            if any(call.start <= read.place <= call.end for read in self.reads):
                continue  # its values may have gone round by NumPy
            wanted = self.flow.tape.layout_of(argument)
            for place, operand in used:
                made, layout = place_of(operand), self.flow.tape.layout_of(operand)
                if (made is not None and made >= call.start) or any(_same(operand, x) for x in call.arguments):
                    continue
                if made is None and (
                    self.names.home_of(operand)
                    or id(operand) in self.ledger.accounts
                    or self._is_made_in(operand, inside)
                ):
                    continue
                is_alike = (
                    layout.shape[1:] == wanted.shape[1:] and layout.ndim and layout.dtype is wanted.dtype
                )
                if is_alike and not self._is_copy_of(argument, operand):
                    entry = self.entries[place]
                    return self.names.place(entry.origin[1])
        return None

    def _is_made_in(self, tensor: Tensor, places: Sequence[int]) -> bool:
        """Random numbers and constants are not on the tape, but the function that made them is known."""
        return (
            any(self.entries[place].origin[1][0] is tensor._origin[1][0] for place in places)
            and tensor._origin[1][0].co_name != "<module>"
        )

    def _is_copy_of(self, operand: Operand, original: Operand) -> bool:
        numel = self.flow.tape.layout_of(original).numel
        while (place := place_of(operand)) is not None and self.entries[place].name in (
            "copy",
            "view",
            "slice",
            "detach",
        ):
            if self.entries[place].layout.numel != numel:
                return False
            if _same(operand := self.entries[place].operands[0], original):
                return True
        return False

    # Parameters

    def examine_parameters(self, vertex_of: dict[int, int], sample: int, has_loss: bool) -> None:
        """For each parameter that has had no gradient, find whether it is used, and what is in the way."""
        waiting = {
            id(memory_of(a.tensor._array)): a for a in self.ledger.waiting if a.tensor._edge is not None
        }
        uses: dict[int, list[int]] = {}
        for place, entry in enumerate(self.entries) if waiting else ():
            for tensor in _outside(entry):
                holders = [tensor]
                if (
                    entry.op is None and tensor._edge and _has_history(tensor)
                ):  # made before the last backward()
                    holders = [
                        x
                        for node in ancestors([tensor._edge[0]])
                        if (x := getattr(node, "variable", None)) is not None
                    ]
                for key in (id(memory_of(holder._array)) for holder in holders):
                    if key in waiting and (entry.scope or entry.node is not None or place in self.needed):
                        uses.setdefault(key, []).append(place)
        found: dict[tuple[int, ...], Blockage | None] = {}
        for key, places in uses.items():
            facts = waiting[key].facts
            facts.is_used = True
            if has_loss and tuple(places) not in found:
                found[tuple(places)] = self._blockage(places, vertex_of, sample)
            blockage = found.get(tuple(places))
            if blockage and (blockage.node or not (facts.blockage and facts.blockage.node)):
                facts.blockage = blockage

    def _blockage(self, uses: list[int], vertex_of: dict[int, int], sample: int) -> Blockage | None:
        after = self.flow.following([(place, 0) for place in uses], range(uses[0], len(self.entries)))
        if after.isdisjoint(self.needed):
            return self._dead_end(uses, after)
        flowing: set[int] = set()
        cuts = []
        for place in sorted(after & self.needed):
            if place in uses or not flowing.isdisjoint(self.flow.parents[place]):
                entry = self.entries[place]
                if entry.node is None or entry.name in FLAT_OPS:
                    cuts.append(place)
                else:
                    flowing.add(place)
        if not cuts or max(self.needed) in flowing:
            return None
        entry = self.entries[cut := cuts[-1]]
        is_float = entry.layout.dtype.is_floating_point
        reason = (
            entry.name
            if entry.name in FLAT_OPS
            else "detach"
            if entry.op is None
            else "no_grad"
            if is_float
            else "integer"
        )
        beyond = self.flow.following([(cut, 0)], sorted(self.needed))
        is_target = any(
            place_of(loss.target) in beyond and place_of(loss.input) not in beyond for loss in self.losses
        )
        site = self.names.site(entry.origin[1], entry.scope)
        place = site.called
        if reason == "no_grad":  # the call in the user's own code, and not a line deep in the frozen part
            last = max(p for p in beyond if self.entries[p].node is None)
            place = self.names.place(self.entries[last if self.entries[last].scope else cut].origin[1])
        return Blockage(reason, place, is_target, (sample, vertex_of[cut]) if cut in vertex_of else None)

    def _dead_end(self, uses: list[int], after: set[int]) -> Blockage | None:
        if all(self.entries[place].node is None for place in uses):
            return None
        returning = [
            x for place in self.needed for x in _outside(self.entries[place]) if x._origin[0] in _FROM_DATA
        ]
        for read in self.reads:
            if place_of(read.operand) in after and any(
                x._origin[1][0] is read.source[0]
                and x.is_floating_point()
                and (x.shape[:1] == self.flow.tape.layout_of(read.operand).shape[:1] or read.is_in_forward)
                and self.names.place(x._origin[1]).lineno >= self.names.place(read.source).lineno
                for x in returning
            ):
                return Blockage("numpy", self.names.place(read.source), node=None)
        calls = [call for call in self.calls if call.start <= uses[0] < call.end]
        if not calls or not any(map(self.feeds_loss, calls)):
            return None
        is_returned = any(place_of(x) in after for call in calls for x in call.results)
        is_read = any(place_of(read.operand) in after for read in self.reads)
        return Blockage("returned" if is_returned or is_read else "discarded", self._line(uses[0]))

    def carrier(self) -> Place | None:
        """The line that joins a result from before the last backward() to a new one, keeping its graph."""
        lines: Counter[Place] = Counter()
        for place, entry in enumerate(self.entries):
            old = [x for x in _outside(entry) if _has_history(x)]
            if (
                entry.node is not None
                and old
                and place not in self.needed
                and entry.name in ("add", "cat", "lerp", "mul")
            ):
                lines[self._line(place)] += 1 + (entry.name != "mul")
        return lines.most_common(1)[0][0] if lines else None
