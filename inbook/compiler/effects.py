"""All that a recorded call did besides running kernels, and the doing of it again after a replay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook.backend.library import CData
from inbook.compiler.guards import Slot
from inbook.compiler.history import History, ReplayedNode, spent_among
from inbook.compiler.outputs import Outputs, Template, Unreplayable
from inbook.compiler.program import Buffer, Role
from inbook.compiler.recorder import Recorder, memory_of
from inbook.core.array import Array
from inbook.core.node import Edge, Leaf
from inbook.core.source import Origin
from inbook.core.tensor_base import edge_of, wrap

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Given(NamedTuple):
    """A tensor from outside, as the call found it. A fixed one is guarded; others may differ at each call."""

    tensor: Tensor
    label: str
    is_fixed: bool
    buffer: Buffer
    array: Array
    version: int
    edge: Edge | None
    gradient: Tensor | None

    @classmethod
    def of(cls, tensor: Tensor, label: str, recorder: Recorder, is_fixed: bool) -> Given:
        array, buffer = tensor._array, recorder.adopt(tensor._array)
        return cls(
            tensor, label, is_fixed, buffer, array, array.storage.version, edge_of(tensor), tensor._grad
        )

    def put_back(self) -> None:
        self.tensor._array, self.tensor._edge, self.tensor._grad = self.array, self.edge, self.gradient

    def take_back_array(self) -> None:
        """`p.data -= step` ends by giving `p` another array over the same memory."""
        now, before = self.tensor._array, self.array
        if (
            now.layout is before.layout
            and now.address == before.address
            and memory_of(now) is memory_of(before)
        ):
            self.tensor._array = before


def _is_leaf(edge: Edge | None) -> bool:
    return edge is None or type(edge[0]) is Leaf


class Effects:
    def __init__(
        self, recorder: Recorder, given: list[Given], is_known: Callable[[object], bool], start: int
    ):
        self._given, self._start = (
            sorted(given, key=lambda each: each.is_fixed),
            start,
        )  # as a replay has them
        for index, each in reversed([*enumerate(self._given)]):
            each.buffer.index = index
        self.labels = [each.label for each in self._given]
        self.outputs = Outputs(recorder, [each.tensor for each in self._given], is_known)
        writes = {
            x.buffer: (each.op.name, each.site.source)
            for each in recorder.instructions
            for x in each.writes()
        }
        self.last_writes: dict[int, Origin] = {x.index: writes[x] for x in writes if x.role is Role.GIVEN}
        # A write through `.data` leaves the version alone.
        counted = [
            (index, each.array.storage) for index, each in enumerate(self._given) if _was_counted(each)
        ]
        self.counted = list({storage: index for index, storage in counted}.values())
        self.history: History | None = None

    def describe(self, result: Any, assigned: Sequence[tuple[Slot, Any]]) -> None:
        outputs = self.outputs
        self.result = outputs.template(result)
        self.assignments = [(slot, outputs.template(value)) for slot, value in assigned]
        self.gradients: list[tuple[int, Template]] = []
        self.switched: list[tuple[int, bool]] = []  # requires_grad
        for index, each in enumerate(self._given):
            tensor = each.tensor
            if tensor._array is not each.array:
                raise Unreplayable("gives a tensor other .data, or another shape; write to it with copy_()")
            if (edge := edge_of(tensor)) != each.edge:
                if not (_is_leaf(edge) and _is_leaf(each.edge)):
                    raise Unreplayable("changes the history of a tensor from outside")
                self.switched.append((index, edge is not None))
            if tensor._grad is not each.gradient:
                self.gradients.append((index, outputs.template(tensor._grad)))
        outputs.needed.update(index for index, _ in (*self.gradients, *self.switched))
        outputs.needed.update(self.counted)
        self._describe_tensors(outputs.made)
        outputs.forget_the_run()
        del self._given

    def _describe_tensors(self, made: Sequence[Tensor]) -> None:
        edges = [edge_of(tensor) for tensor in made]
        spent = spent_among([edge[0] for edge in edges if edge], self._start)
        alive = [place for place, edge in enumerate(edges) if edge and edge[0] not in spent]
        self.alive, self._tensors = alive, []
        leaves = [each.tensor for each in self._given if each.is_fixed and each.edge and _is_leaf(each.edge)]
        for tensor, edge in zip(made, edges, strict=True):
            end = _spent_edge(tensor, edge, leaves) if edge and edge[0] in spent else None
            self._tensors.append((self.outputs.array_number(tensor._array), tensor._origin, end))
        if alive:
            sharers = Counter(memory_of(each._array) for each in (*made, *(x.tensor for x in self._given)))
            if any(sharers[memory_of(made[place]._array)] > 1 for place in alive):
                raise Unreplayable(
                    "returns a differentiable view of another result, or of a tensor from outside"
                )
            outer = {edge: index for index, x in enumerate(self._given) if (edge := edge_of(x.tensor))}
            self.history = History([made[place] for place in alive], self.outputs, outer, self._start)
            self._origin = "compiled function", made[alive[0]]._origin[1]

    def made_tensors(self, memories: list[CData], given: list[Any], floats: list[Any]) -> list[Tensor]:
        for index, is_on in self.switched:
            given[index].requires_grad_(is_on)
        arrays = self.outputs.arrays(memories, given)
        made = [wrap(arrays[number], origin, edge) for number, origin, edge in self._tensors]
        if self.history:
            node = self.history.new_node(self._origin, given, arrays, floats)
            for output, place in enumerate(self.alive):
                made[place]._edge = node, output
        return made

    def commit(self, made: list[Tensor], given: list[Any], floats: list[Any]) -> Any:
        for index, template in self.gradients:
            given[index]._grad = template(made, given, floats)
        for slot, template in self.assignments:
            slot.set(template(made, given, floats))
        return self.result(made, given, floats)


def _was_counted(given: Given) -> bool:
    return given.array.storage.version != given.version


def _spent_edge(tensor: Tensor, edge: Edge, leaves: Sequence[Tensor]) -> Edge:
    """It prints as the recorded one did, and refuses another backward in the same words."""
    inputs = leaves or [wrap(tensor._array, tensor._origin).requires_grad_()]
    node = ReplayedNode(edge[0].origin, inputs, [tensor._array.layout])
    node.printed, node.is_spent = edge[0].printed, True
    return node, 0
