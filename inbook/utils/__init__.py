"""Tools around training. `inbook.utils.data` feeds a model with batches."""

from inbook.core.missing import refusing_others
from inbook.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]

__getattr__ = refusing_others(__name__, __all__)
