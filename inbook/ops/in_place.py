"""The one path for in-place writes, and what they mean for the history of views.

A write through a view is recorded as making a new base from the old one. Other views of that base
notice when they are next used, and take their history from it afresh.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inbook.core import dtypes
from inbook.core.apply import apply, history_entries, misfit
from inbook.core.array import Array
from inbook.core.errors import explain_again, explained, require_tensor
from inbook.core.layout import Layout, strided
from inbook.core.mends import stretch_clash
from inbook.core.node import Edge, Leaf, OpNode, Recipe
from inbook.core.op import Kind, Op, View
from inbook.core.plan import Plan
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, edge_of, is_a_tensor
from inbook.ops.arguments import shapes_of
from inbook.ops.copying import ASSIGN, check_fits, clone, convert, moved
from inbook.ops.creation import arange

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_SAME_PLACE = "refer to a single memory location"


def apply_in_place(op: Op, target: Tensor, inputs: Sequence[Any], attributes: tuple[Any, ...] = ()) -> Tensor:
    """Run an op, with its result written over `target`."""
    require_tensor(op.name, input=target)
    if current.state.grad_enabled:
        refuse_leaf(op.name, target)
        if not op.is_differentiable and edge_of(target) is not None:
            # Assignment records that the old values no longer count.
            return copy_(target, apply(op, inputs, attributes))
    if target._array.layout.repeats_elements and (op is not ASSIGN or isinstance(inputs[1], TensorBase)):
        message = f"{op.name}: several elements of the written-to tensor {_SAME_PLACE}; clone() it first"
        raise explained(RuntimeError(message), input=target)
    first, *others = inputs
    apart = [first if first is target else _apart_from(op, target, first)]
    apart += [_apart_from(op, target, operand) for operand in others]
    try:
        result = apply(op, apart, attributes, into=target._array)
    except RuntimeError as error:
        if op.kind is Kind.ELEMENTWISE or op is ASSIGN:
            read = {op.input_name(at): operand for at, operand in enumerate(inputs) if operand is not target}
            explain_write(error, op.name, target, **read)
        raise
    target._origin = result._origin
    if result._edge is not None:
        _take_history(target, result._edge)
    return target


def explain_write(error: RuntimeError, function: str, target: Tensor, /, **read: object) -> None:
    """A tensor that is written to can't stretch, which rules out some mends."""
    operands = {"self": target, **read}
    explain_again(error, function, stretch_clash(shapes_of(operands), "self"), **operands)


def refuse_leaf(function: str, target: Tensor) -> None:
    edge = edge_of(target if target._base is None else target._base)
    if edge is not None and isinstance(edge[0], Leaf):
        what = "a leaf Variable" if target._base is None else "a view of a leaf Variable"
        message = f"{function}: {what} that requires grad is being used in an in-place operation"
        raise explained(RuntimeError(f"{message}; to update a weight, do it under no_grad()"), input=target)


def check_receives(function: str, result: Tensor, target: Tensor) -> None:
    """Refuse a finished result that `copy_` would have to stretch or truncate."""
    if fault := misfit(result._array.layout, target._array.layout):
        raise explained(RuntimeError(f"{function}: {fault}"), target=target)


def _apart_from(op: Op, target: Tensor, operand: Any) -> Any:
    """The operand, or a copy where the write could change it before it is read."""
    if not isinstance(operand, TensorBase):
        return operand
    written, read = target._array, operand._array
    if written.storage is not read.storage and not (written.storage.is_shared and read.storage.is_shared):
        return operand
    gap = read.address - written.address
    if not -read.layout.nbytes < gap < written.layout.nbytes:
        return operand
    if op.kind is Kind.ELEMENTWISE or op is ASSIGN:
        if gap == 0 and read.layout.shape == written.layout.shape and read.layout.serves_as(written.layout):
            return operand
        if written.layout.is_dense and read.layout.is_dense and read.layout.numel > 1:
            message = (
                f"{op.name}: elements of the input and the written-to tensor {_SAME_PLACE}; clone() the input"
            )
            raise explained(RuntimeError(message), input=operand, target=target)
    return clone(operand)  # type: ignore[arg-type]


