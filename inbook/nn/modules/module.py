"""The base class of every layer and model."""

from __future__ import annotations

import builtins
import functools
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self
from weakref import ref

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core import dtypes
from inbook.core.errors import explained, name_the_layer, note_where_built
from inbook.core.hooks import HookHandle
from inbook.core.missing import no_such_name
from inbook.core.state import current
from inbook.nn.modules._hooks import Hook, add_hook, call_with_hooks
from inbook.nn.modules._loading import IncompatibleKeys, load_state, load_tensors, stray_keys
from inbook.nn.modules._members import Members
from inbook.nn.modules.utils import Device, describe_block
from inbook.nn.parameter import Buffer, Parameter, is_lazy
from inbook.ops.creation import empty, empty_like
from inbook.ops.tensor_types import read_type

__all__ = ["Module"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_EXTRA_STATE = "_extra_state"


def _forgot_init(module: Module) -> AttributeError:
    return AttributeError(f"{type(module).__name__}.__init__() must call super().__init__() first")


class _SetByInit:
    """A class attribute that shows only if `Module.__init__` never ran, and says so."""

    def __get__(self, module: Module | None, cls: type) -> Any:
        if module is None:
            return self
        raise _forgot_init(module)


class _Lacking:
    """A method of PyTorch's that says that it isn't here. A `__getattr__` would slow every look-up."""

    def __set_name__(self, cls: type, name: str) -> None:
        self.name = name

    def __get__(self, module: Module | None, cls: type) -> NoReturn:
        offered = [name for name, member in vars(Module).items() if callable(member)]
        raise no_such_name("Module", self.name, offered)


class Module:
    """A piece of a network: it holds parameters, buffers and other modules, and computes `forward`.

    A subclass calls `super().__init__()`, assigns its layers and parameters to attributes, and
    defines `forward`. Call the module itself, not its `forward`: that runs its hooks, and lets
    errors and graphs name it.
    """

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    # Names of parameters or buffers that a state dict may leave out.
    _optional_state: ClassVar[tuple[str, ...]] = ()
    # Keys that older state dicts use, and what each is called now.
    _renamed_state: Mapping[str, str] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    else:
        _parameters = _buffers = _modules = _SetByInit()
        register_state_dict_pre_hook = _Lacking()
        register_state_dict_post_hook = _Lacking()
        register_load_state_dict_pre_hook = _Lacking()
        register_load_state_dict_post_hook = _Lacking()
        share_memory = _Lacking()

    def __init__(self) -> None:
        self._parameters = {}
        self._buffers = {}
        self._modules = {}
        self._non_persistent_buffers_set: set[str] = set()
        self._forward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._forward_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._backward_hooks: OrderedDict[int, Hook] = OrderedDict()
        self._backward_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
        self.training = True
        note_where_built(self)

    # Calling

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            hooked = (
                self._forward_hooks
                or self._forward_pre_hooks
                or self._backward_hooks
                or self._backward_pre_hooks
            )
        except AttributeError:
            raise _forgot_init(self) from None
        state = current.state
        outer = state.scope
        try:
            state.scope = (ref(self), type(self), outer)
            if outer is None and state.listener is not None:
                run = functools.partial(call_with_hooks, self, args, kwargs) if hooked else None
                return state.listener.on_call(self, args, kwargs, run)
            return call_with_hooks(self, args, kwargs) if hooked else self.forward(*args, **kwargs)
        except TypeError as error:
            name_the_layer(error)
            raise
        finally:
            state.scope = outer

    def _missing_forward(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Compute the module's output. Every subclass that is called defines this."""
        raise explained(NotImplementedError(f'{type(self).__name__} has no "forward" method to call'))

    # An attribute, so that type checkers let each subclass choose its own signature.
    forward: Callable[..., Any] = _missing_forward

    def compile(self, **settings: Any) -> None:
        """Compile this module's calls from now on. The settings are those of `inbook.compile`."""
        from inbook.compiler import compile

        self.__class__ = type(compile(self, **settings))

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, args)` before each `forward`. What it returns replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and returns None or both.
        The handle's `remove()` takes the hook off again.
        """
        return add_hook(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook(module, args, output)` after each `forward`. What it returns replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs
        even if `forward` raises. The handle's `remove()` takes the hook off again.
        """
        return add_hook(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> HookHandle:
        """Call `hook(module, grad_input, grad_output)` when backward has passed through this module.

        Both are tuples, with None for whatever has no gradient. A tuple that the hook returns
        replaces `grad_input`. The handle's `remove()` takes the hook off again.
        """
        return add_hook(self._backward_hooks, Hook(hook), prepend)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> HookHandle:
        """Call `hook(module, grad_output)` as backward reaches this module.

        A tuple that the hook returns replaces `grad_output`. The handle's `remove()` takes it off again.
        """
        return add_hook(self._backward_pre_hooks, Hook(hook), prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """The older name of `register_full_backward_hook`."""
        message = "register_backward_hook is outdated, and acts as register_full_backward_hook"
        warnings.warn(message, FutureWarning, stacklevel=2)
        return self.register_full_backward_hook(hook)

    # Registering members

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter under `name`. None keeps the name, as for a layer with no bias."""
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that isn't learned, but follows `to()` and, if `persistent`, is saved."""
        self._register(self._buffers, name, tensor, Tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child under `name`, as assigning it to that attribute would."""
        self._register(self._modules, name, module, Module)

    register_module = add_module

    def _register(self, members: dict[str, Any], name: str, value: object, kind: builtins.type) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {kind.__name__}'s name can't be empty or hold a dot, got {name!r}")
        if name not in members and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        self._require_kind(name, value, kind)
        members[name] = value

    def _require_kind(self, name: str, value: object, kind: builtins.type) -> None:
        if value is None or isinstance(value, kind):
            return
        got = type(value).__name__
        if isinstance(value, type) and issubclass(value, Module):
            got = f"the class {value.__name__}: make one with {value.__name__}(...)"
        elif kind is Parameter and isinstance(value, Tensor):
            got += f": wrap it in nn.Parameter(...), or keep the parameter and use {name}.data.copy_(...)"
        raise TypeError(f"{name!r} of {type(self).__name__} must be a {kind.__name__} or None, got {got}")

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if name in _REGISTRIES:
            if name in attributes:
                attributes[name].withdraw()
            self._adopt(name, value)
        elif isinstance(value, Parameter):
            if hasattr(type(self), name):
                raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
            self._vacate(name, self._parameters)
            self.register_parameter(name, value)
        elif name in attributes.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            self._require_kind(name, value, Module)
            self._vacate(name, self._modules)
            self._modules[name] = value
        elif isinstance(value, Buffer) and name not in attributes.get("_buffers", ()):
            self._vacate(name, self._buffers)
            self.register_buffer(name, value, vars(value)["persistent"])
        elif name in attributes.get("_buffers", ()):
            self._register(self._buffers, name, value, Tensor)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for members in (self._parameters, self._buffers, self._modules):
            if name in members:
                del members[name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def _vacate(self, name: str, new_home: dict[str, Any]) -> None:
        # A member replaced by one of its own kind keeps its place in the order.
        if name in vars(self) and name not in new_home:
            delattr(self, name)

    def _adopt(self, registry: str, entries: Mapping[str, Any]) -> None:
        members: Members[Any] = Members(self)
        members.update(entries)
        vars(self)[registry] = members

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # After copy.copy() these would still be the original's.
        for registry in _REGISTRIES:
            self._adopt(registry, state[registry])
        self._non_persistent_buffers_set = set(self._non_persistent_buffers_set)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name.isidentifier() and name not in _LACKING]

    # Walking the tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, each with its dotted path. Those in `memo` are skipped."""
        if memo is None:
            memo = set()
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """Yield this module and all below it, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each module directly below this one, once, with its name."""
        return _present(self._modules.items(), remove_duplicate=True)

    def children(self) -> Iterator[Module]:
        """Yield each module directly below this one, once."""
        return (child for _, child in self.named_children())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted paths. A tied one comes once, under its first path."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once: what an optimiser takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted paths."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        modules = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        entries = (
            (_join(path, name), tensor)
            for path, module in modules
            for name, tensor in getattr(module, registry).items()
        )
        return _present(entries, remove_duplicate)

    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path, such as `"encoder.2.norm"`."""
        module = self
        for name in target.split(".") if target else ():
            child = getattr(module, name, None)
            if not isinstance(child, Module):
                raise AttributeError(
                    f"there is no module at {target!r}: {type(module).__name__} has no child {name!r}, "
                    f"only {list(module._modules)}"
                )
            module = child
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted path. With `strict` it must replace one that is there."""
        path, _, name = target.rpartition(".")
        if not name or not isinstance(module, Module):
            raise ValueError(f"expected a path and a module, got {target!r} and {type(module).__name__}")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            self.get_submodule(target)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter at a dotted path, such as `"encoder.2.weight"`."""
        parameter: Parameter = self._member_at(target, "_parameters")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer at a dotted path, such as `"norm.running_mean"`."""
        buffer: Tensor = self._member_at(target, "_buffers")
        return buffer

    def _member_at(self, target: str, registry: str) -> Any:
        path, _, name = target.rpartition(".")
        members = getattr(self.get_submodule(path), registry)
        if members.get(name) is None:
            present = [each for each, member in members.items() if member is not None]
            raise AttributeError(f"{target!r} is not among its module's {registry[1:]}, which are {present}")
        return members[name]

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below. Dropout and batch norm behave differently while it is on."""
        if not isinstance(mode, bool):
            raise ValueError(f"train() switches modes and takes True or False, got {type(mode).__name__}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Turn `training` off here and below. Gradients are still recorded: see `no_grad`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros if `set_to_none` is off."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    # Saving and loading

    def state_dict(
        self, *, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """Return the parameters and persistent buffers by dotted path.

        The tensors share the model's memory, so `copy.deepcopy` the result to keep a snapshot.
        """
        if destination is None:
            destination = OrderedDict()
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy the values of `state_dict` into this module, or with `assign` take its very tensors.

        A wrong shape is an error, and with `strict` so is a missing or unexpected key. The error
        lists them all, and leaves the module as it was, unless a layer has its own `_load_from_state_dict`.
        """
        can_rehearse = not any(_overrides(module, "_load_from_state_dict") for module in self.modules())
        return load_state(self, state_dict, strict, assign, can_rehearse)

    def get_extra_state(self) -> Any:
        """A subclass defines this to put any value of its own in its state dict, under `_extra_state`."""
        raise RuntimeError(f"{type(self).__name__} doesn't define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """A subclass defines this to take back, in `load_state_dict`, what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} doesn't define set_extra_state()")

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Add this module's own entries, without its children's. Subclasses extend it, as in PyTorch."""
        for name, tensor in self._own_state():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if _overrides(self, "get_extra_state"):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries, and add problems to the lists. Subclasses extend it too."""
        error_msgs += load_tensors(self, state_dict, prefix, local_metadata)
        names = [name for name, _ in self._own_state()]
        if _overrides(self, "set_extra_state"):
            names.append(_EXTRA_STATE)
            if prefix + _EXTRA_STATE in state_dict and not local_metadata.get("is_rehearsal"):
                self.set_extra_state(state_dict[prefix + _EXTRA_STATE])
        if strict:
            strays = stray_keys(self, state_dict, prefix, names)
            missing_keys += strays.missing_keys
            unexpected_keys += strays.unexpected_keys

    def _own_state(self) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in self._non_persistent_buffers_set:
                yield name, tensor

    # Printing

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows between the brackets."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        children = [f"({name}): {child!r}" for name, child in self._modules.items()]
        return describe_block(self._get_name(), self.extra_repr(), children)

    # Converting

    def to(self, *args: Any, memory_format: Any = None, **kwargs: Any) -> Self:
        """Move or cast the parameters, their gradients and the buffers, in place.

        It takes `Tensor.to`'s arguments. Integer tensors keep their dtype, and each parameter stays
        the same object, so an optimiser that holds it carries on.
        """
        # Trying an empty tensor first refuses bad arguments before anything has changed.
        sample = empty(0, device="cpu").to(*args, **kwargs)
        if not sample.is_floating_point():
            raise TypeError(f"a module can only be cast to a floating-point dtype, got {sample.dtype}")

        def convert(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                tensor = tensor.to(*args, **kwargs)
            else:  # only the device applies, if the arguments name one
                tensor = tensor.to(tensor.new_empty(0).to(*args, **kwargs).device)
            if memory_format is not None and not is_lazy(tensor) and tensor.ndim == 4:
                return tensor.to(memory_format=memory_format)
            return tensor

        return self._convert(convert)

    def to_empty(self, *, device: Device | None, recurse: bool = True) -> Self:
        """Give the parameters and buffers new memory on `device`, without copying their values."""
        return self._convert(lambda tensor: empty_like(tensor, device=device), recurse)

    def _convert(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # A buffer that several modules share is converted once, and so stays shared.
        buffers = {id(buffer): (buffer, convert(buffer)) for buffer in self.buffers(recurse)}

        def once(tensor: Tensor) -> Tensor:
            return buffers[id(tensor)][1] if id(tensor) in buffers else convert(tensor)

        # Most overrides take `fn` alone.
        return self._apply(once) if recurse else self._apply(once, recurse=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace each parameter's values, gradient and buffer by `fn` of it. Subclasses extend this."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        with no_grad():
            for parameter in self.parameters(recurse=False):
                values, grad = parameter.data, parameter.grad
                if (converted := fn(values)) is not values:
                    change = (values._array.storage.original or values._array.storage).last_change
                    parameter.data = converted
                    if converted.is_cuda is not values.is_cuda:  # `watch` asks which line set the values
                        converted._array.storage.last_change = change
                    parameter.grad = None if grad is None else fn(grad)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: Device | int | None = None) -> Self:
        """Move to a GPU: the current one, unless `device` names or numbers another."""
        return self.to(empty(0).cuda(device).device)

    def float(self) -> Self:
        """Cast the floating-point tensors to float32."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """Cast the floating-point tensors to float64."""
        return self.to(dtypes.float64)

    def half(self) -> Self:
        """Cast the floating-point tensors to float16."""
        return self.to(dtypes.float16)

    def bfloat16(self) -> Self:
        """Cast the floating-point tensors to bfloat16."""
        return self.to(dtypes.bfloat16)

    def type(self, dst_type: Any) -> Self:
        """Cast the floating-point tensors to a dtype, or to a tensor type such as `FloatTensor`."""
        dtype, device = read_type(dst_type)
        return self.to(device=device, dtype=dtype)


_LACKING = {name for name, member in vars(Module).items() if isinstance(member, _Lacking)}


def _overrides(module: Module, method: str) -> bool:
    return getattr(type(module), method) is not getattr(Module, method) or method in vars(module)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _present(entries: Iterable[tuple[str, Any]], remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
    """Skip the entries that are None, and if asked those seen before."""
    seen: dict[int, object] = {}  # holds each member, so that its id isn't reused meanwhile
    for name, member in entries:
        if member is not None and id(member) not in seen:
            if remove_duplicate:
                seen[id(member)] = member
            yield name, member
