"""Reading arguments, and the shape and dtype rules that several families share."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from inbook.core import dtypes
from inbook.core.clash import with_clash
from inbook.core.dtypes import dtype
from inbook.core.errors import explained, type_name
from inbook.core.layout import Layout, Shape
from inbook.core.mends import stretch_clash
from inbook.core.tensor_base import TensorBase
from inbook.core.traced import as_float


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise explained(TypeError(f"{name} must be an integer, got {type_name(value)}")) from None


def integers(name: str, value: Any) -> Shape:
    """One integer, or a sequence of them."""
    several = isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) == 1
    try:
        return tuple(map(operator.index, value)) if several else (operator.index(value),)
    except TypeError as error:
        raise explained(TypeError(f"{name} must be made of integers, got {value!r}: {error}")) from None


def spread(name: str, values: tuple[Any, ...]) -> Shape:
    """Integers given as `f(2, 3)` or as `f((2, 3))`."""
    return integers(name, values[0] if len(values) == 1 else values)


def per_axis(name: str, value: Any, axes: int) -> Shape:
    """One integer for all the spatial axes, or one for each."""
    values = integers(name, value)
    if len(values) not in (1, axes):
        raise explained(RuntimeError(f"{name} must be one integer or {axes} of them, got {value!r}"))
    return values * (axes // len(values))


def real_number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise explained(TypeError(f"{name} must be a number, got {type_name(value)}"))
    return as_float(value)


def wrap_dim(dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor answers to 0 and -1."""
    count = max(ndim, 1)
    if not -count <= dim < count:
        raise IndexError(f"dimension out of range: expected one from {-count} to {count - 1}, got {dim}")
    return dim % count


def wrap_dims(dims: Sequence[int], ndim: int) -> Shape:
    wrapped = tuple(wrap_dim(dim, ndim) for dim in dims)
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"a dimension appears twice in {tuple(dims)}")
    return wrapped


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Shapes line up at their ends, and a size of 1 stretches to meet the others."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for d in range(-1, -len(shape) - 1, -1):
            if result[d] == 1:
                result[d] = shape[d]
            elif shape[d] not in (1, result[d]):
                listed = " and ".join(str(each) for each in shapes if each)
                raise RuntimeError(
                    f"shapes {listed} don't broadcast: at dimension {d}, "
                    f"sizes {result[d]} and {shape[d]} must match, or one of them be 1"
                )
    return tuple(result)


def check_expands(shape: Shape, target: Shape, name: str = "input") -> None:
    try:
        if broadcast_shapes(shape, target) != target:
            raise RuntimeError(f"shape {shape} can't be stretched to shape {target}")
    except RuntimeError as error:
        with_clash(error, stretch_clash({name: shape, "wanted": target}, "wanted"))
        raise


def shapes_of(operands: Mapping[str, object]) -> dict[str, Shape]:
    return {name: each._array.layout.shape for name, each in operands.items() if isinstance(each, TensorBase)}


def promote(layouts: Sequence[Layout]) -> dtype:
    """PyTorch's promotion: a 0-d tensor, and after it a Python number, counts only by its category."""
    ranks: list[list[dtype]] = [[], [], []]
    for layout in layouts:
        is_python_float = layout.is_number and layout.dtype.is_floating_point
        rank = 2 if layout.is_number else 1 if layout.ndim == 0 else 0
        ranks[rank].append(dtypes.get_default_dtype() if is_python_float else layout.dtype)
    winners = [functools.reduce(dtypes.promote_types, rank) for rank in ranks if rank]
    return max(winners, key=lambda winner: winner.category)


def check_floating(name: str, layout: Layout) -> None:
    if not layout.dtype.is_floating_point:
        raise RuntimeError(
            f"expected a floating-point {name}, got {layout.dtype.name}; convert it with .float()"
        )


def check_same_dtype(**layouts: Layout | None) -> None:
    (first_name, first), *others = ((name, layout.dtype) for name, layout in layouts.items() if layout)
    for name, other in others:
        if other is not first:
            raise RuntimeError(
                f"expected {first_name} and {name} to have one dtype, got {first.name} and {other.name}; "
                f"convert the {first_name} with .to({other})"
            )
