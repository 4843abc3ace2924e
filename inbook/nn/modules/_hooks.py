"""How a module runs when it has hooks."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from inbook._tensor import Tensor
from inbook.autograd import Function
from inbook.core.errors import explained
from inbook.core.hooks import HookHandle
from inbook.core.state import current

if TYPE_CHECKING:
    from inbook.nn.modules.module import Module

Arguments: TypeAlias = tuple[Any, ...]
Gradients: TypeAlias = tuple[Tensor | None, ...]


class Hook(NamedTuple):
    """A user's function, with the options that it was registered with."""

    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


def add_hook(hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool) -> HookHandle:
    """Put `hook` first or last in `hooks`."""
    handle = HookHandle(hooks, hook.function)  # checks the function, and picks its key
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def call_with_hooks(module: Module, args: Arguments, kwargs: dict[str, Any]) -> Any:
    """Run the pre-hooks, `forward` and the forward hooks, and prepare the backward hooks."""
    output = None
    called: set[int] = set()
    try:
        # Each loop is over a copy, since a hook may remove itself.
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        is_watched = module._backward_hooks or module._backward_pre_hooks
        watch = _BackwardWatch(module) if is_watched and current.state.grad_enabled else None
        output = watch.forward(args, kwargs) if watch else module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            called.add(key)
            output = _run_forward_hook(hook, module, args, kwargs, output)
    except Exception as error:
        for key, hook in list(module._forward_hooks.items()):
            if hook.always_call and key not in called:
                try:
                    _run_forward_hook(hook, module, args, kwargs, output)
                except Exception as later_error:
                    error.add_note(f"An always_call hook then failed too: {later_error!r}")
        raise
    return watch.tap_output(output) if watch else output


def _run_pre_hook(
    hook: Hook, module: Module, args: Arguments, kwargs: dict[str, Any]
) -> tuple[Arguments, dict[str, Any]]:
    result = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        message = f"a pre-hook with_kwargs must return None or (args, kwargs), got {type(result).__name__}"
        raise explained(RuntimeError(message))
    return result


def _run_forward_hook(
    hook: Hook, module: Module, args: Arguments, kwargs: dict[str, Any], output: Any
) -> Any:
    inputs = (args, kwargs) if hook.with_kwargs else (args,)
    result = hook.function(module, *inputs, output)
    return output if result is None else result


class ModuleHook(Function):
    """Passes tensors through, and on the way back hands all their gradients to one callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        # Copies, so that a hook can stand beside an in-place layer such as ReLU(inplace=True).
        return tuple(tensor.clone() for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Gradients:
        return None, *ctx.callback(gradients)


def _tracked(values: Arguments) -> list[int]:
    return [i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]


def _replaced(values: Arguments, positions: list[int], replacements: Sequence[Any]) -> Arguments:
    by_position = dict(zip(positions, replacements, strict=True))
    return tuple(by_position.get(i, value) for i, value in enumerate(values))


def _tap(values: Arguments, callback: Callable[[Gradients], Gradients]) -> Arguments:
    """Route the gradients of `values` through `callback`, which sees None for a value that has none."""
    positions = _tracked(values)
    if not positions:
        return values
    blank = (None,) * len(values)

    def on_backward(gradients: Gradients) -> Gradients:
        result = callback(_replaced(blank, positions, gradients))
        return tuple(result[i] for i in positions)

    return _replaced(values, positions, ModuleHook.apply(on_backward, *(values[i] for i in positions)))


class _BackwardWatch:
    """Gathers the gradients on both sides of one call of a module, for its backward hooks."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.hooks = list(module._backward_hooks.values())
        self.pre_hooks = list(module._backward_pre_hooks.values())
        self.grad_output: Gradients | None = None

    def forward(self, args: Arguments, kwargs: dict[str, Any]) -> Any:
        tapped = _tap(args, self.on_grad_input)
        versions = {i: tapped[i]._version for i in _tracked(args)}
        self.input_count = len(args)
        self.any_input_tracked = bool(versions)
        output = self.module.forward(*tapped, **kwargs)
        for i, version in versions.items():
            if tapped[i]._version != version:  # an in-place layer meant to change the caller's tensor
                args[i].copy_(tapped[i])
        return output

    def tap_output(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return _tap((output,), self.on_grad_output)[0]
        if isinstance(output, tuple):
            rebuild = getattr(output, "_make", type(output))  # a named tuple keeps its names
            return rebuild(_tap(output, self.on_grad_output))
        warnings.warn(
            f"the backward hooks of {type(self.module).__name__} won't run: "
            f"its output must be a tensor or a tuple, got {type(output).__name__}",
            stacklevel=4,
        )
        return output

    def on_grad_output(self, grad_output: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grad_output = self._checked(hook.function(self.module, grad_output), grad_output, "output")
        self.grad_output = grad_output
        if not self.any_input_tracked:  # no gradient will reach the inputs, so don't wait for one
            grad_input = self.on_grad_input((None,) * self.input_count)
            if any(gradient is not None for gradient in grad_input):
                raise RuntimeError(
                    "a backward hook returned a gradient, but no input of its module needs one"
                )
        return grad_output

    def on_grad_input(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # a second derivative can reach the inputs without passing the output
            return grad_input
        for hook in self.hooks:
            result = hook.function(self.module, grad_input, grad_output)
            grad_input = self._checked(result, grad_input, "positional input")
        return grad_input

    def _checked(self, result: Any, given: Gradients, each: str) -> Gradients:
        """The gradients to carry on with, after a hook that was `given` some has returned `result`."""
        if result is None:
            return given
        if not isinstance(result, tuple | list) or len(result) != len(given):
            raise RuntimeError(
                f"a backward hook of {type(self.module).__name__} must return None or a tuple "
                f"of {len(given)} gradients, one for each {each}"
            )
        return tuple(result)
