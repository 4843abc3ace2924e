"""The kinds of Python value that a checkpoint may hold, and how each is written in JSON.

JSON's own null, booleans, strings, numbers and lists stand for themselves. Any other value is an object
with one key, `{tag: payload}`. The tags are part of the file format: add to them, and change none.
"""

from __future__ import annotations

import argparse
import datetime
import pathlib
import re
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from inbook.core import dtypes
from inbook.core.devices import device
from inbook.core.layout import Size
from inbook.serialization._source import damaged

VERSION = 1
VERSION_KEY, STRUCTURE_KEY = "inbook.version", "inbook.structure"


class Form(NamedTuple):
    """How to take a value apart into simpler values, and to make it again from them."""

    tag: str
    parts: Callable[[Any], Any]
    rebuild: Callable[..., Any]


def _attributes(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _text(value: object) -> list[str]:
    return [str(value)]


FORMS: dict[type, Form] = {
    int: Form("int", lambda value: [hex(value)], lambda digits: int(digits, 16)),  # past 64 bits
    float: Form("float", _text, float),  # infinities and NaN
    complex: Form("complex", _attributes("real", "imag"), complex),
    range: Form("range", _attributes("start", "stop", "step"), range),
    slice: Form("slice", _attributes("start", "stop", "step"), slice),
    Size: Form("Size", list, lambda *sizes: Size(sizes)),
    device: Form("device", _text, device),
    dtypes.dtype: Form("dtype", _attributes("name"), dtypes.BY_NAME.__getitem__),
    type(pathlib.Path()): Form("Path", _text, pathlib.Path),
    datetime.datetime: Form("datetime", _text, datetime.datetime.fromisoformat),
    datetime.date: Form("date", _text, datetime.date.fromisoformat),
    datetime.timedelta: Form("timedelta", _attributes("days", "seconds", "microseconds"), datetime.timedelta),
}
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
NAMESPACES: dict[str, Any] = {kind.__name__: kind for kind in (argparse.Namespace, types.SimpleNamespace)}
FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, dict, set, int, float)}  # of defaultdict

_PLAIN_NUMPY_DTYPE = re.compile(r"[<>|=]?([biufcSU]\d{1,9}|[mM]8(\[\w+\])?)")


def is_plain(description: str) -> bool:
    """Whether this NumPy dtype's elements are only bytes, with no pointers or fields."""
    return _PLAIN_NUMPY_DTYPE.fullmatch(description) is not None


def numpy_dtype(description: str) -> np.dtype[Any]:
    if not is_plain(description):
        raise damaged(f"{description[:40]!r} is not a NumPy dtype of numbers, text or times")
    return np.dtype(description)


def numpy_scalar(dtype: np.dtype[Any], content: bytes) -> Any:
    return np.frombuffer(content, dtype)[0] if dtype.itemsize else dtype.type()
