"""What all elementwise ops share: broadcasting, promotion, and the functions made from their records."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from inbook.core import dtypes
from inbook.core.apply import apply
from inbook.core.clash import with_clash
from inbook.core.layout import Layout, Shape, contiguous, in_order, walk
from inbook.core.mends import broadcast_clash
from inbook.core.op import Call, Kind, Op, Rule
from inbook.ops.arguments import broadcast_shapes, promote
from inbook.ops.autocasting import in_float32_on_gpu
from inbook.ops.in_place import apply_in_place

if TYPE_CHECKING:
    from inbook._tensor import Tensor

Operand: TypeAlias = "Tensor | float"
Unary: TypeAlias = "Callable[[Tensor], Tensor]"
Binary: TypeAlias = "Callable[[Operand, Operand], Tensor]"
F = TypeVar("F", bound=Callable[..., Any])

# From this size on, an input in another memory order is transposed in one go, not read against the grain.
_WORTH_REORDERING = 4096


class Types(enum.Enum):
    """Which dtypes an op takes, and which it gives."""

    ANY = enum.auto()  # gives the promoted dtype
    NUMERIC = enum.auto()  # the same, but booleans make no sense
    COUNTING = enum.auto()  # the same, but booleans become int64
    INTEGRAL = enum.auto()  # the same, but floats make no sense
    FLOATING = enum.auto()  # integers become the default float
    PREDICATE = enum.auto()  # gives booleans
    SELECT = enum.auto()  # the first input is a boolean condition, and takes no part in promotion


def _common_dtype(types: Types, inputs: tuple[Layout, ...]) -> dtypes.dtype:
    if types is Types.SELECT:
        if inputs[0].dtype is not dtypes.bool:
            raise RuntimeError(f"expected a boolean condition, got {inputs[0].dtype.name}")
        return promote(inputs[1:])
    common = promote(inputs)
    if types is Types.FLOATING and not common.is_floating_point:
        return dtypes.get_default_dtype()
    if types is Types.COUNTING and common is dtypes.bool:
        return dtypes.int64
    if types is Types.NUMERIC and common is dtypes.bool:
        raise RuntimeError("not defined for bool tensors; use ~ or ^ on masks, or convert with .float()")
    if types is Types.INTEGRAL and common.is_floating_point:
        raise RuntimeError(f"expected integers or booleans, got {common.name}")
    return common


def _memory_order(shape: Shape, inputs: tuple[Layout, ...]) -> list[int]:
    """As in PyTorch, the first input that moves along two dimensions says which of them is the faster."""
    strides = [layout.reported.broadcast_strides(shape) for layout in inputs]
    fastest_first = [d for d in reversed(range(len(shape))) if shape[d] > 1]
    for place in range(len(fastest_first)):
        d = fastest_first[place]
        for earlier in reversed(range(place)):
            rival = fastest_first[earlier]
            lead = next((s[rival] - s[d] for s in strides if s[rival] and s[d] and s[rival] != s[d]), 0)
            if lead < 0:
                break
            if lead > 0:
                fastest_first[earlier], fastest_first[place], place = d, rival, earlier
    return [fastest_first.pop() if size > 1 else d for d, size in enumerate(shape)]


def _result_layout(dtype: dtypes.dtype, shape: Shape, inputs: tuple[Layout, ...]) -> Layout:
    order = _memory_order(shape, inputs)
    if order != sorted(order):
        return in_order(dtype, shape, order)
    hidden = (layout.like(dtype) for layout in inputs if layout.hidden and layout.shape == shape)
    return next(hidden, contiguous(dtype, shape))


def _infer(kernel: str, names: list[str], types: Types, *inputs: Layout) -> Call:
    try:
        shape = broadcast_shapes(*(layout.shape for layout in inputs))
    except RuntimeError as error:
        shapes = {name: each.shape for name, each in zip(names, inputs, strict=True) if not each.is_number}
        with_clash(error, broadcast_clash(shapes))
        raise
    common = _common_dtype(types, inputs)
    out = _result_layout(dtypes.bool if types is Types.PREDICATE else common, shape, inputs)
    is_half = common.is_floating_point and common.itemsize == 2
    read = []
    for layout in inputs:
        if (
            is_half
            and layout.dtype not in (common, dtypes.bool)
            and (layout.ndim or types is Types.PREDICATE)
        ):
            layout = layout.like(common)  # rounded first, as PyTorch does
        elif layout.shape == shape and layout.is_dense and layout.numel >= _WORTH_REORDERING:
            layout = layout if layout.order[-1] == out.order[-1] else out.like(layout.dtype)
        read.append(layout)
    walks = [walk(layout, shape, out.order) for layout in (*read, out)]
    return Call(kernel, [out], read, walks, [common.code])


def elementwise(
    name: str, inputs: str, types: Types, *gradients: Rule | None, printed: str | None = None
) -> Op:
    """The record of an op whose kernel is a line of kernels/shared/elementwise_ops.h."""
    infer = functools.partial(_infer, name, inputs.replace("#", "").split(), types)
    return Op(name, Kind.ELEMENTWISE, inputs, infer=infer, gradients=gradients, printed=printed)


OP_OF: dict[Callable[..., Any], Op] = {}


def _documented(function: F, op: Op, doc: str) -> F:
    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = doc
    OP_OF[function] = op
    return function


def unary(name: str, doc: str, types: Types, *gradient: Rule) -> Unary:
    op = elementwise(name, "input", types, *gradient)

    def function(input: Tensor) -> Tensor:
        return apply(op, (input,))

    return _documented(function, op, doc)


def widening_unary(name: str, doc: str, types: Types, *gradient: Rule) -> Unary:
    """`unary`, for a function whose range is too wide for halves: a GPU's autocast runs it in float32."""
    plain = unary(name, doc, types, *gradient)
    return _documented(in_float32_on_gpu(plain), OP_OF[plain], doc)


def binary(name: str, doc: str, types: Types, *gradients: Rule) -> Binary:
    op = elementwise(name, "input# other#", types, *gradients)

    def function(input: Operand, other: Operand) -> Tensor:
        return apply(op, (input, other))

    return _documented(function, op, doc)


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method `f_` of a function `f` made by `unary` or `binary`."""
    op = OP_OF[function]

    def method(self: Tensor, *others: Operand, other: Operand | None = None) -> Tensor:
        if other is not None:
            others = (*others, other)
        if len(others) != len(op.inputs) - 1:
            raise TypeError(f"{op.name}_() takes {len(op.inputs) - 1} arguments, got {len(others)}")
        return apply_in_place(op, self, (self, *others))

    method.__name__ = method.__qualname__ = f"{op.name}_"
    method.__doc__ = f"`{op.name}`, in place."
    return method
