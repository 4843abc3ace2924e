"""What lets a layer wait for its first input to learn a size."""

from __future__ import annotations

from typing import Any, ClassVar

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core.errors import explained, require_tensor
from inbook.nn.modules.module import Module
from inbook.nn.parameter import Parameter, UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = ["LazyModuleMixin"]


def _before_first_call(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise explained(RuntimeError("initialize_parameters() left a parameter or buffer uninitialised"))
    del module._forward_pre_hooks[vars(module).pop("_first_call_hook")]
    if module.cls_to_become is not None:
        was_compiled = hasattr(module, "_uncompiled_class")
        module.__class__ = module.cls_to_become  # type: ignore[assignment]
        if was_compiled:
            module.compile()


class LazyModuleMixin(Module):
    """A module with `UninitializedParameter`s, which `initialize_parameters` makes real on the first call.

    It then turns into `cls_to_become`. Its parameters stay the same objects, so an optimiser may be
    made before that call. Loading a state dict also gives them their shapes.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._first_call_hook = self.register_forward_pre_hook(_before_first_call, with_kwargs=True).id

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Give each parameter its shape and values, given the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters()")

    def has_uninitialized_params(self) -> bool:
        """Return whether a parameter or buffer still has no shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))


class LazyLayer(LazyModuleMixin):
    """A built-in layer without its first argument, which is the size of one dimension of the input."""

    _size_name: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in list(self._own_state()):
            if tensor.ndim:  # a counter has its shape already
                kind = UninitializedParameter if isinstance(tensor, Parameter) else UninitializedBuffer
                setattr(self, name, kind(tensor.requires_grad, tensor.device, tensor.dtype))

    def _size_from(self, input: Tensor) -> int:
        """Check the first input, and return the size that was waited for."""
        raise NotImplementedError

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter and buffer, once the size is known."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """Start the weights afresh, if they have their shapes."""
        if getattr(self, self._size_name):
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Take the missing size from `input`, and start the weights that weren't loaded."""
        require_tensor(type(self).__name__, input=input)
        setattr(self, self._size_name, self._size_from(input))
        shapes, state = self._shapes(), dict(self._own_state())
        loaded = {name: tensor.detach().clone() for name, tensor in state.items() if not is_lazy(tensor)}
        for name, tensor in loaded.items():
            if name in shapes and tensor.shape != shapes[name]:
                setattr(self, self._size_name, 0)
                message = (
                    f"this input needs a {name} of shape {shapes[name]}, but {tuple(tensor.shape)} was loaded"
                )
                raise explained(RuntimeError(message), input=input)
        if len(loaded) < len(state):
            for name, tensor in state.items():
                if is_lazy(tensor):
                    tensor.materialize(shapes[name])
            self.reset_parameters()
            with no_grad():
                for name, values in loaded.items():
                    state[name].copy_(values)
