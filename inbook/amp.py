"""Mixed precision, which programs switch on for a GPU. With no GPU it switches itself off, as in PyTorch."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any, TypeVar

from inbook.core import dtypes
from inbook.core.devices import device as Device
from inbook.core.errors import warn
from inbook.core.missing import refusing_others

if TYPE_CHECKING:
    from inbook.optim import Optimizer

__all__ = ["GradScaler", "autocast"]
__getattr__ = refusing_others(__name__, __all__)

T = TypeVar("T")


def _switch_off(what: str, device: str, enabled: bool) -> None:
    kind = Device(device).type
    if enabled and kind == "cpu":
        raise NotImplementedError(f"{what}: inbook has no mixed precision on the CPU; pass enabled=False")
    if enabled:
        warn(f"{what} is switched off, because there is no {kind} device")


class autocast(ContextDecorator):
    """A `with` block or decorator that lets a GPU compute in half precision. It never affects the CPU."""

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        _switch_off("autocast", device_type, enabled and dtype is not dtypes.float32)

    def __enter__(self) -> autocast:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class GradScaler:
    """Scales a loss so that half-precision gradients on a GPU don't underflow. Here the scale is always 1."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        _switch_off("GradScaler", device, enabled)

    def is_enabled(self) -> bool:
        """Return whether it scales."""
        return False

    def get_scale(self) -> float:
        """Return the scale."""
        return 1.0

    def scale(self, outputs: T) -> T:
        """Return the loss, times the scale."""
        return outputs

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimiser's gradients by the scale."""

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Step the optimiser."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | None = None) -> None:
        """Choose the next scale, if it is enabled."""

    def state_dict(self) -> dict[str, Any]:
        """Return its state, which is empty unless it is enabled."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore its state, if it is enabled."""
