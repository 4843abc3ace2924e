"""Sorts the objects and the code that a step may meet: inbook's, Python's own, the user's, or unknowable."""

import collections
import functools
import gc
import operator
import os
import re
import sys
import threading
import types
import weakref
from typing import Any

import numpy as np

from inbook.compiler.nests import PLAIN

_INBOOK = os.path.dirname(os.path.dirname(__file__)) + os.sep
_GPU_DRIVERS = tuple(os.path.join(_INBOOK, "backend", name) for name in ("gpu.py", "cudnn"))
_STANDARD = os.path.dirname(os.__file__) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
# These parts of inbook use files, clocks, displays or threads.
_IMPURE_PARTS = tuple(
    _INBOOK + part.replace("/", os.sep)
    for part in [
        "serialization",
        "utils/data",
        "widgets",
        "graph",
        "diagnose",
        "profiling",
        "_watch",
        "_run",
        "_hub",
        "_settings",
        "backend/threads",
        "vision/datasets",
        "vision/io",
    ]
)
_PURE_MODULES = {"builtins", "math", "cmath", "operator", "itertools", "functools", "collections", "types"}
_PURE_MODULES |= {"abc", "bisect", "heapq", "struct", "typing", "numpy"}
_IMPURE_FUNCTIONS = {
    "print",
    "input",
    "open",
    "exec",
    "eval",
    "globals",
    "locals",
    "breakpoint",
    "__import__",
}
_IMPURE_FUNCTIONS |= {"fromfile"}
# With one of these in use, any attribute may be read or written.
REFLECTIVE = (getattr, hasattr, setattr, delattr, vars, dir, operator.attrgetter, operator.methodcaller)

MEMOISED: type = type(functools.cache(abs))

_STATELESS = (
    *PLAIN,
    *(
        slice,
        re.Pattern,
        types.CodeType,
        types.NotImplementedType,
        types.GenericAlias,
        types.UnionType,
        np.ufunc,
    ),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.WrapperDescriptorType),
    *(types.MethodDescriptorType, type(threading.Lock()), type(np.mean), operator.itemgetter),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
# The built-in classes whose state can be seen, and the attributes that lead to it.
_WRAPPED: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    collections.defaultdict: ("default_factory",),
}
_TRANSPARENT = {object, dict, list, tuple, set, types.SimpleNamespace, np.ndarray, weakref.ref, *_WRAPPED}
_TRANSPARENT |= {collections.OrderedDict, collections.deque}


def is_inbooks_file(filename: str) -> bool:
    return filename.startswith(_INBOOK)


def drives_the_gpu(filename: str) -> bool:
    """Such code calls CuPy and cuDNN, whose state is no part of a step."""
    return filename.startswith(_GPU_DRIVERS)


def is_impure_file(filename: str) -> bool:
    return filename.startswith(_IMPURE_PARTS) or filename == _STANDARD + "random.py"


def is_library_file(filename: str) -> bool:
    """Python's or NumPy's. What inbook does through those is inbook's own business."""
    is_standard = filename.startswith(_STANDARD) and "-packages" not in filename[len(_STANDARD) :]
    return is_standard or filename.startswith((_NUMPY, "<frozen"))


def is_librarys(frame: types.FrameType) -> bool:
    code = frame.f_code
    if code.co_filename != "<string>":
        return is_library_file(code.co_filename)
    # The methods that Python writes for named tuples and dataclasses.
    return "__create_fn__" in code.co_qualname or frame.f_globals.get("__name__", "").startswith(
        "namedtuple_"
    )


def is_callback_file(filename: str) -> bool:
    """Weak containers tidy themselves at any moment, in the middle of anyone's code."""
    return filename in (_STANDARD + "weakref.py", _STANDARD + "_weakrefset.py")


def module_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", None) or "")


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def is_built_in(cls: type) -> bool:
    """Written in C."""
    is_heap_type = cls.__flags__ >> 9 & 1
    return not is_heap_type or isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)


def is_users(cls: type) -> bool:
    package = package_of(cls)
    # Under a profiler or a debugger, __main__ is that tool.
    filename = package != "__main__" and getattr(sys.modules.get(package), "__file__", None)
    return not (is_built_in(cls) or package == "inbook" or (filename and is_library_file(filename)))


def is_stateless(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] == "inbook"
    return isinstance(value, _STATELESS) or module_of(type(value)).startswith("inbook.core")


def is_pure(function: Any) -> bool:
    """Of a function or class that is written in C."""
    module = module_of(function)
    is_known = module.lstrip("_").partition(".")[0] in _PURE_MODULES and "random" not in module
    return is_known and function.__name__ not in _IMPURE_FUNCTIONS


def is_opaque(value: object) -> bool:
    """Whether it has a state that only C can see, as a file, an iterator or a NumPy generator does."""
    return next(filter(is_built_in, type(value).__mro__)) not in _TRANSPARENT


def memo_of(function: Any) -> tuple[dict[Any, Any], list[Any]]:
    """The table of an `lru_cache` function, and the results in it. Only the collector is shown them."""
    parts = [part for part in gc.get_referents(function) if part is not vars(function)]
    place = max(place for place, part in enumerate(parts) if type(part) is dict)
    if function.cache_info().maxsize is None:
        return parts[place], list(parts[place].values())
    # A bounded table holds links, whose keys and results come before it.
    own_classes = [part for part in parts if isinstance(part, type) and module_of(part) == "functools"]
    return parts[place], [part for part in parts[:place] if not any(part is cls for cls in own_classes)]


def wrapped_by(value: object) -> list[Any]:
    if isinstance(value, weakref.ref):
        return [value()]
    return [
        getattr(value, name) for kind, names in _WRAPPED.items() if isinstance(value, kind) for name in names
    ]
