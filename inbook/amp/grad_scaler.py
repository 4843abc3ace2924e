"""Loss scaling, which keeps small gradients from rounding to zero in float16."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from inbook._tensor import Tensor
from inbook.amp.autocast_mode import is_there_for
from inbook.autograd.grad_mode import no_grad
from inbook.core import dtypes
from inbook.core.devices import device as Device
from inbook.core.node import Scaling
from inbook.core.state import current, observed_by
from inbook.ops.comparison import where
from inbook.ops.copying import moved
from inbook.ops.creation import full
from inbook.ops.joining import stack
from inbook.optim.optimizer import FusedOptimizer, Optimizer


class _Check(NamedTuple):
    """What has become of an optimiser's gradients since the last `update`."""

    has_overflowed: Tensor | None  # None if it had no gradients
    is_stepped: bool = False


def _beside(value: Tensor, other: Tensor) -> Tensor:
    return moved(value, other._array.layout.on_gpu)


def _gradients_of(optimizer: Optimizer) -> list[Tensor]:
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    # Each once, though an optimiser of the user's may list tied weights twice.
    return list({id(each._grad): each._grad for each in parameters if each._grad is not None}.values())


def _is_costly_to_read(flag: Tensor) -> bool:
    """Python would have to wait for the GPU, or would keep a compiled step from being replayed."""
    tracer = current.state.tracer
    return flag._array.layout.on_gpu or (tracer is not None and tracer.is_recording)


