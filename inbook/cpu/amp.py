"""The older spellings of `inbook.amp` for the CPU."""

from typing import Any

from inbook import amp
from inbook.core import dtypes
from inbook.core.missing import refusing_others

__all__ = ["GradScaler", "autocast"]
__getattr__ = refusing_others(__name__, __all__)


class autocast(amp.autocast):
    """`inbook.amp.autocast("cpu")`."""

    def __init__(
        self, enabled: bool = True, dtype: dtypes.dtype = dtypes.bfloat16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`inbook.amp.GradScaler("cpu")`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
