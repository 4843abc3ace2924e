"""One captured call: when it may stand for another, and its replay."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from inbook.backend.library import lib
from inbook.compiler.capture import Capture, Refusal
from inbook.compiler.effects import Effects
from inbook.compiler.executable import Executable
from inbook.compiler.gpu_graphs import executable_for
from inbook.compiler.guards import Guards
from inbook.compiler.nests import signature
from inbook.compiler.passes import optimised
from inbook.compiler.program import Program
from inbook.core.array import memory_of
from inbook.core.source import Origin
from inbook.core.state import State

LARGE_ARENA = 1 << 20
STOPPED: Any = object()


class Binding(NamedTuple):
    tensors: list[Any]  # those that may differ, and then the fixed ones
    floats: list[Any]


class Refused:
    """While its guards hold and its floats lead the same way, the function would only be refused again."""

    def __init__(self, capture: Capture, refusal: Refusal) -> None:
        self.guards, self.refusal, self.last_used = Guards(capture.expected), refusal, 0
        self._inputs, self._signatures, self._formulas = capture.inputs, capture.signatures, capture.formulas

    def match(self, tensors: list[Any], floats: list[Any]) -> bool:
        floats = floats.copy()
        return (
            self.guards.hold()
            and [signature(slot.get(), [], floats) for slot in self._inputs] == self._signatures
            and self._formulas.evaluate(floats) is not None
        )


class Recording:
    def __init__(self, capture: Capture, effects: Effects) -> None:
        self.guards, self.formulas, self.effects = Guards(capture.expected), capture.formulas, effects
        self.inputs, self.signatures = capture.inputs, capture.signatures
        self.lookouts, self.optimizers = capture.lookouts, capture.optimizers
        self.communicates, self.last_used = capture.recorder.communicates, 0
        self.watcher: weakref.ref[Any] | None = None
        self._instructions = capture.recorder.instructions
        varying = [each.tensor for each in capture.given if not each.is_fixed]
        self.varying_count, self.fixed = (
            len(varying),
            [each.tensor for each in capture.given if each.is_fixed],
        )
        self._fixed_memories = {memory_of(tensor._array): tensor for tensor in reversed(self.fixed)}
        self._fixed_ids = {id(x): index for index, t in enumerate(self.fixed) for x in (t, t._array)}
        given = [*varying, *self.fixed]
        changed = {memory_of(given[index]._array) for index in effects.last_writes}
        self._is_written = [memory_of(tensor._array) in changed for tensor in varying]
        self.sharing = self._how_shared(varying)
        is_training = bool(capture.lookouts or effects.history)
        written = {each.buffer.memory for each in capture.given if each.buffer.index in effects.last_writes}
        for each in capture.given:
            if each.is_fixed and each.buffer.memory not in written and not (is_training and each.edge):
                each.buffer.is_steady, each.buffer.array = True, each.array

    def are_apart(self, tensors: Sequence[Any]) -> bool:
        """Whether each lies in memory that no other, and no fixed tensor, lies in."""
        seen = []
        for tensor in tensors:
            memory = memory_of(tensor._array)
            if memory in self._fixed_memories:
                return False
            seen.append(memory)
        return len(set(seen)) == len(seen)

    def _how_shared(self, tensors: Sequence[Any]) -> object:
        """Which of these are the same tensor or array as another, or lie in the same memory."""
        if self.are_apart(tensors):
            return None
        memories = [memory_of(tensor._array) for tensor in tensors]
        firsts: dict[object, Any] = {}
        pattern: list[object] = []
        for place, (tensor, memory) in enumerate(zip(tensors, memories, strict=True)):
            fixed = self._fixed_memories.get(memory)
            first, other = (
                firsts.setdefault(memory, (place, tensor)) if fixed is None else (-id(fixed), fixed)
            )
            gap = tensor._array.address - other._array.address if self._is_written[place] else None
            twins = [
                (self._fixed_ids.get(id(x)), firsts.setdefault(id(x), place)) for x in (tensor, tensor._array)
            ]
            pattern += first, gap, *twins
        return pattern

    def match(self, tensors: list[Any], floats: list[Any]) -> Binding | None:
        """`tensors` and `floats` are those of the arguments, whose signature is this recording's."""
        if not self.guards.hold():
            return None
        tensors, floats = tensors.copy(), floats.copy()
        if [signature(slot.get(), tensors, floats) for slot in self.inputs] != self.signatures:
            return None
        if self._how_shared(tensors) != self.sharing or (values := self.formulas.evaluate(floats)) is None:
            return None
        return Binding(tensors + self.fixed, values)

    @functools.cached_property
    def executable(self) -> Executable:
        """Made at the first replay, since many a recording never has one."""
        effects, count = self.effects, self.varying_count
        # The passes rewrite the instructions, so after a Ctrl-C among them nothing may match again.
        signatures, self.signatures = self.signatures, [object()]
        program = optimised(Program(self._instructions))
        executable = executable_for(program, effects.outputs.buffers, may_capture=not effects.history)
        if executable.program.arena_bytes >= LARGE_ARENA:
            lib.ib_empty_cache()  # the arena takes the place of what the eager calls left there
        self._bound = [(block, index) for block, index in executable.given if index < count]
        for block, index in executable.given:
            if index >= count:
                executable.blocks[block] = self.fixed[index - count]._array.pointer
        used = effects.outputs.needed | {index for _, index in executable.given}
        self.unused = set(range(count)) - used
        self._written = [index for index in effects.last_writes if index < count]
        self._counted = [index for index in effects.counted if index < count]
        # Nearly every fixed tensor that is written is its own memory, and counts the write.
        changed = {memory_of(self.fixed[x - count]._array) for x in effects.last_writes if x >= count}
        counted = {self.fixed[x - count]._array.storage for x in effects.counted if x >= count}
        self._usual, self._only_changed, self._only_counted = (
            [*part] for part in (changed & counted, changed - counted, counted - changed)
        )
        self._last_write = next(reversed(effects.last_writes.values()), None)
        self.signatures = signatures
        return executable

    def bind(self, given: list[Any]) -> None:
        """Point the program at this call's tensors, and mark those that it will write to."""
        blocks = self.executable.blocks
        for block, index in self._bound:
            blocks[block] = given[index]._array.pointer
        if self._last_write is None:
            return
        name, source = self._last_write
        origin: Origin = name, source  # a new one, since a change is known by its identity
        memories, storages = self._only_changed, self._only_counted
        if self._written:
            varying = [memory_of(given[index]._array) for index in self._written]
            if any(memory.is_read_only for memory in varying):
                raise RuntimeError(
                    f"{name}: this tensor shares a read-only NumPy array; write to a clone() of it"
                )
            memories = varying + memories
        if self._counted:
            storages = [given[index]._array.storage for index in self._counted] + storages
        for storage in self._usual:
            storage.version += 1
            storage.last_write = storage.last_change = origin
        for memory in memories:
            memory.last_change = origin
        for storage in storages:
            storage.version += 1
            storage.last_write = origin

    def replay(self, state: State, binding: Binding, commits: bool = True) -> Any:
        """The result, or STOPPED. Unless it `commits`, the tensors that it made, with nothing assigned."""
        executable, effects, (given, floats) = self.executable, self.effects, binding
        program = executable.program
        self.bind(given)
        if commits and effects.gradients and (program.arena_bytes >= LARGE_ARENA or program.gpu_arena_bytes):
            self._release_gradients(given)
        memories = effects.outputs.allocate()
        if not executable.run(state, memories, floats):
            return STOPPED
        made = effects.made_tensors(memories, given, floats)
        return effects.commit(made, given, floats, effects.gradients) if commits else made

    def _release_gradients(self, given: list[Any]) -> None:
        """As zero_grad() would, so that the new ones can have their memory."""
        unused = {id(given[index]) for index in self.unused}
        for index, _ in self.effects.gradients:
            if id(given[index]._grad) in unused:
                given[index]._grad = None
        for index in self.unused:
            given[index] = None
