"""The names of Python and NumPy that a pickle may use. Each maps to a function that checks its arguments."""

from __future__ import annotations

import datetime
import math
import pathlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from inbook.serialization import _values as values
from inbook.serialization._source import counts, damaged

T = TypeVar("T")

NAMESPACES = tuple(values.NAMESPACES.values())


class Placeholder:
    """Has a meaning while a pickle is read, and none in its result."""


@dataclass(frozen=True)
class Name(Placeholder):
    """A class or function that a pickle names: what it stands for, and what calling it does."""

    call: Callable[..., Any] | None = None
    meaning: Any = None

    def __str__(self) -> str:
        return "a class or a function"


@dataclass
class _NumpyType(Placeholder):
    """A dtype, which a pickle changes after making it. NumPy would trust those changes blindly."""

    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return "a NumPy dtype"


def checked(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise damaged(f"its pickle has a {type(value).__name__} in place of a {kind.__name__}")
    return value


def _as_bytes(content: Any = b"", encoding: str = "latin1") -> bytes:
    """Protocol 2 has no bytes, and writes them as Latin-1 text."""
    if isinstance(content, str) and encoding in ("latin1", "latin-1"):
        return content.encode("latin1")
    return bytes(content) if isinstance(content, bytearray) else checked(content, bytes)


def _defaultdict(factory: Any = None) -> defaultdict[Any, Any]:
    if factory is not None and checked(factory, Name).meaning not in values.FACTORIES.values():
        raise damaged("its pickle has a defaultdict of an unknown kind")
    return defaultdict(factory and factory.meaning)


def _numpy_type(code: str, align: bool = False, copy: bool = True) -> _NumpyType:
    return _NumpyType(np.dtype(object) if code in ("O4", "O8") else values.numpy_dtype(code))


def _numpy_scalar(kind: Any, content: Any) -> Any:
    return values.numpy_scalar(checked(kind, _NumpyType).dtype, _as_bytes(content))


def _array_from_buffer(content: Any, kind: Any, shape: Any, order: Any) -> np.ndarray:
    row = np.frombuffer(_as_bytes(content), checked(kind, _NumpyType).dtype)
    return row.reshape(counts(shape, "an array's shape"), order=order).copy(order="K")


def _fill_array(array: Any, _version: int, shape: Any, kind: Any, is_fortran: Any, content: Any) -> None:
    shape, dtype = counts(shape, "an array's shape"), checked(kind, _NumpyType).dtype
    if dtype.hasobject:
        content = [checked(item, str) for item in checked(content, list)]
    else:
        content = _as_bytes(content)
    if not dtype.itemsize or len(content) != math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize):
        raise damaged(f"a NumPy array of shape {shape} has the wrong amount of data")
    array.__setstate__((1, shape, dtype, bool(is_fortran), content))


def set_state(target: Any, state: Any) -> None:
    """Finish an object that a constructor began."""
    if isinstance(target, _NumpyType) and target.dtype.kind not in "mM":
        byte_order: Any = checked(state[1], str)  # NumPy refuses an unknown one
        target.dtype = target.dtype.newbyteorder(byte_order)
    elif type(target) is np.ndarray:
        _fill_array(target, *checked(state, tuple))
    elif isinstance(target, NAMESPACES) or type(target) is OrderedDict:  # a state dict has `_metadata`
        vars(target).update({checked(name, str): value for name, value in checked(state, dict).items()})
    else:
        raise damaged(f"its pickle sets the state of a {type(target).__name__}, which inbook can't read")


_BUILTINS = {
    "list": Name(meaning=list),
    "dict": Name(meaning=dict),
    "int": Name(meaning=int),
    "long": Name(meaning=int),
    "float": Name(meaning=float),
    "set": Name(set, set),
    "frozenset": Name(frozenset, frozenset),
    "bytes": Name(_as_bytes),
    "bytearray": Name(lambda *content: bytearray(_as_bytes(*content))),
    "complex": Name(lambda real, imag: complex(checked(real, float), checked(imag, float))),
    "range": Name(range),
    "xrange": Name(range),
    "slice": Name(lambda *ends: slice(*[end if end is None else checked(end, int) for end in ends])),
}
_NUMPY = {
    "multiarray._reconstruct": Name(lambda *_: np.empty(0, np.uint8)),
    "multiarray.scalar": Name(_numpy_scalar),
    "numeric._frombuffer": Name(_array_from_buffer),
}
STANDARD: dict[str, Any] = {
    **{f"{module}.{name}": it for module in ("builtins", "__builtin__") for name, it in _BUILTINS.items()},
    **{f"numpy.{module}.{name}": it for module in ("core", "_core") for name, it in _NUMPY.items()},
    "numpy.ndarray": Name(),
    "numpy.dtype": Name(_numpy_type),
    "_codecs.encode": Name(_as_bytes),
    "collections.OrderedDict": Name(OrderedDict, OrderedDict),
    "collections.Counter": Name(lambda tally: Counter(checked(tally, dict))),
    "collections.defaultdict": Name(_defaultdict),
    "collections.deque": Name(lambda items=(), maxlen=None: deque(checked(items, tuple), maxlen)),
    "argparse.Namespace": Name(lambda: values.NAMESPACES["Namespace"]()),
    "types.SimpleNamespace": Name(lambda: values.NAMESPACES["SimpleNamespace"]()),
    "datetime.datetime": Name(lambda packed: datetime.datetime(checked(packed, bytes))),  # type: ignore[call-arg, arg-type]
    "datetime.date": Name(lambda packed: datetime.date(checked(packed, bytes))),  # type: ignore[call-arg, arg-type]
    "datetime.timedelta": Name(datetime.timedelta),
    **{
        f"{module}.{name}": Name(lambda *parts: pathlib.Path(*parts))
        for module in ("pathlib", "pathlib._local")
        for name in ("PosixPath", "WindowsPath")
    },
}
