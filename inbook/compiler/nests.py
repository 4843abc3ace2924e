"""Arguments and results may be nests: tuples, lists, dicts and dataclasses of tensors and plain values."""

from __future__ import annotations

import enum
import types
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from inbook.core.devices import device, memory_format
from inbook.core.dtypes import dtype
from inbook.core.layout import Size
from inbook.core.node import Leaf
from inbook.core.tensor_base import TensorBase, edge_of
from inbook.core.traced import FLOATS

# These can't change, and two that are equal serve alike.
PLAIN = (
    *(type(None), int, float, complex, str, bytes, range, frozenset, types.EllipsisType, Size, enum.Enum),
    *(np.generic, np.dtype, dtype, device, memory_format),
)
MOST_PARTS = 4096  # a longer list or dict is taken as one object, and known by its identity


class Itself:
    """Stands in a signature for an object that only it can match."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(getattr(self.value, "__func__") if type(self.value) is types.MethodType else self.value)  # noqa: B009

    def __eq__(self, other: object) -> bool:
        return type(other) is Itself and is_same(self.value, other.value)


def is_same(first: Any, second: Any) -> bool:
    """Whether no program could tell them apart, except by `is`."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, FLOATS):
        return repr(first) == repr(second)  # NaN is itself, and -0.0 is not 0.0
    return isinstance(first, (*PLAIN, slice, types.MethodType)) and bool(first == second)


def keys_of(value: Any) -> Sequence[Any] | None:
    """The positions, keys or attribute names of a nest's parts. None for anything else."""
    kind = type(value)
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return range(len(value)) if len(value) <= MOST_PARTS else None
    if kind is not dict and kind is not OrderedDict:
        if not hasattr(kind, "__dataclass_fields__") or callable(value) or not hasattr(value, "__dict__"):
            return None
        value = vars(value)
    return (
        tuple(value) if len(value) <= MOST_PARTS and all(type(key) in (str, int) for key in value) else None
    )


def holder_of(nest: Any) -> Any:
    """What a nest's keys index."""
    return nest if isinstance(nest, tuple | list | dict) else vars(nest)


def _blank(kind: Any) -> Any:
    base: Any = types.SimpleNamespace if issubclass(kind, types.SimpleNamespace) else object
    return base.__new__(kind)


def rebuilt(kind: Any, keys: Sequence[Any], parts: Sequence[Any]) -> Any:
    if issubclass(kind, tuple):
        return tuple.__new__(kind, parts)
    if kind is list:
        return list(parts)
    nest = kind() if issubclass(kind, dict) else _blank(kind)
    holder_of(nest).update(zip(keys, parts, strict=True))
    return nest


def signature(value: Any, tensors: list[Any], floats: list[Any]) -> Any:
    """All that a recording may depend on in a nest. Its tensors and floats are added to the lists."""
    if isinstance(value, TensorBase):
        tensors.append(value)
        array = value._array
        if value._edge is None and value._base is None and value._grad is None:
            return array.layout if type(value) is TensorBase._result_class else (array.layout, type(value))
        edge = edge_of(value)
        is_leaf = edge and type(edge[0]) is Leaf
        hooks = edge and is_leaf and any((edge[0].hooks or {}).values())
        return array.layout, type(value), is_leaf, hooks, signature(value._grad, tensors, floats)
    if value is None:
        return None
    if isinstance(value, FLOATS):
        floats.append(value)
        return value.__class__  # which for a traced one is its value's
    if (keys := keys_of(value)) is not None:
        holder = holder_of(value)
        return type(value), keys, *[signature(holder[key], tensors, floats) for key in keys]
    return (type(value), value) if isinstance(value, PLAIN) else Itself(value)


def is_operand(value: Any) -> bool:
    """Whether a replay can take another value in its place: a tensor, a float, or a tuple with some."""
    if isinstance(value, tuple):
        return any(map(is_operand, value)) and all(is_operand(x) or isinstance(x, PLAIN) for x in value)
    return isinstance(value, (TensorBase, *FLOATS))
