"""Loading a state dict into a module: all of it, or nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from inbook.nn.modules.module import Module


class IncompatibleKeys(NamedTuple):
    """The keys that only the model has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class _Slot(NamedTuple):
    """Where a model keeps one entry of its state."""

    module: Module
    name: str
    tensor: Tensor


def load_state(model: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Check every entry of `state` against `model`, and only then write them."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict expected a dict of tensors, got {type(state).__name__}")
    slots = dict(_slots(model))
    matched = {key: slot for key, slot in slots.items() if key in state}
    missing = [
        key
        for key, slot in slots.items()
        if key not in state and slot.name not in slot.module._optional_state
    ]
    unexpected = [key for key in state if key not in slots]

    problems = []
    if strict and missing:
        problems.append(_listing("Missing", {key: slots[key].tensor for key in missing}))
    if strict and unexpected:
        problems.append(_listing("Unexpected", {key: state[key] for key in unexpected}))
    for key, slot in matched.items():
        problems.extend(_misfits(key, slot.tensor, state[key], assign))
    if problems:
        heading = f"Error(s) in loading state_dict for {type(model).__name__}, which is unchanged:"
        raise RuntimeError("\n\t".join([heading, *problems]))

    replacements: dict[int, Tensor] = {}  # by the old tensor, so that tied weights stay tied
    with no_grad():
        for key, (module, name, tensor) in matched.items():
            if is_lazy(state[key]):  # and so is the model's
                continue
            if is_lazy(tensor):
                tensor.materialize(state[key].shape)
            if assign:
                setattr(
                    module, name, replacements.setdefault(id(tensor), _standing_in_for(tensor, state[key]))
                )
            else:
                tensor.copy_(state[key])
    return IncompatibleKeys(missing, unexpected)


def _slots(model: Module) -> Iterator[tuple[str, _Slot]]:
    for path, module in model.named_modules(remove_duplicate=False):
        for name, tensor in module._own_state():
            yield f"{path}.{name}" if path else name, _Slot(module, name, tensor)


def _misfits(key: str, tensor: Tensor, value: object, assign: bool) -> Iterator[str]:
    if not isinstance(value, Tensor):
        yield f"{key} must be an inbook Tensor, got {_describe(value)}"
    elif is_lazy(value):
        if not is_lazy(tensor):
            yield f"{key} was saved before its lazy layer was called, so it has no values"
    elif not is_lazy(tensor) and value.shape != tensor.shape:
        yield f"size mismatch for {key}: the state_dict has {_describe(value)}, the model {_describe(tensor)}"
    elif assign and tensor.requires_grad and not value.is_floating_point():
        yield f"{key} requires gradients, so it can't be assigned a tensor of {value.dtype}"


def _standing_in_for(tensor: Tensor, value: Tensor) -> Tensor:
    if not isinstance(tensor, Parameter):
        return value.detach() if isinstance(value, Parameter) else value
    return (value if isinstance(value, Parameter) else Parameter(value, False)).requires_grad_(
        tensor.requires_grad
    )


def _listing(kind: str, entries: dict[str, Any]) -> str:
    keys = ", ".join(f'"{key}" ({_describe(value)})' for key, value in entries.items())
    return f"{kind} key(s) in state_dict: {keys}"


def _describe(value: object) -> str:
    if is_lazy(value):
        return "no shape yet"
    if isinstance(value, Tensor):
        return f"shape {list(value.shape)}"
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
