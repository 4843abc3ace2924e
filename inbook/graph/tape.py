"""The ops since the last backward pass, and the tensors that came from outside, ready to run again.

Autograd's nodes already describe most ops. So between close looks a tape is told only of the others, and of
the data that nodes don't keep. `add_history` fills in the rest if it turns out to be wanted.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook.autograd.engine import ancestors
from inbook.core.apply import apply
from inbook.core.array import Array
from inbook.core.layout import NUMBERS, Layout
from inbook.core.node import Node, OpNode
from inbook.core.op import Kind, Op
from inbook.core.plan import Plan
from inbook.core.source import Origin
from inbook.core.state import Scope, current
from inbook.core.tensor_base import TensorBase, wrap
from inbook.ops.copying import TRANSFER, clone
from inbook.ops.in_place import apply_in_place

if TYPE_CHECKING:
    from inbook._tensor import Tensor

MOST_ENTRIES = 50_000

# An entry's place on the tape, and the id of its result's array.
Made: TypeAlias = tuple[int, int]
# A `Made`, a tensor from outside, a number or None.
Operand: TypeAlias = Any


class Entry(NamedTuple):
    op: Op | None  # None for `detach`, `.data` and the result of a user's Function
    operands: list[Operand]
    attributes: tuple[Any, ...]
    origin: Origin
    scope: Scope
    node: int | None  # the `sequence` of the node that it left
    layout: Layout
    target: int | None  # the operand that it wrote over

    @property
    def name(self) -> str:
        if self.op is TRANSFER:  # to a detector, a change of device is like one of dtype
            return "copy"
        return self.op.name if self.op else self.origin[0]


def place_of(operand: Operand) -> int | None:
    return operand[0] if type(operand) is tuple else None


_new_entry = tuple.__new__  # a third of the time of calling the class


class Tape:
    """An observer. It calls `when_long` now and then as it grows, which must clear it at `MOST_ENTRIES`."""

    def __init__(self, when_long: Callable[[], None]) -> None:
        self.when_long, self.state = when_long, current.state
        self.clear()

    def clear(self) -> None:
        self.entries: list[Entry] = []
        self.data: dict[tuple[int, int], Operand] = {}  # by a node's `sequence`, and a place among its inputs
        # By the id of an origin's source, which is made afresh for each op, and which its entry keeps alive.
        self._made: dict[int, Made] = {}
        self.results: dict[int, tuple[Array, int]] = {}  # with their versions; kept while there is `room`
        self.room = 0  # bytes

    def note(self, op: Op, inputs: Sequence[Any], attributes: Any, results: Sequence[Tensor]) -> None:
        # Random numbers can't be drawn again, nor a count of nonzero elements be met by other values.
        if (op.writes and op.kind is not Kind.FUSED) or self.state.source or op.name == "nonzero":
            return
        made, result, target = self._made, results[0], None
        operands: list[Operand] = []
        array, edge, entries = result._array, result._edge, self.entries
        for operand in inputs:
            if isinstance(operand, TensorBase):
                given = operand._array
                if given is array and target is None:
                    target = len(operands)
                if (known := made.get(id(operand._origin[1]))) and known[1] == id(given):
                    operand = known
            operands.append(operand)
        origin, node = result._origin, edge and edge[0].sequence
        made[id(origin[1])] = len(entries), id(array)
        if self.room > 0 and self.state.grad_enabled:
            self.room -= 0 if op.is_view else array.layout.nbytes
            self.results[len(entries)] = array, array.storage.version
        fields = op, operands, attributes, origin, self.state.scope, node, array.layout, target
        entries.append(_new_entry(Entry, fields))
        if not len(entries) & 255:
            self.when_long()

    def note_alias(self, alias: TensorBase, original: TensorBase) -> None:
        if alias is original or len(self.entries) > MOST_ENTRIES:
            return
        if type(operand := self.refer(original)) is tuple or original._edge is not None:
            self._made[id(alias._origin[1])] = len(self.entries), id(alias._array)
            node, layout = alias._edge and alias._edge[0].sequence, alias._array.layout
            self.entries.append(
                Entry(None, [operand], (), alias._origin, self.state.scope, node, layout, None)
            )

    def add_history(self, tensor: Tensor) -> Operand:
        """Add the ops of a history that `can_be_added`, and return what stands for its tensor."""
        assert tensor._edge is not None
        noted = {entry.node: entry for entry in self.entries}
        made: dict[Node, Operand] = {}
        for node in ancestors([tensor._edge[0]]):
            if not isinstance(node, OpNode):
                made[node] = getattr(node, "variable", None)
                continue
            operands = [made[x[0]] if at in node.tracked else x for at, x in enumerate(node.inputs)]
            for at in node.recipe.untracked:
                entry = noted.get(node.sequence)
                operand = entry.operands[at] if entry else self.data[node.sequence, at]
                operands[at] = operand if type(operand) is tuple else self.refer(operand)
            made[node], plan = (len(self.entries), 0), node.plan
            self.entries.append(
                Entry(
                    plan.op,
                    operands,
                    plan.attributes,
                    node.origin,
                    node.scope,
                    node.sequence,
                    plan.results[0],
                    None,
                )
            )
        return made[tensor._edge[0]]

    def refer(self, tensor: TensorBase) -> Operand:
        known = self._made.get(id(tensor._origin[1]))
        return known if known and known[1] == id(tensor._array) else tensor

    def origin_of(self, operand: Operand) -> Origin:
        return self.entries[operand[0]].origin if type(operand) is tuple else operand._origin

    def forms_of(self, operand: Operand) -> list[Operand]:
        """Itself, and what it was on the other device, if it was moved from there."""
        is_moved = type(operand) is tuple and self.entries[operand[0]].op is TRANSFER
        return [operand, *self.entries[operand[0]].operands] if is_moved else [operand]

    def layout_of(self, operand: Operand) -> Layout:
        if type(operand) is tuple:
            return self.entries[operand[0]].layout
        return operand._array.layout if isinstance(operand, TensorBase) else NUMBERS[float]


def can_be_added(tensor: Tensor) -> bool:
    """Whether a history alone can be run again. A user's Function can't, nor a write through a view."""
    return tensor._edge is not None and all(
        type(node.plan) is not Plan
        if isinstance(node, OpNode)
        else getattr(node, "variable", None) is not None
        for node in ancestors([tensor._edge[0]])
    )


class Dataflow:
    """What depends on what, among a tape's entries so far."""

    def __init__(self, tape: Tape) -> None:
        self.tape, self.entries = tape, tape.entries
        self.parents: list[list[int]] = []
        self.writes_outside: set[int] = set()  # entries that wrote to a tensor from outside
        memories: list[int | None] = []  # the entry that made each result's memory
        last_writes: dict[int | None, int] = {}
        for place, entry in enumerate(self.entries):
            parents = [operand[0] for operand in entry.operands if type(operand) is tuple]
            if last_writes:  # a write through one view reaches those who read another
                parents += [write for p in parents if (write := last_writes.get(memories[p], p)) > p]
            self.parents.append(parents)
            memory: int | None = place
            if entry.op is None or entry.op.is_view or entry.target is not None:
                shared = place_of(entry.operands[entry.target or 0])
                memory = None if shared is None else memories[shared]
            memories.append(memory)
            if entry.target is not None and memory is None:
                self.writes_outside.add(place)
            elif entry.target is not None:
                last_writes[memory] = place

    def leading_to(self, operands: Iterable[Operand]) -> list[int]:
        """These operands' entries and all that they depend on, in order."""
        waiting = [operand[0] for operand in operands if type(operand) is tuple]
        found = set(waiting)
        while waiting:
            for parent in self.parents[waiting.pop()]:
                if parent not in found:
                    found.add(parent)
                    waiting.append(parent)
        return sorted(found)

    def following(self, operands: Iterable[Operand], among: Iterable[int] | None = None) -> set[int]:
        """These operands' entries and all that depend on them."""
        operands = list(operands)
        found = {operand[0] for operand in operands if type(operand) is tuple}
        outside = {id(operand) for operand in operands if type(operand) is not tuple}
        for place in range(len(self.entries)) if among is None else among:
            if not found.isdisjoint(self.parents[place]) or (
                outside and not outside.isdisjoint(map(id, self.entries[place].operands))
            ):
                found.add(place)
        return found

    def replay(
        self,
        places: Sequence[int],
        replaced: Mapping[int, Tensor] = {},
        skipping: str = "",
        leaves: dict[int, Tensor] | None = None,
    ) -> Iterator[tuple[int, Tensor]]:
        """Compute these entries again, with no effect on anything outside. Run it with no observer.

        `replaced` gives other values, by an entry's place or an outside tensor's id. Ops with the name
        `skipping` pass their input on. With `leaves`, which it fills by id, the results have a history.
        """
        last_uses = {parent: place for place in places for parent in self.parents[place]}
        values: dict[int, Tensor] = {}
        is_plain = (
            not replaced and leaves is None and all(self.entries[each].name != skipping for each in places)
        )
        kept = self.tape.results if is_plain else {}
        intact = {
            place: array for place, (array, version) in kept.items() if array.storage.version == version
        }
        for place in places:
            entry = self.entries[place]
            if place in intact:
                result = wrap(intact[place], entry.origin)
            elif place in replaced:
                result = clone(replaced[place])  # later ops may write to it
            else:
                inputs = [
                    values[x[0]] if type(x) is tuple else _from_outside(x, replaced, leaves)
                    for x in entry.operands
                ]
                if entry.op is None:
                    result = wrap(inputs[0]._array, entry.origin)
                elif place in self.writes_outside or entry.op.name == skipping:
                    result = inputs[entry.target or 0]
                else:
                    result = _run_again(entry, entry.op, inputs, leaves is not None)
            values[place] = result
            for parent in self.parents[place]:
                if last_uses[parent] == place:
                    values.pop(parent, None)
            yield place, result

    def value(self, operand: Operand) -> Tensor:
        if type(operand) is not tuple:
            return operand  # type: ignore[no-any-return]
        return next(found for place, found in self.replay(self.leading_to([operand])) if place == operand[0])


def _from_outside(operand: Operand, replaced: Mapping[int, Tensor], leaves: dict[int, Tensor] | None) -> Any:
    if id(operand) in replaced and isinstance(operand, TensorBase):
        return replaced[id(operand)]
    if leaves is None or not isinstance(operand, TensorBase) or operand._edge is None:
        return operand
    if id(operand) not in leaves:
        leaves[id(operand)] = wrap(operand._array, operand._origin).requires_grad_()
    return leaves[id(operand)]


def _run_again(entry: Entry, op: Op, inputs: list[Any], with_history: bool) -> Tensor:
    state = current.state
    outer = state.grad_enabled, state.source
    try:
        state.grad_enabled, state.source = with_history and entry.node is not None, entry.origin[1]
        if op.writes:  # running statistics
            inputs = [clone(x) if x is not None and op.writes(at) else x for at, x in enumerate(inputs)]
        if entry.target is not None:
            return apply_in_place(op, inputs[entry.target], inputs, entry.attributes)
        return apply(op, inputs, entry.attributes)
    finally:
        state.grad_enabled, state.source = outer
