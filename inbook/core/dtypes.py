"""The ten element types, and which one a mix of them gives."""

from __future__ import annotations

import builtins
from collections.abc import Callable

from inbook.backend.library import lib

BOOLEAN, INTEGER, FLOATING = range(3)


class dtype:
    """The type of a tensor's elements."""

    __slots__ = ("category", "code", "is_floating_point", "itemsize", "name")

    def __init__(self, name: str, itemsize: int, category: int) -> None:
        self.name = name
        self.itemsize = itemsize
        self.category = category
        self.is_floating_point = category == FLOATING
        self.code: int = getattr(lib, f"IB_{name.upper()}")

    @property
    def is_signed(self) -> builtins.bool:
        return self not in (bool, uint8)

    def __repr__(self) -> str:
        return f"torch.{self.name}"  # so that output can be compared with a book's

    def __reduce__(self) -> str:
        return self.name


bool = dtype("bool", 1, BOOLEAN)
uint8 = dtype("uint8", 1, INTEGER)
int8 = dtype("int8", 1, INTEGER)
int16 = dtype("int16", 2, INTEGER)
int32 = dtype("int32", 4, INTEGER)
int64 = dtype("int64", 8, INTEGER)
float16 = dtype("float16", 2, FLOATING)
bfloat16 = dtype("bfloat16", 2, FLOATING)
float32 = dtype("float32", 4, FLOATING)
float64 = dtype("float64", 8, FLOATING)

BY_NAME = {
    each.name: each for each in (bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
}
_PYTHON_TYPES: dict[object, dtype] = {builtins.bool: bool, int: int64, float: float64}

_default = float32
on_default_change: list[Callable[[], None]] = []


def get_default_dtype() -> dtype:
    """Return the dtype that Python floats become."""
    return _default


def set_default_dtype(d: dtype, /) -> None:
    """Set the dtype that Python floats become."""
    global _default
    if not as_dtype(d).is_floating_point:
        raise TypeError(f"the default dtype must be a floating-point one, got {d}")
    _default = as_dtype(d)
    for callback in on_default_change:
        callback()


def as_dtype(given: object, default: dtype | None = None) -> dtype:
    """Read a `dtype=` argument."""
    if isinstance(given, dtype):
        return given
    if given is None:
        return default or _default
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return _PYTHON_TYPES[given]
    if type(given).__module__ == "torch":
        raise TypeError(
            f"dtype must be one of inbook's, got PyTorch's {type(given).__name__}; call inbook.alias_torch() "
            "before anything imports torch, so that all code uses inbook"
        )
    raise TypeError(f"dtype must be one of inbook's, such as inbook.float32, got {given!r}")


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """Return the smallest dtype that serves for both."""
    if not (isinstance(type1, dtype) and isinstance(type2, dtype)):
        raise TypeError(f"promote_types: expected two dtypes, got {type1!r} and {type2!r}")
    if type1.category != type2.category:
        return max(type1, type2, key=lambda each: each.category)
    if type1 is not type2 and type1.itemsize == type2.itemsize:
        return float32 if type1.is_floating_point else int16
    return max(type1, type2, key=lambda each: each.itemsize)


def working_dtype(stored: dtype) -> dtype:
    """The type that kernels compute in: half precision is only a way of storing."""
    if not stored.is_floating_point:
        return int64
    return float64 if stored is float64 else float32


def integer_range(of: dtype) -> tuple[int, int]:
    """The lowest and highest value of an integer dtype."""
    if of is bool:
        return 0, 1
    count = 1 << 8 * of.itemsize
    return (-count // 2, count // 2 - 1) if of.is_signed else (0, count - 1)
