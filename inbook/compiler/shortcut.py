"""The quickest replay: of a call that is just like the last one, as most in a training loop are.

On a small model, making and freeing the gradient tensors takes longer than the kernels do. So while nothing
but its parameter refers to a gradient, and nobody could tell the difference, the next is written over it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from sys import getrefcount
from typing import Any

from inbook.compiler.guards import MISSING, Guards, Slot
from inbook.compiler.nests import signature
from inbook.compiler.recording import Recording
from inbook.core.array import Array, Storage, allocator
from inbook.core.state import State
from inbook.core.tensor_base import wrap

MISSED: Any = object()


def _is_unshared(parameter: Any) -> bool:
    """Each count has one for its holder, and one for the call. The array and its storage hold the memory."""
    return (
        getrefcount(parameter._grad) == getrefcount(parameter._grad._array) == 2
        and getrefcount(parameter._grad._array.storage) == 2
        and getrefcount(parameter._grad._array.pointer) == 3
        and not parameter._grad._array.layout.hidden  # or a view would move it
    )


def _untouched(parameter: Any) -> list[Slot]:
    """What changes if the gradient is replaced, written to, exported, or given a history or an attribute."""
    gradient = parameter._grad
    attributes = (parameter, "_grad"), (gradient, "_array"), (gradient, "_edge")
    return [
        *(Slot("attribute", holder, name, name) for holder, name in attributes),
        *(Slot("length", vars(holder), None, "attributes") for holder in (gradient, gradient._array.storage)),
    ]


class Shortcut:
    def __init__(self, recording: Recording, state: State, args: Sequence[Any]) -> None:
        self.recording, self._modes = recording, state.modes()
        effects, tensors = recording.effects, list[Any]()
        self._signatures = [signature(value, tensors, []) for value in args]
        self._given = [*[None] * recording.varying_count, *recording.fixed]
        self._places = [*range(recording.varying_count)]  # where the tensors that a call brings are put
        self._made: list[Any] = [None] * len(effects.tensors)
        self._reads, self._parameters = [], []
        made_for = {id(self._given[index]): made for index, made in effects.made_gradients.items()}
        for slot, expected in zip(recording.inputs, recording.signatures, strict=True):
            is_gradient, place = slot.how == "attribute" and slot.key == "_grad", len(tensors)
            made = made_for.get(id(slot.holder)) if is_gradient else None
            if made is not None and place in recording.unused and _is_unshared(slot.holder):
                self._made[made] = slot.get()
                self._parameters.append(slot.holder)
                self._places.remove(place)
            else:
                self._reads.append((slot.read, slot.argument))
                self._signatures.append(expected)
            signature(slot.get(), tensors, [])
        kept = set(map(id, self._parameters))
        self._gradients = [
            (x, template) for x, template in effects.gradients if id(self._given[x]) not in kept
        ]
        self._guards = Guards({slot: slot.get() for each in self._parameters for slot in _untouched(each)})
        self._lay_out_results()

    def _lay_out_results(self) -> None:
        outputs = self.recording.effects.outputs
        makers = [functools.partial(allocator(each.on_gpu), each.nbytes) for each in outputs.buffers]
        self._memories: list[Any] = [None] * len(makers)
        self._fresh, self._ours = list[Any](), list[object]()
        for place, (number, origin, edge) in enumerate(self.recording.effects.tensors):
            _, block, _, layout = outputs.patterns[number]
            if (kept := self._made[place]) is None:
                self._fresh.append((place, block, makers[block], layout, origin, edge))
            else:
                self._memories[block] = kept._array.pointer
                self._ours += kept, kept._array, kept._array.storage, kept._array.pointer
        self.recording.executable.settle([each[1] for each in self._fresh])

    def count_references(self) -> None:
        self._counts = [*map(getrefcount, self._ours)]

    def replay(self, state: State, args: Sequence[Any]) -> Any:
        """The result; or MISSED, with nothing done."""
        recording = self.recording
        if not (recording.guards.hold() and self._guards.hold()):
            return MISSED
        tensors: list[Any] = []
        floats: list[Any] = []
        signatures = []
        try:
            for value in args:
                signatures.append(signature(value, tensors, floats))
            for read, argument in self._reads:
                if type(value := read(argument)) is float:  # as most are
                    floats.append(value)
                    signatures.append(float)
                else:
                    signatures.append(signature(value, tensors, floats))
        except (RecursionError, *MISSING):  # the first, if an argument holds itself
            return MISSED
        if (
            signatures != self._signatures
            or state.modes() != self._modes
            or [*map(getrefcount, self._ours)] != self._counts
            or not recording.are_apart(tensors)
            or (values := recording.formulas.evaluate(floats)) is None
        ):
            return MISSED
        given, made, memories = self._given.copy(), self._made.copy(), self._memories.copy()
        for number, place in enumerate(self._places):
            given[place] = tensors[number]
        for place, block, allocate, layout, origin, edge in self._fresh:
            memory = memories[block] = allocate()
            made[place] = wrap(Array(layout, memory, Storage(memory)), origin, edge)
        recording.bind(given)
        try:
            recording.executable.run(state, memories, values)
        except Exception:
            for parameter in self._parameters:  # as zero_grad() left it
                parameter._grad = None
            raise
        return recording.effects.commit(made, given, values, self._gradients)


def shortcut_after(recording: Recording, state: State, args: Sequence[Any]) -> Shortcut | None:
    """For the calls after one that has just been replayed, if each new tensor has its own memory."""
    effects = recording.effects
    patterns = [effects.outputs.patterns[number] for number, _, _ in effects.tensors]
    if (
        effects.history
        or effects.views
        or effects.switched
        or recording.sharing
        or any(each.is_given or each.offset for each in patterns)
        or not len({each.number for each in patterns}) == len(patterns) == len(effects.outputs.buffers)
        or [signature(slot.get(), [], []) for slot in recording.inputs] != recording.signatures
    ):
        return None
    shortcut = Shortcut(recording, state, args)
    shortcut.count_references()  # now that no local variable has any
    return shortcut