def _take_history(target: Tensor, edge: Edge) -> None:
    move_edge(target, edge)
    base = target._base
    if base is None or not _lies_within(target._array, base._array):
        target._base = None
        return
    frame = base._array.layout
    plan = Plan(WRITE_VIEW, (frame, target._array.layout), (_offset(target._array, base._array),), [frame])
    entries, tracked = history_entries((base, target))
    node = OpNode(plan, Recipe(plan, tracked), entries, tracked)
    node.start(target._origin, current.state.scope)
    move_edge(base, (node, 0))
    target._base_edge = base._edge


def move_edge(tensor: Tensor, edge: Edge) -> None:
    if tensor._edge is not None:
        old, output = tensor._edge
        if old.retained and output in old.retained:
            edge[0].retained = {0: old.retained.pop(output)}
    tensor._edge = edge


def _lies_within(view: Array, base: Array) -> bool:
    """True of every view, until its base is given other `.data`."""
    room = base.layout.nbytes - view.layout.nbytes
    return view.storage is base.storage and 0 <= view.address - base.address <= room


def _offset(view: Array, base: Array) -> int:
    return (view.address - base.address) // view.layout.dtype.itemsize


def follow_base(view: Tensor) -> None:
    base, state = view._base, current.state
    assert base is not None
    if base._edge is None or not _lies_within(view._array, base._array):  # it was detached, or replaced
        view._base = None
        return
    was_enabled, state.grad_enabled = state.grad_enabled, True
    try:
        fresh = region(base, view._array.layout, _offset(view._array, base._array))
    finally:
        state.grad_enabled = was_enabled
    assert fresh._edge is not None
    move_edge(view, fresh._edge)
    view._base_edge = base._edge


def region(tensor: Tensor, layout: Layout, offset: int) -> Tensor:
    """A view with any strides over a tensor's memory. The caller knows that it stays inside."""
    return apply(AS_STRIDED, (tensor,), (layout, offset))


def _as_strided_gradient(grad: Tensor, input_layout: Layout, layout: Layout, offset: int) -> Tensor:
    # Elements of the view may coincide, so each one's gradient is added at its place in memory.
    frame = input_layout.reported
    span = frame.nbytes // frame.dtype.itemsize
    every_place = arange(span, device=grad.device)
    places = region(every_place, strided(dtypes.int64, layout.shape, layout.strides), offset)
    memory = grad.new_zeros(span, dtype=frame.dtype).index_put_((places,), grad, accumulate=True)
    return region(memory, frame, 0)


def _outside_view(grad: Tensor, base_layout: Layout, view_layout: Layout, offset: int) -> Tensor:
    rest = convert(grad, base_layout)
    zero_(region(rest, view_layout, offset))
    return rest


def _inside_view(grad: Tensor, base_layout: Layout, view_layout: Layout, offset: int) -> Tensor:
    framed = grad if grad._array.layout is base_layout else convert(grad, base_layout)
    return clone(region(framed, view_layout, offset))


AS_STRIDED = Op(
    "as_strided",
    Kind.VIEW,
    "input",
    "layout offset",
    infer=lambda _, layout, offset: View(layout, offset),
    gradients=[_as_strided_gradient],
)
# Only ever recorded, after the write has happened.
WRITE_VIEW = Op(
    "write_view",
    Kind.MOVEMENT,
    "base view",
    "offset",
    infer=lambda base, *_: View(base),
    gradients=[_outside_view, _inside_view],
    printed="CopySlices",
)


def copy_(self: Tensor, src: Tensor | float, non_blocking: bool = False) -> Tensor:
    """Overwrite this tensor with `src`, broadcast and converted to fit."""
    check_fits(src, self._array.layout.dtype)
    if is_a_tensor(src) and (src._array.layout.ndim or src._array.layout.on_gpu):  # or it goes as a number
        src = moved(src, self._array.layout.on_gpu)
    return apply_in_place(ASSIGN, self, (self, src))


def fill_(self: Tensor, value: Tensor | float) -> Tensor:
    """Set every element to one value."""
    if isinstance(value, TensorBase) and value._array.layout.ndim:
        raise explained(RuntimeError("fill_: the value must be a number or a 0-d tensor"), value=value)
    return copy_(self, value)


def zero_(self: Tensor) -> Tensor:
    """Set every element to zero."""
    return copy_(self, 0)
