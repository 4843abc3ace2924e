"""Guards, laid out for kernels/guards.c, which reads Python's objects through CPython's own functions."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from inbook.backend.library import CData, ffi, lib

_LENT = {
    "length": "PyObject_Size",
    "borrow_item": "PyDict_GetItemWithError",
    "get_attribute": "PyObject_GetAttr",
    "call": "PyObject_CallOneArg",
    "release": "Py_DecRef",
}


def _address(pointer: CData) -> int:
    return int(ffi.cast("uintptr_t", pointer))


# cffi lets go of the interpreter's lock for each call. This keeps it, and raises any error that was set.
_check = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_address(ffi.addressof(lib, "ib_guards_hold")))


class GuardTable:
    """Each row is a reading, a holder, a key, and the address or length that is expected.

    The caller keeps the objects alive. `hold()` says whether every reading gives what is expected.
    """

    def __init__(self, rows: Sequence[tuple[int, object, object, int]]) -> None:
        self.rows = ffi.new("ib_guard[]", [(how, id(holder), id(key), x) for how, holder, key, x in rows])
        self._whole = whole = ffi.new("ib_guards *", {"guards": self.rows, "count": len(rows)})
        for field, name in _LENT.items():
            address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
            setattr(whole, field, ffi.cast(ffi.typeof(getattr(whole, field)), address))
        self.hold: Callable[[], Any] = functools.partial(_check, ctypes.c_void_p(_address(whole)))
