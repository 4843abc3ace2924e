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
from inbook.compiler.recorder import Recorder
from inbook.core.array import Array, memory_of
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
    additions: tuple[int, ...]

    @classmethod
    def of(cls, tensor: Tensor, label: str, recorder: Recorder, is_fixed: bool) -> Given:
        array, buffer = tensor._array, recorder.adopt(tensor._array)
        version, edge = array.storage.version, edge_of(tensor)
        return cls(
            tensor, label, is_fixed, buffer, array, version, edge, tensor._grad, _additions(tensor, edge)
        )

    def new_data(self) -> Tensor:
        return wrap(self.tensor._array, self.tensor._origin)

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


def _additions(tensor: Tensor, edge: Edge | None) -> tuple[int, ...]:
    """How many attributes, hooks and requests to retain a gradient it has."""
    hooks, retained = (edge[0].hooks, edge[0].retained) if edge else (None, None)
    return len(tensor._user_attributes()), sum(map(len, (hooks or {}).values())), len(retained or ())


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
        self.made_gradients: dict[int, int | None] = {}  # each one's place among the made tensors
        self.switched: list[tuple[int, bool]] = []  # requires_grad
        with_new_data = {id(slot.holder) for slot, _ in assigned if slot.key == "data"}
        for index, each in enumerate(self._given):
            tensor = each.tensor
            if _additions(tensor, each.edge) != each.additions:
                raise Unreplayable("gives a hook or an attribute to a tensor from outside")
            if tensor._array is not each.array and id(tensor) not in with_new_data:
                raise Unreplayable("gives a tensor other .data, or another shape; write to it with copy_()")
            if (edge := edge_of(tensor)) != each.edge:
                if not (_is_leaf(edge) and _is_leaf(each.edge)):
                    raise Unreplayable("changes the history of a tensor from outside")
                self.switched.append((index, edge is not None))
            if tensor._grad is not each.gradient:
                self.gradients.append((index, outputs.template(tensor._grad)))
                self.made_gradients[index] = outputs.made_number(tensor._grad)
        outputs.needed.update(index for index, _ in (*self.gradients, *self.switched))
        outputs.needed.update(self.counted)
        self._describe_views(outputs.made)
        self._describe_tensors(outputs.made)
        outputs.forget_the_run()
        del self._given

    def _describe_views(self, made: Sequence[Tensor]) -> None:
        """A write to a view changes the history of its base, and so of any other tensor in that memory."""
        sharers = Counter(memory_of(each._array) for each in (*made, *(x.tensor for x in self._given)))
        self.views: list[tuple[int, Template]] = []
        for place, view in enumerate([*made]):
            edge_of(view)  # which drops a base that has been detached
            if view._base is not None and sharers[memory_of(view._array)] > 1:
                buffer = self.outputs.buffer_of(view._array)
                viewed = (
                    x.tensor for x in self._given if x.buffer is buffer and x.tensor._base is view._base
                )
                self.views.append((place, self.outputs.template(next(viewed, view._base))))

    def _describe_tensors(self, made: Sequence[Tensor]) -> None:
        edges = [edge_of(tensor) for tensor in made]
        spent = spent_among([edge[0] for edge in edges if edge], self._start)
        alive = [place for place, edge in enumerate(edges) if edge and edge[0] not in spent]
        self.alive, self.tensors = alive, []
        leaves = [each.tensor for each in self._given if each.is_fixed and each.edge and _is_leaf(each.edge)]
        for tensor, edge in zip(made, edges, strict=True):
            end = _spent_edge(tensor, edge, leaves) if edge and edge[0] in spent else None
            self.tensors.append((self.outputs.array_number(tensor._array), tensor._origin, end))
        if alive:
            outer = {edge: index for index, x in enumerate(self._given) if (edge := edge_of(x.tensor))}
            self.history = History([made[place] for place in alive], self.outputs, outer, self._start)
            self._origin = "compiled function", made[alive[0]]._origin[1]

    def made_tensors(self, memories: list[CData], given: list[Any], floats: list[Any]) -> list[Tensor]:
        for index, is_on in self.switched:
            given[index].requires_grad_(is_on)
        arrays = self.outputs.arrays(memories, given)
        made = [wrap(arrays[number], origin, edge) for number, origin, edge in self.tensors]
        if self.history:
            edges = self.history.new_edges(self._origin, given, arrays, floats)
            for place, edge in zip(self.alive, edges, strict=True):
                made[place]._edge = edge
        for place, template in self.views:
            viewed = template(made, given, floats)
            made[place]._base = base = viewed if viewed._base is None else viewed._base
            made[place]._base_edge = base._edge
        return made

    def commit(
        self,
        made: list[Tensor],
        given: list[Any],
        floats: list[Any],
        gradients: Sequence[tuple[int, Template]],
    ) -> Any:
        for index, template in gradients:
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
