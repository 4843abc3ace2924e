"""The older spellings of `inbook.amp`, which name no device."""

from typing import Any

from inbook import amp
from inbook.core import dtypes
from inbook.core.missing import refusing_others

__all__ = ["GradScaler", "autocast"]
__getattr__ = refusing_others(__name__, __all__)


class autocast(amp.autocast):
    """`inbook.amp.autocast("cuda")`."""

    def __init__(
        self, enabled: bool = True, dtype: dtypes.dtype = dtypes.float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`inbook.amp.GradScaler("cuda")`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)
