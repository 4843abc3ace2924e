"""PyTorch's name for what registering a hook returns."""

from inbook.core.hooks import HookHandle as RemovableHandle
from inbook.core.missing import refusing_others

__all__ = ["RemovableHandle"]
__getattr__ = refusing_others(__name__, __all__)
