"""The fused optimisers. Their arithmetic is in kernels/shared/updates.h."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.ops import updates
from inbook.ops.creation import full_like
from inbook.optim.optimizer import FusedOptimizer, Group, Parameters


class SGD(FusedOptimizer):
    """Stochastic gradient descent, with optional momentum."""

    UPDATE = updates.SGD

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("SGD: Nesterov momentum needs a momentum, and no dampening")
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    def _own_settings(self, group: Group) -> Sequence[float]:
        return group["momentum"], group["dampening"], group["nesterov"]

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        return "momentum_buffer" if group["momentum"] else None, None, None

    def _step_count(self, parameter: Tensor, state: dict[str, Any], group: Group) -> Tensor | None:
        # SGD keeps no count. A passing one tells the kernel that a momentum buffer is new.
        is_new = group["momentum"] and state.get("momentum_buffer") is None
        return parameter.new_zeros((), dtype=dtypes.float32) if is_new else None

    def _can_skip(self, flag: Tensor) -> bool:
        # A skipped first step would leave a buffer of zeros, and the next gradient would then be damped.
        damped = (each for group in self.param_groups if group["dampening"] for each in group["params"])
        are_started = all(self.state.get(each) for each in damped if each._grad is not None)
        return are_started and super()._can_skip(flag)


class Adam(FusedOptimizer):
    """Steps each weight by its average gradient, over that gradient's root mean square."""

    UPDATE = updates.ADAM

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _own_settings(self, group: Group) -> Sequence[float]:
        first, second = group["betas"]
        return first, second, group["eps"], group["decoupled_weight_decay"]

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        return "exp_avg", "exp_avg_sq", "max_exp_avg_sq" if group["amsgrad"] else None


class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of adding to the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )


class RMSprop(FusedOptimizer):
    """Steps each weight by its gradient, over a running root mean square of it."""

    UPDATE = updates.RMSPROP

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )

    def _own_settings(self, group: Group) -> Sequence[float]:
        return group["alpha"], group["eps"], group["momentum"]

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        return (
            "square_avg",
            "momentum_buffer" if group["momentum"] else None,
            "grad_avg" if group["centered"] else None,
        )


class Adagrad(FusedOptimizer):
    """Steps each weight by its gradient, over the root of the sum of all its squared gradients so far."""

    UPDATE = updates.ADAGRAD

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )

    def _own_settings(self, group: Group) -> Sequence[float]:
        return group["lr_decay"], group["eps"]

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        return "sum", None, None

    def _new_buffer(self, parameter: Tensor, group: Group) -> Tensor:
        return full_like(parameter, group["initial_accumulator_value"])


class Adadelta(FusedOptimizer):
    """Steps each weight by its gradient, times the recent size of its steps over that of its gradients."""

    UPDATE = updates.ADADELTA

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"Adadelta: rho must be between 0 and 1, got {rho}")
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )

    def _own_settings(self, group: Group) -> Sequence[float]:
        return group["rho"], group["eps"]

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        return "square_avg", "acc_delta", None
