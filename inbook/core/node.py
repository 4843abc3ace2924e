"""The history of a tensor. A node is light and outlives backward; the arrays that it saved don't."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.core.array import Array
    from inbook.core.layout import Layout
    from inbook.core.op import Rule
    from inbook.core.plan import Plan
    from inbook.core.source import Origin
    from inbook.core.state import Scope

# A node, and which of its outputs.
Edge: TypeAlias = "tuple[Node, int]"

# A node is always made after those of its inputs, so counting down is a valid order for backward.
_sequence = itertools.count()


def moment() -> int:
    """A place in the order of nodes, to tell which parameters are older than something."""
    return next(_sequence)


class Scaling(NamedTuple):
    """What a `GradScaler` multiplied. `watch` follows this loss, and not the product."""

    loss: Tensor
    scale: Tensor


class Node:
    """A step in a tensor's history, as `tensor.grad_fn` shows it."""

    # For each input: its edge if it is among `tracked`, else its origin, its number, or None.
    inputs: Sequence[Any] = ()
    tracked: Sequence[int] = ()
    input_layouts: Sequence[Any] = ()
    output_layouts: Sequence[Layout]
    differentiable_outputs = 1  # the first so many
    printed: str
    scope: Scope
    origin: Origin
    sequence: int
    hooks: dict[int, dict[int, Callable[..., Any]]] | None = None  # by output
    retained: dict[int, weakref.ref[Tensor]] | None = None  # the outputs that asked to keep their gradient
    is_spent = False  # backward has freed what it saved
    scaling: Scaling | None = None

    def start(self, origin: Origin, scope: Scope) -> None:
        self.origin, self.scope, self.sequence = origin, scope, next(_sequence)

    def release(self) -> None:
        """Free what was saved for backward."""

    def shown(self) -> Node:
        """This node, made ready for a user to look at."""
        return self

    def name(self) -> str:
        """Return the name that PyTorch gives this step."""
        return self.printed

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The node of each input, and which of its outputs that input is."""
        return tuple(
            (entry[0].shown(), entry[1]) if position in self.tracked else (None, 0)
            for position, entry in enumerate(self.inputs)
            if entry is not None
        )

    def __repr__(self) -> str:
        return f"<{self.printed} object at {id(self):#x}>"


def scaling_of(output: Tensor) -> Scaling | None:
    return None if output._edge is None else output._edge[0].scaling


class Leaf(Node):
    """Where a gradient ends: a tensor that the user made with requires_grad=True."""

    printed = "AccumulateGrad"

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = weakref.ref(tensor)  # the tensor holds this node
        self.output_layouts = [tensor._array.layout]
        self.start(tensor._origin, None)

    @property
    def variable(self) -> Tensor | None:
        """The tensor, while it lives."""
        return self._tensor()


Leaf.__name__ = Leaf.printed

Slot: TypeAlias = int | slice
Picker: TypeAlias = Callable[[list[Any]], Sequence[Any]]  # takes a rule's arguments from the values


class Recipe:
    """How to run an op's rules, when a certain set of its inputs needs gradients.

    A rule takes its arguments from a list of values: the inputs, the outputs, what is fixed, and last `grad`.
    """

    def __init__(self, plan: Plan, tracked: tuple[int, ...]) -> None:
        op, count = plan.op, len(plan.inputs)
        tensors = (at for at, layout in enumerate(plan.inputs) if layout and not layout.is_number)
        self.untracked = [position for position in tensors if position not in tracked]
        self._variables = range(count + len(op.outputs))
        self.values: list[Any] = [None] * len(self._variables)
        self._slots: dict[str, Slot] = {name: count + i for i, name in enumerate(op.outputs)}
        for position, declared in enumerate(op.inputs):
            slot: Slot = slice(position, count) if declared.startswith("*") else position
            self._slots[declared.strip("*?#")] = slot
            self._fix(declared.strip("*?#") + "_layout", plan.inputs[slot])
        for name, value in zip(op.attributes, plan.attributes, strict=True):
            self._fix(name, value)
        self._fix("grad", None)

        self.rules: dict[int, tuple[Rule, Picker]] = {}
        for position in tracked if op.gradients else ():
            rule = op.gradients[position] if position < len(op.gradients) else None
            if rule is None:
                raise RuntimeError(f"{op.name} has no gradient for {op.input_name(position)}; detach it")
            self.rules[position] = rule, self._picker(rule)
        self.joint = self._picker(op.joint_gradient)
        self.decomposition = self._picker(op.decomposition)

        self.for_rules = self._places(op.joint_gradient, *(rule for rule, _ in self.rules.values()))
        self.for_decomposition = self._places(op.decomposition)
        self.kept = sorted(self.for_rules | self.for_decomposition)

    def _fix(self, name: str, value: object) -> None:
        self._slots[name] = len(self.values)
        self.values.append(value)

    def _named_by(self, rule: Rule | None) -> list[Slot]:
        names = rule.__code__.co_varnames[: rule.__code__.co_argcount] if rule else ()
        return [self._slots[name] for name in names]

    def _picker(self, rule: Rule | None) -> Picker:
        slots = self._named_by(rule)
        return operator.itemgetter(*slots) if len(slots) > 1 else lambda values: [values[s] for s in slots]

    def _places(self, *rules: Rule | None) -> set[int]:
        slots = (slot for rule in rules for slot in self._named_by(rule))
        ranges = (slot if isinstance(slot, slice) else slice(slot, slot + 1) for slot in slots)
        return {place for each in ranges for place in self._variables[each]}


class OpNode(Node):
    def __init__(self, plan: Plan, recipe: Recipe, inputs: list[Any], tracked: tuple[int, ...]) -> None:
        self.plan, self.recipe, self.inputs, self.tracked = plan, recipe, inputs, tracked
        self.input_layouts, self.output_layouts, self.printed = plan.inputs, plan.results, plan.op.printed
        self.saved: list[tuple[int, Array, int]] = []  # its place among the values, the array, its version

    def release(self) -> None:
        if self.saved:
            self.saved, self.is_spent = [], True

    def shown(self) -> Node:
        # Programs that walk a history label each step with `type(step).__name__`.
        self.__class__ = _class_named(self.printed)
        return self


@functools.cache
def _class_named(printed: str) -> type[OpNode]:
    return type(printed, (OpNode,), {"__module__": "builtins"})
