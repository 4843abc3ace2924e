"""Runs a function once, eagerly, and notes what a replay needs: its kernels, guards and effects."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.autograd.engine import ancestors
from inbook.compiler import natures
from inbook.compiler.effects import Effects, Given
from inbook.compiler.guards import Guards, Slot
from inbook.compiler.lookout import Lookout
from inbook.compiler.nests import PLAIN, holder_of, is_operand, keys_of, rebuilt, signature
from inbook.compiler.outputs import Unreplayable
from inbook.compiler.reader import Reader
from inbook.compiler.recorder import Recorder
from inbook.compiler.world import World
from inbook.core.array import Array
from inbook.core.node import Leaf, moment, scaling_of
from inbook.core.source import Source
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, edge_of
from inbook.core.traced import FLOATS, Formulas, Traced

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Refusal(NamedTuple):
    what: str  # to follow "it"
    source: Source


class _Loan(NamedTuple):
    """A slot that holds traced floats for the length of the call."""

    slot: Slot
    value: Any
    stand_in: Any
    may_be_assigned: bool


def untraced(value: Any, seen: set[int] | None = None) -> Any:
    """A nest with plain floats. Whatever can be changed in place is."""
    if type(value) is Traced:
        return value.value
    seen = set() if seen is None else seen
    if id(value) in seen or (keys := keys_of(value)) is None:
        return value
    if not isinstance(value, tuple):
        seen.add(id(value))
    holder = holder_of(value)
    changes = {key: new for key in keys if (new := untraced(holder[key], seen)) is not holder[key]}
    if changes and isinstance(value, tuple):
        return rebuilt(type(value), keys, [changes.get(key, holder[key]) for key in keys])
    for key, new in changes.items():
        holder[key] = new
    return value


class _StepRecorder(Recorder):
    def __init__(self, capture: Capture) -> None:
        super().__init__(capture.formulas, capture.refuse)
        self.on_backward = capture.on_backward  # type: ignore[method-assign]
        self.on_step = capture.on_step  # type: ignore[method-assign]


class Capture:
    """`changing` has the identities of the slots whose tensors or floats should be inputs, and not guarded.

    A traced float must not be left in the user's data, so `may_trace` waits for a call that left none.
    """

    def __init__(self, source: Source, changing: Container[object], may_trace: bool) -> None:
        self.changing, self.may_trace = changing, may_trace
        self.formulas, self.world = Formulas(), World(self)
        self.reader, self.recorder = Reader(self.world, source), _StepRecorder(self)
        self.expected: dict[Slot, Any] = {}
        self.inputs: list[Slot] = []
        self.signatures: list[object] = []  # of what those hold
        self.given: list[Given] = []
        self.refusal: Refusal | None = None
        self.changed: list[Slot] = []  # by the step itself
        self.lookouts: list[Lookout] = []
        self.losses: list[Array] = []
        self.optimizers: list[Any] = []
        self.effects: Effects | None = None
        self._unopened: deque[tuple[object, str]] = deque()
        self._loans: list[_Loan] = []
        self._in_arguments: dict[Slot, Any] = {}
        self._with_any_data: list[Given] = []  # the same tensors at each call, over any memory
        self._start = moment()

    def refuse(self, what: str) -> None:
        self.refusal = self.refusal or Refusal(what, self.reader.source)
        self.reader.stop()

    # What the world finds

    def keep(self, slot: Slot, value: Any) -> bool:
        slot.source = self.reader.source
        is_rate = slot.is_optimizers and type(slot.key) is str and slot.key == "lr" and self.may_trace
        is_input = is_rate or slot.identity in self.changing or self.formulas.owns(value)
        if not (is_input and slot.is_writable and is_operand(value)):
            self.expected[slot] = value
            return True
        self._take_input(slot, value)
        self._lend(slot, value, may_be_assigned=True)
        self._open_objects()
        return False

    def take_tensor(self, tensor: Any, label: str) -> None:
        data = Slot("attribute", tensor, "_array", f"the data of {label}")
        if not hasattr(tensor, "materialize") and data.identity in self.changing:
            place = len(self.given)
            self._take_input(Slot("item", [tensor], 0, label), tensor)
            self._with_any_data.append(self.given[place])
        elif self.keep(data, data.get()) and not hasattr(tensor, "materialize"):  # a lazy one has no data yet
            self._take_fixed(tensor, label)
        if tensor._leaf:
            hooks = self.world.slot("attribute", tensor._leaf, "hooks", f"the hooks of {label}")
            self.world.escape(hooks)
        self._open_objects()

    def _take_fixed(self, tensor: Tensor, label: str) -> None:
        self.given.append(Given.of(tensor, label, self.recorder, is_fixed=True))
        self.keep(Slot("attribute", tensor, "_edge", f"{label}.requires_grad"), edge_of(tensor))
        if tensor._array.layout.hidden:
            self.keep(
                Slot("attribute", tensor._array, "layout", f"the layout of {label}"), tensor._array.layout
            )
        gradient = Slot("attribute", tensor, "_grad", f"{label}.grad")
        if tensor._edge is None and tensor._grad is None:
            self.keep(gradient, None)
        else:
            self._take_input(gradient, tensor._grad)

    def _take_input(self, slot: Slot, value: Any) -> None:
        tensors: list[Any] = []
        self.inputs.append(slot)
        self.signatures.append(signature(value, tensors, []))
        self._take_varying(tensors, slot.label)

    def _take_varying(self, tensors: Sequence[Any], label: str) -> None:
        for tensor in tensors:
            self.given.append(Given.of(tensor, label, self.recorder, is_fixed=False))
            has_hooks = tensor._leaf and any((tensor._leaf.hooks or {}).values())
            if (has_hooks or tensor._user_attributes()) and not self.world.is_known(tensor):
                self.refuse("is given a tensor that has hooks or attributes of its own")
            self._take_object(type(tensor), type(tensor).__name__)

    def _take_object(self, value: object, label: str) -> None:
        """Later, since it may hold inputs, and a replay lists all of one nest's before the next's."""
        self._unopened.append((value, label))

    def _open_objects(self) -> None:
        while self._unopened:
            value, label = self._unopened.popleft()
            self.world.attempt(self.world.know, value, label)
            self.world.attempt(self.world.escape, value)

    def _lend(self, slot: Slot, value: Any, may_be_assigned: bool = False) -> None:
        stand_in = self._stand_in(value, slot.label)
        self._loans.append(_Loan(slot, value, stand_in, may_be_assigned))
        if stand_in is not value:
            slot.set(stand_in)

    def _stand_in(self, value: Any, label: str) -> Any:
        """The nest with its floats traced. It visits them in the order that `signature` does."""
        if self.formulas.owns(value):  # reached by two ways, which may part later
            self.formulas.note(operator.eq, (value, self.formulas.take(value.value)), True)
            return value
        if isinstance(value, FLOATS):
            traced = self.formulas.take(value)
            return traced if self.may_trace else traced.pinned()
        if isinstance(value, (TensorBase, *PLAIN)):
            return value
        if (keys := keys_of(value)) is None:
            self._take_object(value, label)
            return value
        holder = holder_of(value)
        self._take_object(type(value), type(value).__name__)
        if isinstance(value, tuple):
            parts = [self._stand_in(value[key], f"{label}[{key}]") for key in keys]
            return rebuilt(type(value), keys, parts) if any(map(_is_traced, parts, value)) else value
        self._in_arguments[Slot("length", holder, None, label)] = len(holder)
        for key in keys:
            self._lend(Slot("item", holder, key, f"{label}[{key!r}]"), holder[key])
        return value

    # What the recorder hears

    def on_backward(self, outputs: Sequence[Tensor], are_filled: bool) -> None:
        roots = [edge[0] for edge in map(edge_of, outputs) if edge]
        inner = [node for node in ancestors(roots, self._start) if node.sequence >= self._start]
        reached = {*roots, *(node.inputs[place][0] for node in inner for place in node.tracked)}
        leaves = {each.tensor._leaf for each in self.given}
        for node in reached:
            if node.sequence < self._start and (type(node) is not Leaf or node not in leaves):
                self.refusal = None  # which was of some tensor that this history saved
                self.refuse("runs backward into a history from before the call; detach() what it is given")
        if are_filled and outputs:
            gradients = [each.tensor._grad for each in self.given if each.tensor._leaf in reached]
            losses = [scaling.loss if (scaling := scaling_of(each)) else each for each in outputs]
            self.lookouts.append(Lookout(self.recorder, losses, gradients))
            self.losses.append(losses[0]._array)

    def on_step(self, optimizer: Any) -> None:
        if not any(each is optimizer for each in self.optimizers):
            self.optimizers.append(optimizer)

    # The call

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        state, tensors = current.state, list[Any]()
        outer, modes = state.tracer, state.modes()
        state.cast_weights.clear()  # a replay must make its own
        try:
            signature((args, kwargs), tensors, [])
            self._take_varying(tensors, "an argument")
            args = [self._stand_in(value, f"argument {place}") for place, value in enumerate(args, 1)]
            kwargs = {name: self._stand_in(value, name) for name, value in kwargs.items()}
            self._take_object(function, natures.name_of(function))
            self._open_objects()
            state.tracer = self.recorder
            result = function(*args, **kwargs) if self.refusal else self.reader.run(function, args, kwargs)
        finally:
            state.tracer, self.formulas.is_open = outer, False
            state.cast_weights.clear()
            assigned = self._settle_loans() + self._settle_guards()
        if modes != state.modes():
            self.refuse("leaves gradients switched on or off, or another default dtype, device or autocast")
        self._finish(result, assigned)
        return untraced(result) if self.may_trace and self.formulas.steps else result

    def close(self) -> None:
        """Break the cycles, so that the call's tensors go at once."""
        del self.world, self.reader, self.recorder, self.given, self._in_arguments, self._with_any_data

    def _is_own_doing(self, slot: Slot) -> bool:
        """Another thread may have set a variable meanwhile, and replays must not set it again and again."""
        is_constant = type(slot.get()) in (bool, float, type(None))
        if not is_constant or slot.label.endswith("]") or isinstance(slot.holder, TensorBase):
            return True
        return self.world.may_use_any_name or slot.label.rpartition(".")[2] in self.reader.stored

    def _settle_loans(self) -> list[tuple[Slot, Any]]:
        """Put the plain values back. Returns what the step has assigned to its inputs."""
        assigned = []
        for slot, value, stand_in, may_be_assigned in reversed(self._loans):
            if (now := slot.get()) is stand_in:
                if stand_in is not value:
                    slot.set(value)
                continue
            if may_be_assigned and (now is None or is_operand(now)) and self._is_own_doing(slot):
                assigned.append((slot, now))
            else:
                self.changed.append(slot)
            if is_operand(now):
                slot.set(untraced(now))
        self._loans.clear()
        return assigned

    def _settle_guards(self) -> list[tuple[Slot, Any]]:
        """Find what the step has changed. Returns the assignments that a replay can make too."""
        for each in self.given:
            each.take_back_array()
        broken = Guards(self.expected).broken()
        # A call that is refused may be one that only sets things up, which any change is a sign of.
        switches = set() if self.refusal else {x for x in broken if _is_switch(x, self.expected[x])}
        switches = set(filter(self._is_own_doing, switches))
        assigned = [(slot, slot.get()) for slot in broken if slot in switches]
        self.changed += [slot for slot in broken if slot not in switches]
        self.changed += Guards(self._in_arguments).broken()
        for slot in self.changed:
            slot.source = slot.source or self.reader.source
            self.expected.pop(slot, None)
        for slot in (*broken, *self.changed) if self.may_trace and self.formulas.steps else ():
            if not slot.is_writable:
                untraced(slot.holder)
            elif (value := untraced(slot.get())) is not slot.get():
                slot.set(value)
        return assigned

    def _finish(self, result: Any, assigned: list[tuple[Slot, Any]]) -> None:
        for each in self._with_any_data:
            if each.tensor._array is not each.array and each.tensor._array.layout is each.array.layout:
                assigned.append((Slot("attribute", each.tensor, "data", each.label), each.new_data()))
        if not (self.refusal or self.changed or self.reader.has_imported):
            try:
                self.effects = Effects(self.recorder, self.given, self.world.is_known, self._start)
                self.effects.describe(result, assigned)
            except Unreplayable as error:
                self.effects = None
                self.refuse(str(error))


def _is_switch(slot: Slot, before: object) -> bool:
    """Whether the step has set a flag, as `train()` does, or begun a state from None or 0.

    Unlike a count's, the old value of such a slot will come again.
    """
    if not slot.is_writable or isinstance(slot.holder, TensorBase):
        return False
    now = slot.get()
    return (
        type(now) is bool if type(before) is bool else type(before) in (int, type(None)) and is_operand(now)
    )


def _is_traced(stand_in: object, value: object) -> bool:
    return stand_in is not value
