"""TorchScript's names, for code that mentions them. Everything runs eagerly, as with `compile`."""

from typing import TypeVar

from inbook.core.missing import refusing_others
from inbook.nn import Module

__all__ = ["ScriptModule", "is_scripting", "script"]
__getattr__ = refusing_others(__name__, __all__)

Code = TypeVar("Code")


class ScriptModule(Module):
    """The class of compiled modules, for `isinstance`. inbook makes none."""


def script(obj: Code) -> Code:
    """Return the module or function as it is. It is also a decorator."""
    return obj


def is_scripting() -> bool:
    """Return False, since nothing is compiled."""
    return False
