"""What a call leaves behind, as a pattern from which each replay makes fresh tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook.backend.library import CData
from inbook.compiler import natures
from inbook.compiler.nests import PLAIN, holder_of, keys_of, rebuilt
from inbook.compiler.program import Buffer, Role
from inbook.compiler.recorder import Recorder
from inbook.core.array import Array, Storage, allocator
from inbook.core.layout import Layout
from inbook.core.tensor_base import TensorBase
from inbook.core.traced import plain

if TYPE_CHECKING:
    from inbook._tensor import Tensor

# Builds a value from the tensors that a replay made, those that it was given, and its floats.
Template: TypeAlias = Callable[[list[Any], list[Any], list[Any]], Any]
DEEPEST = 64


class Unreplayable(Exception):
    """Its text says what the step does, to follow "it"."""


class ArrayPattern(NamedTuple):
    is_given: bool
    number: int  # of the result buffer, or the given tensor
    offset: int
    layout: Layout | None  # None for a given tensor's own array


class Outputs:
    """`given` are the tensors from outside, in the order of their buffers' indices."""

    def __init__(
        self, recorder: Recorder, given: Sequence[Tensor], is_known: Callable[[object], bool]
    ) -> None:
        self._recorder, self._given, self._is_known = recorder, given, is_known
        self._given_numbers = {id(tensor): number for number, tensor in reversed([*enumerate(given)])}
        self.buffers: dict[Buffer, int] = {}
        self.needed: set[int] = set()  # the given tensors that the patterns refer to
        self.made: list[Tensor] = []
        self._numbers: dict[int, int] = {}  # of the made tensors and of the arrays, by id
        self.patterns: list[ArrayPattern] = []

    def forget_the_run(self) -> None:
        del self._recorder, self._given, self._is_known, self.made

    def buffer_of(self, array: Array) -> Buffer | None:
        place = self._recorder.place_of(array)
        return place and place.buffer

    def array_number(self, array: Array) -> int:
        if id(array) not in self._numbers:
            if (place := self._recorder.place_of(array)) is None:
                raise Unreplayable(
                    "leaves behind a tensor that shares memory with NumPy, or came by no variable"
                )
            buffer, offset, layout = place
            if buffer.role is Role.GIVEN:
                self.needed.add(buffer.index)
                is_own = self._given[buffer.index]._array is array
                self.patterns.append(ArrayPattern(True, buffer.index, offset, None if is_own else layout))
            else:
                buffer.role = Role.RESULT
                number = self.buffers.setdefault(buffer, len(self.buffers))
                self.patterns.append(ArrayPattern(False, number, offset, layout))
            self._numbers[id(array)] = len(self.patterns) - 1
        return self._numbers[id(array)]

    def template(self, value: Any, depth: int = 0) -> Template:
        if self._recorder.formulas.owns(value):
            index = value.index
            return lambda made, given, floats: floats[index]
        if isinstance(value, TensorBase):
            return self._tensor_template(value)
        if isinstance(value := plain(value), PLAIN) or self._is_known(value):
            return lambda made, given, floats: value
        kind, keys = type(value), keys_of(value)
        is_simple = not (natures.is_opaque(value) or callable(value) or hasattr(kind, "__slots__"))
        if (
            keys is None
            and is_simple
            and hasattr(value, "__dict__")
            and not isinstance(value, dict | list | tuple)
        ):
            keys = tuple(vars(value))  # such as a distribution
        if keys is None or depth > DEEPEST:
            raise Unreplayable(f"leaves behind a {kind.__name__}, which a replay can't make")
        parts = [self.template(holder_of(value)[key], depth + 1) for key in keys]
        return lambda *lists: rebuilt(kind, keys, [part(*lists) for part in parts])

    def _tensor_template(self, tensor: Any) -> Template:
        if (number := self._given_numbers.get(id(tensor))) is not None:
            self.needed.add(number)
            return lambda made, given, floats: given[number]
        if id(tensor) not in self._numbers:
            place = self._recorder.place_of(tensor._array)
            if place and self._recorder.is_stand_in(place.buffer):
                raise Unreplayable("returns a view of a convolution's result from outside")
            if type(tensor) is not TensorBase._result_class or any(
                x is not None for x in vars(tensor).values()
            ):
                raise Unreplayable(
                    "leaves behind a new leaf, or a tensor with attributes or a class of its own"
                )
            self._numbers[id(tensor)] = len(self.made)
            self.made.append(tensor)
        index = self._numbers[id(tensor)]
        return lambda made, given, floats: made[index]

    def made_number(self, tensor: object) -> int | None:
        return self._numbers.get(id(tensor))

    def allocate(self) -> list[CData]:
        return [allocator(buffer.on_gpu)(buffer.nbytes) for buffer in self.buffers]

    def arrays(self, memories: list[CData], given: Sequence[Any]) -> list[Array]:
        storages, arrays = list(map(Storage, memories)), []
        for is_given, number, offset, layout in self.patterns:
            if not is_given:
                memory = memories[number]
                arrays.append(Array(layout, memory + offset if offset else memory, storages[number]))  # type: ignore[arg-type]
            else:
                whole = given[number]._array
                arrays.append(
                    whole if layout is None else Array(layout, whole.pointer + offset, whole.storage)
                )
        return arrays