class GradScaler:
    """Multiplies a loss by a large scale before backward, and divides the gradients by it before the step.

    A step whose gradients overflow is skipped, and the scale is multiplied by `backoff_factor`. After
    `growth_interval` steps in a row that don't, it is multiplied by `growth_factor`.

        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._device = Device(device).type
        self._enabled = bool(enabled) and is_there_for("GradScaler", self._device)
        if self._enabled and not growth_factor > 1:
            raise AssertionError(f"GradScaler: the growth factor must be > 1.0, got {growth_factor}")
        if self._enabled and not backoff_factor < 1:
            raise AssertionError(f"GradScaler: the backoff factor must be < 1.0, got {backoff_factor}")
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval = growth_interval
        self._init_scale, self._init_growth_tracker = init_scale, 0
        # These two are made on the device of the first loss. The tracker counts steps with no overflow.
        self._scale: Tensor | None = None
        self._growth_tracker: Tensor | None = None
        self._checks: dict[int, _Check] = {}  # by the optimiser's id

    def _scale_and_tracker(self, method: str) -> tuple[Tensor, Tensor]:
        if self._scale is None or self._growth_tracker is None:
            raise AssertionError(f"GradScaler.{method}: there is no scale yet; call scaler.scale(loss) first")
        return self._scale, self._growth_tracker

    def scale(self, outputs: Any) -> Any:
        """Return a tensor, or each of an iterable of them, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return self._scaled(outputs)
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError("GradScaler.scale: outputs must be a Tensor or an iterable of Tensors")
        scaled = map(self.scale, outputs)
        return (
            getattr(outputs, "_make", type(outputs))(scaled) if isinstance(outputs, list | tuple) else scaled
        )

    def _scaled(self, loss: Tensor) -> Tensor:
        if self._scale is None:
            self._scale = full((), self._init_scale, dtype=dtypes.float32, device=loss.device)
            self._growth_tracker = full((), self._init_growth_tracker, dtype=dtypes.int32, device=loss.device)
        scaled = loss * _beside(self._scale, loss)
        if scaled._edge is not None:
            scaled._edge[0].scaling = Scaling(loss, self._scale)
        return scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide an optimiser's gradients by the scale, to clip or read them. `step` won't divide again."""
        if not self._enabled:
            return
        scale, _ = self._scale_and_tracker("unscale_")
        if (check := self._checks.get(id(optimizer))) is not None:
            raise RuntimeError(
                "unscale_() is being called after step()"
                if check.is_stepped
                else "unscale_() has already been called on this optimizer since the last update()"
            )
        gradients = _gradients_of(optimizer)
        if any(each.dtype is dtypes.float16 for each in gradients):
            raise ValueError(
                "Attempting to unscale FP16 gradients, which would round to zero again. Keep the model in "
                "float32, and let autocast convert it"
            )
        with no_grad(), observed_by(None):  # these ops are no part of a model
            inverse = scale.double().reciprocal().float()
            # A mean is finite only if every element is, and takes one kernel.
            means = [each.mul_(_beside(inverse, each)).mean() for each in gradients if each.numel()]
            found = ~stack([_beside(each, scale) for each in means]).isfinite().all() if means else None
        self._checks[id(optimizer)] = _Check(found)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients, unless `unscale_` has, and step the optimiser if they are all finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs:
            raise RuntimeError("Closure use is not supported if GradScaler is enabled")
        self._scale_and_tracker("step")
        if id(optimizer) not in self._checks:
            self.unscale_(optimizer)
        has_overflowed, is_stepped = self._checks[id(optimizer)]
        if is_stepped:
            raise RuntimeError("step() has already been called since the last update()")
        if has_overflowed is None:
            raise AssertionError(
                "No inf checks were recorded for this optimizer, since none of its parameters has a gradient"
            )
        result = None
        leaves_unread = _is_costly_to_read(has_overflowed) and not (args or kwargs)
        if leaves_unread and isinstance(optimizer, FusedOptimizer) and optimizer._can_skip(has_overflowed):
            optimizer._step_unless(has_overflowed)
        elif not has_overflowed:
            result = optimizer.step(*args, **kwargs)
        elif (listener := current.state.listener) is not None:
            listener.on_step(optimizer, lambda _: None, (), {})  # the loop has not forgotten to step
        self._checks[id(optimizer)] = _Check(has_overflowed, is_stepped=True)
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Choose the next scale, or take `new_scale`. Call it once a step, after every optimiser's `step`."""
        if not self._enabled:
            return
        scale, tracker = self._scale_and_tracker("update")
        if new_scale is None:
            with observed_by(None):
                self._adapt(scale, tracker)
        elif not isinstance(new_scale, Tensor):
            scale.fill_(new_scale)
        elif new_scale.numel() != 1 or new_scale.requires_grad or new_scale.device.type != self._device:
            raise AssertionError(
                f"new_scale should be a float, or a tensor of one element on {self._device} that doesn't "
                "require grad"
            )
        else:
            scale.copy_(new_scale.reshape(()))
        self._checks.clear()

    def _adapt(self, scale: Tensor, tracker: Tensor) -> None:
        """All in ops, so that nothing waits for the GPU, and a compiled step can replay it."""
        found = [each.has_overflowed for each in self._checks.values() if each.has_overflowed is not None]
        if not found:
            raise AssertionError("No inf checks were recorded prior to update; call scaler.step() first")
        has_overflowed = found[0] if len(found) == 1 else stack(found).any()
        streak = where(has_overflowed, 0, tracker + 1)
        is_due, wide = streak == self._growth_interval, scale.double()
        grown, shrunk = (wide * self._growth_factor).float(), (wide * self._backoff_factor).float()
        scale.copy_(where(has_overflowed, shrunk, where(is_due & grown.isfinite(), grown, scale)))
        tracker.copy_(where(is_due, 0, streak))

    def is_enabled(self) -> bool:
        """Return whether it scales."""
        return self._enabled

    def get_scale(self) -> float:
        """Return the scale, or 1 if it is switched off. This waits for the GPU."""
        if not self._enabled:
            return 1.0
        return self._init_scale if self._scale is None else float(self._scale)

    def get_growth_factor(self) -> float:
        """Return what the scale grows by."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """Choose what the scale grows by."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """Return what the scale is multiplied by after an overflow."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """Choose what the scale is multiplied by after an overflow."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """Return how many steps with no overflow it takes for the scale to grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Choose how many steps with no overflow it takes for the scale to grow."""
        self._growth_interval = new_interval

    def _get_growth_tracker(self) -> int:
        return self._init_growth_tracker if self._growth_tracker is None else int(self._growth_tracker)

    def state_dict(self) -> dict[str, Any]:
        """Return its state, which is empty if it is switched off."""
        if not self._enabled:
            return {}
        return {
            "scale": self.get_scale(),
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._get_growth_tracker(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on what `state_dict` gave, unless it is switched off."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError("The source state dict is empty, as that of a disabled GradScaler is")
        self._init_scale, self._init_growth_tracker = state_dict["scale"], state_dict["_growth_tracker"]
        self._growth_factor, self._backoff_factor = state_dict["growth_factor"], state_dict["backoff_factor"]
        self._growth_interval = state_dict["growth_interval"]
        if self._scale is not None and self._growth_tracker is not None:
            self._scale.fill_(self._init_scale)
            self._growth_tracker.fill_(self._init_growth_tracker)

    def __getstate__(self) -> dict[str, Any]:
        if self._checks:
            raise AssertionError("A GradScaler may only be pickled between steps, after update()")
        first = {"_init_scale": self.get_scale(), "_init_growth_tracker": self._get_growth_tracker()}
        return vars(self) | first | {"_scale": None, "_growth_tracker": None, "_checks": {}}
