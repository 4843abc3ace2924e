"""What `compile` makes of a module: a twin that shares all its attributes, and whose calls are compiled."""

from __future__ import annotations

import types
from typing import Any

from inbook.compiler.function import CompiledFunction


def _with_own_class(module: Any, check: bool) -> Any:
    """Give the module a class of its own, with the same name."""
    plain = vars(type(module)).get("_plain_class", type(module))
    compiled = CompiledFunction(plain.__call__, check, stands_for=plain)

    def reduce(self: Any, protocol: int) -> Any:
        return _compiled_blank, (plain, check), dict(self.__getstate__())

    members = {
        "__module__": plain.__module__,
        "__qualname__": plain.__qualname__,
        "__doc__": plain.__doc__,
        "__slots__": (),
        "__call__": compiled,
        "__new__": lambda _, *args, **kwargs: plain(
            *args, **kwargs
        ),  # a slice of a Sequential is not compiled
        "__reduce_ex__": reduce,
        "_plain_class": plain,
        "replays": property(lambda self: compiled.replays, doc="How many calls have been replayed."),
    }
    if "replays" in vars(module) or hasattr(plain, "replays"):
        del members["replays"]
    module.__class__ = types.new_class(plain.__name__, (plain,), exec_body=lambda body: body.update(members))
    return module


def _compiled_blank(plain: type, check: bool) -> Any:
    return _with_own_class(object.__new__(plain), check)


def compiled_twin(module: Any, check: bool) -> Any:
    twin = object.__new__(type(module))
    object.__setattr__(twin, "__dict__", vars(module))
    _with_own_class(twin, check)
    type(twin)._original = [module]  # the registries refer to it weakly
    return twin
