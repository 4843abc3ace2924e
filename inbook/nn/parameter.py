"""The tensors that a module holds: those it learns, those it only keeps, and those with no shape yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeGuard

from inbook._tensor import Tensor
from inbook.core import devices, dtypes
from inbook.core.errors import explained, require_tensor
from inbook.ops.creation import empty

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class Parameter(Tensor):
    """A tensor that joins a module's `parameters()` when it is assigned to one of its attributes.

    It shares memory with `data` but none of its history, so it is always a leaf.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        require_tensor("Parameter", data=data)
        parameter = data.as_subclass(cls)
        parameter.requires_grad_(requires_grad)
        return parameter

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        """Skip Tensor's constructor, since `__new__` returned a finished tensor."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_BufferType):
    """Marks a tensor so that assigning it to a module's attribute does what `register_buffer` does."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        data = empty(0) if data is None else data
        require_tensor("Buffer", data=data)
        buffer = data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer


class UninitializedTensor(Tensor):
    """A tensor that has a dtype but no shape. Any use of its elements is an error until `materialize`."""

    _becomes: ClassVar[type[Tensor]]
    _sample: Tensor  # has no elements, and keeps the dtype, the device and `requires_grad`

    def __new__(
        cls,
        requires_grad: bool = True,
        device: devices.device | str | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> Self:
        lazy = object.__new__(cls)
        lazy._sample = empty(0, device=device, dtype=dtype, requires_grad=requires_grad)
        lazy._origin, lazy._edge, lazy._base = lazy._sample._origin, None, None
        return lazy

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Skip the other constructors, since `__new__` returned a finished tensor."""

    def materialize(
        self,
        shape: Sequence[int],
        device: devices.device | str | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        """Turn this very object into an ordinary one of the given shape, with its values unset."""
        values = empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        sample = vars(self).pop("_sample")
        self.__class__ = self._becomes  # type: ignore[assignment]
        self._array = values._array
        self.requires_grad_(sample.requires_grad)

    def _refuse(self, kind: type[Exception]) -> NoReturn:
        mend = "call the lazy layer on an input first, or load a state dict into it"
        raise explained(kind(f"an {type(self).__name__} has no shape or values yet; {mend}"))

    _array = property(lambda self: self._refuse(ValueError))
    shape = property(lambda self: self._refuse(RuntimeError))
    dtype = property(lambda self: self._sample.dtype)
    device = property(lambda self: self._sample.device)
    is_cuda = property(lambda self: self._sample.is_cuda)
    data = property(lambda self: self._sample.data, lambda self, data: setattr(self._sample, "data", data))
    requires_grad = property(
        lambda self: self._sample.requires_grad, lambda self, on: self.requires_grad_(on)
    )

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Choose whether backward will compute this tensor's gradient."""
        self._sample.requires_grad_(requires_grad)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return this tensor, or one like it with another dtype or device."""
        sample = self.data.to(*args, **kwargs)
        if (sample.dtype, sample.device) == (self.dtype, self.device):
            return self
        return type(self)(self.requires_grad, sample.device, sample.dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, str(self.device), self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.requires_grad, self.device, self.dtype)


class UninitializedParameter(UninitializedTensor, Parameter):
    """A `Parameter` that waits for `materialize` to give it a shape."""

    _becomes = Parameter


class UninitializedBuffer(UninitializedTensor):
    """A buffer that waits for `materialize` to give it a shape."""

    _becomes = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: devices.device | str | None = None,
        dtype: dtypes.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        lazy = super().__new__(cls, requires_grad, device, dtype)
        vars(lazy).update(_is_buffer=True, persistent=persistent)
        return lazy


def is_lazy(param: object) -> TypeGuard[UninitializedTensor]:
    """Return whether something is a parameter or buffer that has no shape yet."""
    return isinstance(param, UninitializedTensor)
