"""What all optimisers share: groups of parameters, their state, and the call to a fused update."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, TypeAlias

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import enable_grad
from inbook.backend import gpu
from inbook.core import dtypes
from inbook.core.apply import apply_all
from inbook.core.errors import not_a_tensor, note_where_built
from inbook.core.node import moment
from inbook.core.op import Op
from inbook.core.state import current
from inbook.core.traced import as_float
from inbook.ops.arguments import real_number
from inbook.ops.creation import full_like
from inbook.ops.updates import SKIP

Group: TypeAlias = dict[str, Any]
Parameters: TypeAlias = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]

_COUNTERS = ("step", "mu_product")  # state that is one number, whatever its parameter's dtype


def _announced(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def announced(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        state = current.state
        if state.tracer is not None:
            state.tracer.on_step(self)
        if state.listener is None:
            return step(self, *args, **kwargs)
        return state.listener.on_step(self, step, args, kwargs)

    return announced


class Optimizer:
    """The base of all optimisers. A subclass defines `step`, reading `param_groups` and keeping `state`."""

    _is_yet_to_step = False  # for the schedulers' warning; it can't be known of a user's own `step`
    _counts_on_device = False  # or else where the counters are is left alone

    def __init_subclass__(cls) -> None:
        if isinstance(step := vars(cls).get("step"), FunctionType):
            cls.step = _announced(step)  # type: ignore[method-assign]

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor) or not isinstance(params, Iterable):
            raise not_a_tensor(
                type(self).__name__, "params", params, "several tensors, as model.parameters() gives"
            )
        given: list[Any] = list(params)
        if not given:
            raise ValueError(
                "the optimiser got an empty parameter list. Layers in a plain list are not registered (use "
                "nn.ModuleList), and the result of parameters() can be read only once"
            )
        note_where_built(self)
        self._birth = moment()
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters, with their own settings in place of the defaults."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order, which a set lacks; use a list")
        entries = [given] if isinstance(given, Tensor) else list(given)
        parameters = [entry[1] if isinstance(entry, tuple) else entry for entry in entries]
        taken = {id(each) for group in self.param_groups for each in group["params"]}
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise not_a_tensor(type(self).__name__, "each parameter", parameter)
            if not parameter.is_leaf:
                raise ValueError(
                    "can't optimize a non-leaf tensor; make it one with .detach().requires_grad_()"
                )
            if id(parameter) in taken:
                raise ValueError("some parameters appear in more than one parameter group")
        # One that is listed twice, as tied weights easily are, is stepped once.
        distinct = dict(zip(parameters, entries, strict=True))
        param_group["params"] = list(distinct)
        if entries and isinstance(entries[0], tuple):
            param_group["param_names"] = [name for name, _ in distinct.values()]
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients, which backward would otherwise add to."""
        if (listener := current.state.listener) is not None:
            listener.on_gradient_set(True, self)
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter._grad = None
                elif parameter._grad is not None:
                    parameter._grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients. Returns the loss that a closure computes first."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def state_dict(self) -> dict[str, Any]:
        """Return the settings and state, with the parameters numbered in order."""
        numbers = {parameter: number for number, parameter in enumerate(self._parameters())}
        return {
            "state": {
                numbers[parameter]: state for parameter, state in self.state.items() if parameter in numbers
            },
            "param_groups": [
                {**_settings(group), "params": [numbers[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take on a copy of what `state_dict` gave."""
        saved = copy.deepcopy(state_dict)
        theirs, ours = (
            [len(group["params"]) for group in groups]
            for groups in (saved["param_groups"], self.param_groups)
        )
        if theirs != ours:
            raise ValueError(f"the saved parameter groups have sizes {theirs}, but these have {ours}")
        numbers = [number for group in saved["param_groups"] for number in group["params"]]
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, parameter in zip(numbers, self._parameters(), strict=True):
            for name, value in saved["state"].get(number, {}).items():
                state[parameter][name] = value if name in _COUNTERS else _cast(value, parameter)
        self.state = state
        for parameter in state:
            self._bring_state(parameter)
        for group, settings in zip(self.param_groups, saved["param_groups"], strict=True):
            group.update(_settings(settings))

    def _bring_state(self, parameter: Tensor) -> None:
        """Move a parameter's state to its device, since a model may move after its optimiser has stepped."""
        state, on_gpu = self.state.get(parameter, {}), parameter._array.layout.on_gpu
        for name, value in state.items():
            is_elsewhere = isinstance(value, Tensor) and value._array.layout.on_gpu is not on_gpu
            if is_elsewhere and (self._counts_on_device or name not in _COUNTERS):
                state[name] = value.to(parameter.device)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Optimisers written after the pattern of PyTorch's own extend this.
        vars(self).update(state)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def __repr__(self) -> str:
        groups = (
            f"\nParameter Group {number}\n"
            + "".join(f"    {name}: {value}\n" for name, value in sorted(_settings(group).items()))
            for number, group in enumerate(self.param_groups)
        )
        return f"{type(self).__name__} ({''.join(groups)})"


def _cast(state: Any, parameter: Tensor) -> Any:
    if isinstance(state, list):
        return [_cast(each, parameter) for each in state]
    if not isinstance(state, Tensor):
        return state
    return state.to(parameter if state.is_floating_point() else parameter.device)


def _settings(group: Group) -> Group:
    return {name: value for name, value in group.items() if name != "params"}


def check_settings(optimizer: Optimizer, settings: Group) -> None:
    """Refuse the settings that no built-in optimiser can follow."""
    owner = type(optimizer).__name__
    for name in ("capturable", "differentiable"):
        if settings.get(name):
            raise ValueError(f"{owner}: {name}=True is not supported")
    real_number("lr", settings["lr"])
    for name, value in settings.items():
        if name == "betas" and (len(value) != 2 or not all(0 <= beta < 1 for beta in value)):
            raise ValueError(f"{owner}: betas must be two numbers from 0 to below 1, got {value}")
        if isinstance(value, int | float) and not value >= 0:
            raise ValueError(f"{owner}: {name} can't be negative, got {value}")


def _setting(value: Any) -> Any:
    """A tensor stays one while a step is being recorded, so that its replays read it afresh."""
    tracer = current.state.tracer
    if tracer is not None and tracer.is_recording and isinstance(value, Tensor):
        return value.detach().reshape(()).double()
    return as_float(value)


class FusedOptimizer(Optimizer):
    """An optimiser whose step is one kernel call for each group, on each device.

    `foreach` and `fused` choose among PyTorch's implementations of the same update, so any value is met.
    """

    UPDATE: Op
    _counts_on_device = True  # the kernel advances them
    _skips: Tensor | None = None  # during `_step_unless`

    def __init__(self, params: Parameters, **defaults: Any) -> None:
        check_settings(self, defaults)
        super().__init__(params, defaults)
        self._is_yet_to_step = type(self).step is FusedOptimizer.step

    def _own_settings(self, group: Group) -> Sequence[float]:
        """The kernel's settings, after those that all share."""
        raise NotImplementedError

    def _buffer_names(self, group: Group) -> Sequence[str | None]:
        """The state that each of the kernel's three buffers is kept under; None for one that is unused."""
        raise NotImplementedError

    def _new_buffer(self, parameter: Tensor, group: Group) -> Tensor:
        return full_like(parameter, 0)

    def _step_count(self, parameter: Tensor, state: dict[str, Any], group: Group) -> Tensor | None:
        count: Tensor | None = state.get("step")
        if count is None:
            count = state["step"] = parameter.new_zeros((), dtype=dtypes.float32)
        return count

    def _by_device(self, parameters: list[Tensor]) -> Iterable[list[Tensor]]:
        if gpu.machine.started is None:
            return (parameters,)
        parts: dict[bool, list[Tensor]] = {}
        for parameter in parameters:
            if parameter._grad is not None:
                self._bring_state(parameter)
                parts.setdefault(parameter._array.layout.on_gpu, []).append(parameter)
        return parts.values() or [[]]

    def _operands(self, group: Group, parameters: list[Tensor]) -> list[Any]:
        settings = (
            group["lr"],
            -1 if group["maximize"] else 1,
            group["weight_decay"],
            *self._own_settings(group),
        )
        operands: list[Any] = [*map(_setting, settings), *[None] * (SKIP - len(settings)), self._skips]
        names = self._buffer_names(group)
        has_state = any(names)
        for parameter in parameters:
            if parameter._grad is None:
                continue
            state = self.state[parameter] if has_state else {}
            operands += (parameter, parameter._grad, self._step_count(parameter, state, group))
            for name in names:
                if name and state.get(name) is None:
                    state[name] = self._new_buffer(parameter, group)
                operands.append(name and state[name])
        return operands

    def _can_skip(self, flag: Tensor) -> bool:
        """Whether all that `step` does is the kernel's, on the flag's device."""
        is_plain = type(self).step is FusedOptimizer.step and "step" not in vars(self)
        on_gpu = flag._array.layout.on_gpu
        return is_plain and all(each._array.layout.on_gpu is on_gpu for each in self._parameters())

    def _step_unless(self, flag: Tensor) -> None:
        """The kernel reads the flag, and changes nothing if it is set. So Python never needs its value."""
        try:
            self._skips = flag.double()
            self.step()
        finally:
            vars(self).pop("_skips", None)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients. Returns the loss that a closure computes first."""
        loss, self._is_yet_to_step = None, False
        if closure is not None:
            with enable_grad():
                loss = closure()
        calls = [
            self._operands(group, parameters)
            for group in self.param_groups
            for parameters in self._by_device(group["params"])
        ]
        for operands in calls:
            apply_all(self.UPDATE, operands)
        return loss
