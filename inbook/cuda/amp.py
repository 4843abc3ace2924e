"""The older spellings of `inbook.amp`, which name no device."""

from collections.abc import Callable
from typing import Any

from inbook import amp
from inbook.core import dtypes
from inbook.core.missing import refusing_others

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]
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


def custom_fwd(fwd: Callable[..., Any] | None = None, *, cast_inputs: dtypes.dtype | None = None) -> Any:
    """`inbook.amp.custom_fwd`, with `device_type="cuda"`."""
    return amp.custom_fwd(fwd, device_type="cuda", cast_inputs=cast_inputs)


def custom_bwd(bwd: Callable[..., Any]) -> Any:
    """`inbook.amp.custom_bwd`, with `device_type="cuda"`."""
    return amp.custom_bwd(bwd, device_type="cuda")
