"""`Module` and the layers built on it: a file per family, at PyTorch's import paths."""

from typing import Any

from inbook import nn
from inbook.core.missing import no_such_name


def __getattr__(name: str) -> Any:
    """Each layer of `nn` is here too."""
    layers = [each for each in vars(nn).get("__all__", ()) if each[0].isupper()]
    if name not in layers:
        raise no_such_name(__name__, name, layers)
    return getattr(nn, name)
