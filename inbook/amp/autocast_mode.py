"""Switching autocast on and off, for the calling thread. Its rules are in ops/autocasting.py."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from inbook.backend import gpu
from inbook.core import dtypes
from inbook.core.autocast import NO_AUTOCAST, Autocast, DeviceAutocast
from inbook.core.devices import device as Device
from inbook.core.errors import type_name, warn
from inbook.core.state import current
from inbook.ops.autocasting import call_under, is_castable

F = TypeVar("F", bound=Callable[..., Any])

_HALVES = (dtypes.bfloat16, dtypes.float16)


def is_there_for(what: str, kind: str) -> bool:
    """Whether there is such a device. If not, it warns that `what` is switched off."""
    is_there = kind == "cpu" or (kind == "cuda" and gpu.machine.count() > 0)
    if not is_there:
        warn(f"{what} is switched off, because there is no {kind} device")
    return is_there


def _settings_of(device_type: str) -> DeviceAutocast:
    # An Apple GPU may be named, but is never there.
    return getattr(current.state.autocast, Device(device_type).type, NO_AUTOCAST.cuda)


def _with_device(device_type: str, own: DeviceAutocast) -> Autocast:
    settings, kind = current.state.autocast, Device(device_type).type
    return settings._replace(
        cpu=own if kind == "cpu" else settings.cpu, cuda=own if kind == "cuda" else settings.cuda
    )


def _put_in_force(settings: Autocast) -> None:
    current.state.autocast = NO_AUTOCAST if settings == NO_AUTOCAST else settings


def _floating(dtype: object) -> dtypes.dtype:
    if not (found := dtypes.as_dtype(dtype)).is_floating_point:
        raise RuntimeError(f"autocast needs a floating-point dtype, got {found}")
    return found


class autocast:
    """A `with` block or decorator, in which each function on a device runs in the precision that suits it.

    Products run in `dtype`: by default bfloat16 on the CPU, and float16 on a GPU. Losses run in float32.
    Put the forward pass and the loss inside it, and keep the weights in float32.
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = Device(device_type).type
        self.fast_dtype = get_autocast_dtype(self.device) if dtype is None else _floating(dtype)
        self._cache_enabled = is_autocast_cache_enabled() if cache_enabled is None else bool(cache_enabled)
        # Programs name float32 to mean no mixed precision.
        is_wanted = bool(enabled) and self.fast_dtype is not dtypes.float32
        if is_wanted and self.fast_dtype not in _HALVES:
            warn(f"autocast is switched off, because it takes bfloat16 or float16, got {dtype}")
        self._enabled = is_wanted and self.fast_dtype in _HALVES and is_there_for("autocast", self.device)

    def __enter__(self) -> Self:
        state = current.state
        state.outer_autocasts.append(state.autocast)
        settings = _with_device(self.device, DeviceAutocast(self._enabled, self.fast_dtype))
        _put_in_force(settings._replace(caches_weights=self._cache_enabled))
        return self

    def __exit__(self, *_: object) -> None:
        state = current.state
        state.autocast = state.outer_autocasts.pop()
        if not state.outer_autocasts:
            state.cast_weights.clear()

    def __call__(self, function: F) -> F:
        if not callable(function):
            raise TypeError(
                f"autocast decorates a function, or opens a `with` block; got {type_name(function)}"
            )

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return call  # type: ignore[return-value]


def is_autocast_available(device_type: str) -> bool:
    """Return whether autocast has rules for a kind of device."""
    return Device(device_type).type in ("cpu", "cuda")


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Return whether autocast is on for a kind of device, in this thread."""
    return _settings_of(device_type).is_enabled


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Switch autocast on or off, with no `with` block. Given just a flag, it is for the GPU."""
    if isinstance(device_type, bool) and enabled is None:
        set_autocast_enabled("cuda", device_type)
    elif isinstance(device_type, str) and isinstance(enabled, bool):
        _put_in_force(_with_device(device_type, _settings_of(device_type)._replace(is_enabled=enabled)))
    else:
        raise TypeError("set_autocast_enabled takes a kind of device, and then True or False")


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """Return the dtype that autocast gives products on a kind of device."""
    return _settings_of(device_type).dtype


def set_autocast_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    """Choose the dtype that autocast gives products on a kind of device."""
    _put_in_force(_with_device(device_type, _settings_of(device_type)._replace(dtype=_floating(dtype))))


def get_autocast_gpu_dtype() -> dtypes.dtype:
    """`get_autocast_dtype("cuda")`, under its older name."""
    return get_autocast_dtype("cuda")


def get_autocast_cpu_dtype() -> dtypes.dtype:
    """`get_autocast_dtype("cpu")`, under its older name."""
    return get_autocast_dtype("cpu")


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`, under its older name."""
    return is_autocast_enabled("cpu")


def is_autocast_cache_enabled() -> bool:
    """Return whether autocast uses a weight's cast again, until that weight changes."""
    return current.state.autocast.caches_weights


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Choose whether autocast uses a weight's cast again, until that weight changes."""
    _put_in_force(current.state.autocast._replace(caches_weights=bool(enabled)))


def clear_autocast_cache() -> None:
    """Free the casts of weights that autocast is keeping."""
    current.state.cast_weights.clear()


def _cast_within(value: Any, dtype: dtypes.dtype, on_gpu: bool) -> Any:
    if isinstance(value, Mapping):
        return {key: _cast_within(part, dtype, on_gpu) for key, part in value.items()}
    if isinstance(value, list | tuple):
        parts = [_cast_within(part, dtype, on_gpu) for part in value]
        return getattr(value, "_make", type(value))(parts)
    return value.to(dtype) if is_castable(value, on_gpu) else value


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: dtypes.dtype | None = None
) -> Any:
    """Decorate a Function's `forward(ctx, ...)`, so that `custom_bwd` can follow its autocast.

    With `cast_inputs`, under autocast it gets its floating-point tensors in that dtype, and autocast is off.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)
    on_gpu = Device(device_type).type == "cuda"

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        own = _settings_of(device_type)
        if own.is_enabled and cast_inputs is not None:
            own = own._replace(is_enabled=False)
            args, kwargs = _cast_within((args, kwargs), cast_inputs, on_gpu)
        ctx._autocast = own
        return call_under(_with_device(device_type, own), fwd, ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorate a Function's `backward`, to run it under the autocast that its `custom_fwd` ran under."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *gradients: Any) -> Any:
        if not hasattr(ctx, "_autocast"):
            raise AttributeError(f"{bwd.__qualname__} has custom_bwd, so its forward needs custom_fwd")
        return call_under(_with_device(device_type, ctx._autocast), bwd, ctx, *gradients)

    return backward
