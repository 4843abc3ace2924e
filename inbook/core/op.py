"""The record of an op: everything that is known about it, in one place."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook.core import dtypes
from inbook.core.layout import Layout, Walk

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.core.plan import Plan

Rule: TypeAlias = Callable[..., Any]


class Kind(enum.Enum):
    ELEMENTWISE = enum.auto()
    REDUCTION = enum.auto()
    VIEW = enum.auto()
    MOVEMENT = enum.auto()
    PRODUCT = enum.auto()
    FUSED = enum.auto()
    CREATION = enum.auto()
    UPDATE = enum.auto()


class Call(NamedTuple):
    """What `infer` answers for an op that runs a kernel."""

    kernel: str
    outputs: Sequence[Layout]
    # The layout that the kernel needs of each input. One that differs is copied for the call;
    # None, or a list that ends early, takes an input as it is.
    inputs: Sequence[Layout | None] = ()
    layouts: Sequence[Layout | Walk] = ()  # these and the attributes are the kernel's plan
    attributes: Sequence[int] = ()
    results: Sequence[Layout] = ()  # what the outputs are converted to, where that differs


class View(NamedTuple):
    """What `infer` answers for an op that shares its first input's memory."""

    layout: Layout
    offset: int = 0
    steps: Sequence[int] = ()  # each further input is an integer, and moves the view by this many elements


class Patch(NamedTuple):
    """What a rule may return for a gradient that is zero outside one part of the input.

    The engine adds all of an input's patches into one buffer, so a loop over slices takes linear time.
    """

    add_to: Callable[[Tensor], object]  # adds the values to their part of a whole gradient
    values: Tensor

    @classmethod
    def of_view(cls, select: Callable[[Tensor], Any], values: Tensor) -> Patch:
        return cls(lambda whole: select(whole).add_(values), values)


ALL_OPS: list[Op] = []


class Op:
    """An operation on tensors.

    `inputs`, `attributes` and `outputs` are lists of names. An input ending in `?` may be None, one
    ending in `#` may be a Python number, and a last one starting with `*` stands for any number.

    `infer(*input layouts, *attributes)` is the only place that checks shapes and dtypes.

    A rule in `gradients` gives one input's gradient from `grad`, that of the first output. Its other
    parameters name what it needs: inputs, outputs, attributes or `<input>_layout`. Only what is named
    is kept for backward. Rules are written in differentiable ops, and may return a gradient that is
    still broadcast or of another dtype.

    An op may have one `joint_gradient` for all its inputs instead. A fused op's `decomposition` computes
    the first output in plain ops, with parameters named in the same way, and gives its second derivative.
    """

    def __init__(
        self,
        name: str,
        kind: Kind,
        inputs: str,
        attributes: str = "",
        *,
        infer: Callable[..., Call | View],
        outputs: str = "out",
        gradients: Sequence[Rule | None] = (),
        joint_gradient: Rule | None = None,
        decomposition: Rule | None = None,
        writes: Callable[[int], bool] | None = None,
        multiply_adds: Callable[..., int] | None = None,
        printed: str | None = None,
        bad_index: str = "index {index} is out of bounds for a dimension of size {size}",
    ) -> None:
        self.name, self.kind, self.infer = name, kind, infer
        self.inputs, self.attributes, self.outputs = inputs.split(), attributes.split(), outputs.split()
        self.gradients, self.joint_gradient, self.decomposition = gradients, joint_gradient, decomposition
        self.is_differentiable = bool(gradients or joint_gradient)
        self.is_view = kind is Kind.VIEW
        self.writes = writes  # whether the kernel updates the input at a position
        self.multiply_adds = multiply_adds  # of a product, from the layouts of its result and its inputs
        # What PyTorch calls this op's grad_fn.
        self.printed = printed or f"{name.title().replace('_', '')}Backward0"
        self.bad_index = bad_index
        self.plans: dict[object, Plan] = {}
        ALL_OPS.append(self)

    def declared(self, position: int) -> str:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def input_name(self, position: int) -> str:
        declared = self.declared(position)
        name = declared.strip("*?#")
        return f"{name}[{position - len(self.inputs) + 1}]" if declared.startswith("*") else name

    def __repr__(self) -> str:
        return f"Op({self.name})"


def _forget_plans() -> None:
    for op in ALL_OPS:
        op.plans.clear()


dtypes.on_default_change.append(_forget_plans)
