"""Adam's less common relatives, composed from plain ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import enable_grad, no_grad
from inbook.core import dtypes
from inbook.ops.creation import full_like, ones, zeros
from inbook.optim.optimizer import Group, Optimizer, Parameters, check_settings


class _AdamVariant(Optimizer):
    """Keeps the step count and the average gradient, and applies weight decay."""

    _SIZES: ClassVar[str] = "exp_avg_sq"  # the state that tracks how large the gradients are

    def __init__(self, params: Parameters, **defaults: Any) -> None:
        check_settings(self, defaults)
        super().__init__(params, defaults)
        self._is_yet_to_step = type(self).step is _AdamVariant.step

    def _update(self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients. Returns the loss that a closure computes first."""
        self._is_yet_to_step = False
        with enable_grad():
            loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._step_one(parameter, parameter.grad, group)
        return loss

    def _step_one(self, parameter: Tensor, grad: Tensor, group: Group) -> None:
        state = self.state[parameter]
        if not state:
            state["step"] = zeros((), dtype=dtypes.float32, device="cpu")  # where reading it takes no wait
            state.update({name: full_like(parameter, 0) for name in ("exp_avg", self._SIZES)})
        self._bring_state(parameter)
        if group["maximize"]:
            grad = -grad
        if decay := group["weight_decay"]:
            if group.get("decoupled_weight_decay"):
                parameter.mul_(1 - float(group["lr"]) * decay)
            else:
                grad = grad.add(parameter, alpha=decay)
        state["step"] += 1
        state["exp_avg"].lerp_(grad, 1 - group["betas"][0])
        self._update(parameter, grad, state, group)


class Adamax(_AdamVariant):
    """Adam, dividing by a fading maximum of the gradient's size instead of its root mean square."""

    _SIZES = "exp_inf"

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )

    def _update(self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        first, second = group["betas"]
        peak = state["exp_inf"]
        peak.copy_((peak * second).maximum(grad.abs() + group["eps"]))
        rate = float(group["lr"]) / (1 - first ** float(state["step"]))
        parameter.addcdiv_(state["exp_avg"], peak, value=-rate)


class NAdam(_AdamVariant):
    """Adam with Nesterov's momentum, which warms up at a pace that `momentum_decay` sets."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            momentum_decay=momentum_decay,
            decoupled_weight_decay=decoupled_weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
        )

    def _update(self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        (first, second), step, lr = group["betas"], float(state["step"]), float(group["lr"])
        now, ahead = (first * (1 - 0.5 * 0.96 ** (n * group["momentum_decay"])) for n in (step, step + 1))
        if "mu_product" not in state:  # of every momentum so far
            state["mu_product"] = ones((), device="cpu")
        product = float(state["mu_product"].mul_(now))
        squares = state["exp_avg_sq"].mul_(second).addcmul_(grad, grad, value=1 - second)
        size = (squares / (1 - second**step)).sqrt() + group["eps"]
        parameter.addcdiv_(grad, size, value=-lr * (1 - now) / (1 - product))
        parameter.addcdiv_(state["exp_avg"], size, value=-lr * ahead / (1 - product * ahead))


class RAdam(_AdamVariant):
    """Adam with its own warm-up: it trusts the gradient's mean square only as samples of it gather."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            decoupled_weight_decay=decoupled_weight_decay,
            differentiable=differentiable,
        )

    def _update(self, parameter: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        (first, second), step = group["betas"], float(state["step"])
        squares = state["exp_avg_sq"].mul_(second).addcmul_(grad, grad, value=1 - second)
        rate, filled = float(group["lr"]) / (1 - first**step), 1 - second**step
        # How many samples the running mean square is worth: in the end, and by now.
        limit = 2 / (1 - second) - 1
        samples = limit - 2 * step * second**step / filled
        if samples > 5:
            trust = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
            rate *= math.sqrt(trust * filled)
            parameter.addcdiv_(state["exp_avg"], squares.sqrt() + group["eps"], value=-rate)
        else:
            parameter.sub_(state["exp_avg"], alpha=rate)
