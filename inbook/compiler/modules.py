"""What `compile` makes of a module: a twin that shares all its attributes, and whose calls are compiled."""

from __future__ import annotations

import types
from typing import Any

from inbook.compiler.function import CompiledFunction
from inbook.nn import Module


class _Unannounced(Module):
    """A base class that registers its subclasses doesn't hear of these."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass


def _with_own_class(module: Any, check: bool) -> Any:
    """Give the module a class of its own, with the same name."""
    plain = vars(type(module)).get("_uncompiled_class", type(module))
    compiled = CompiledFunction(plain.__call__, check, stands_for=plain)

    def reduce(self: Any, protocol: int) -> Any:
        return _compiled_blank, (plain, check), dict(self.__getstate__())

    members = {
        "__module__": plain.__module__,
        "__qualname__": plain.__qualname__,
        "__doc__": plain.__doc__,
        "__slots__": (),
        "__call__": compiled,
        # So a slice of a Sequential is not compiled.
        "__new__": lambda _, *args, **kwargs: plain(*args, **kwargs),
        "__reduce_ex__": reduce,
        "_uncompiled_class": plain,
        "replays": property(lambda self: compiled.replays, doc="How many calls have been replayed."),
    }
    if "replays" in vars(module) or hasattr(plain, "replays"):
        del members["replays"]
    bases = (plain,) if issubclass(plain, _Unannounced) else (_Unannounced, plain)
    module.__class__ = types.new_class(plain.__name__, bases, exec_body=lambda body: body.update(members))
    return module


def _compiled_blank(plain: type, check: bool) -> Any:
    return _with_own_class(object.__new__(plain), check)


def _from_original(twin: Any, name: str) -> Any:
    """The original's class may have changed since, and gained properties, as under `weight_norm`."""
    (original,) = type(twin)._original
    is_shared = original is not twin and vars(original) is vars(twin)
    return getattr(original, name) if is_shared else object.__getattribute__(twin, name)


def compiled_twin(module: Any, check: bool) -> Any:
    twin = object.__new__(type(module))
    object.__setattr__(twin, "__dict__", vars(module))
    for cls in type(module).__mro__:
        for name, member in vars(cls).items():
            if type(member) is types.MemberDescriptorType and hasattr(module, name):
                member.__set__(twin, getattr(module, name))
    _with_own_class(twin, check)
    type(twin)._original = [module]  # the registries refer to it weakly
    if not hasattr(type(twin), "__getattr__"):
        type(twin).__getattr__ = _from_original
    return twin
