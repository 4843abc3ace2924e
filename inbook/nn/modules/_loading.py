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


def load_state(
    model: Module, state: Mapping[str, Any], strict: bool, assign: bool, can_rehearse: bool
) -> IncompatibleKeys:
    """Give each module its part of `state`. A rehearsal finds every problem before anything is written."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict expected a dict of tensors, got {type(state).__name__}")
    state = {str(key): value for key, value in state.items()}
    for is_rehearsal in (True, False) if can_rehearse else (False,):
        keys, problems = IncompatibleKeys([], []), list[str]()
        settings: dict[str, Any] = {
            "assign_to_params_buffers": assign,
            "is_rehearsal": is_rehearsal,
            "replacements": {},
        }
        _visit(model, state, "", settings, keys, problems)
        if strict and keys.unexpected_keys:
            problems.insert(0, _listing("Unexpected", keys.unexpected_keys, state))
        if strict and keys.missing_keys:
            problems.insert(0, _listing("Missing", keys.missing_keys, model.state_dict()))
        if problems:
            condition = "is unchanged" if is_rehearsal else "may be partly loaded"
            heading = f"Error(s) in loading state_dict for {type(model).__name__}, which {condition}:"
            raise RuntimeError("\n\t".join([heading, *problems]))
    return keys


def _visit(
    module: Module,
    state: Mapping[str, Any],
    prefix: str,
    settings: dict[str, Any],
    keys: IncompatibleKeys,
    problems: list[str],
) -> None:
    # A copy, which a subclass may edit for itself and its children.
    part = {key: value for key, value in state.items() if key.startswith(prefix)}
    for former, name in module._renamed_state.items():
        if prefix + former in part and prefix + name not in part:
            part[prefix + name] = part.pop(prefix + former)
    module._load_from_state_dict(part, prefix, dict(settings), True, *keys, problems)
    for name, child in module._modules.items():
        if child is not None:
            _visit(child, part, f"{prefix}{name}.", settings, keys, problems)


def stray_keys(module: Module, state: Mapping[str, Any], prefix: str, names: list[str]) -> IncompatibleKeys:
    """The keys of `names` that `state` lacks, and those under `prefix` that have no home in `module`."""
    missing = [
        prefix + name for name in names if prefix + name not in state and name not in module._optional_state
    ]

    def has_a_home(name: str) -> bool:
        child, dot, _ = name.partition(".")
        return module._modules.get(child) is not None if dot else name in names

    unexpected = [key for key in state if key.startswith(prefix) and not has_a_home(key.removeprefix(prefix))]
    return IncompatibleKeys(missing, unexpected)


def load_tensors(
    module: Module, state: Mapping[str, Any], prefix: str, settings: Mapping[str, Any]
) -> list[str]:
    """Write the module's own parameters and buffers, and return what is wrong with those that don't fit."""
    assign, problems = settings.get("assign_to_params_buffers", False), list[str]()
    replacements: dict[Tensor, Tensor] = settings.get("replacements", {})  # so that tied weights stay tied
    for name, tensor in module._own_state():
        if (key := prefix + name) not in state:
            continue
        value = state[key]
        misfits = list(_misfits(key, tensor, value, assign))
        problems += misfits
        if misfits or settings.get("is_rehearsal") or is_lazy(value):
            continue
        with no_grad():
            if is_lazy(tensor):
                tensor.materialize(value.shape)
            if assign:
                replacement = replacements.setdefault(tensor, _standing_in_for(tensor, value))
                replacements[replacement] = replacement  # a shared layer is visited again
                setattr(module, name, replacement)
            else:
                tensor.copy_(value)
                # Weights that were loaded are no fault of their initialisation.
                storage = tensor._array.storage
                (storage.original or storage).last_change = "load_state_dict", tensor._origin[1]
    return problems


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


def _listing(kind: str, keys: list[str], values: Mapping[str, Any]) -> str:
    entries = (f'"{key}" ({_describe(values[key])})' if key in values else f'"{key}"' for key in keys)
    return f"{kind} key(s) in state_dict: {', '.join(entries)}"


def _describe(value: object) -> str:
    if is_lazy(value):
        return "no shape yet"
    if isinstance(value, Tensor):
        return f"shape {list(value.shape)}"
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
