"""`Tensor`: the free functions of inbook.ops and inbook.autograd, bound as methods and operators."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeVar, Unpack

import numpy as np

from inbook import _printing
from inbook._methods import TensorMethods
from inbook.autograd import attributes
from inbook.core import devices, dtypes
from inbook.core.errors import explained, is_pytorchs, not_a_tensor
from inbook.core.layout import Size
from inbook.core.tensor_base import TensorBase, edge_of
from inbook.ops import (
    arithmetic,
    comparison,
    copying,
    creation,
    exchange,
    from_data,
    in_place,
    subscripts,
    views,
)
from inbook.ops import matmul as products
from inbook.ops.autocasting import in_float32_on_gpu
from inbook.ops.creation import Options
from inbook.ops.elementwise import in_place as in_place_form
from inbook.ops.tensor_types import name_of, read_type, sized_or_holding

T = TypeVar("T", bound="Tensor")
_Operator = Callable[["Tensor", Any], "Tensor"]
_OPERANDS = (TensorBase, float, int, np.number, np.bool_)


def _operator(function: Callable[..., Tensor], reflected: bool = False) -> _Operator:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            if isinstance(other, np.ndarray):
                other = from_data.as_tensor(other, device=self.device)
            elif is_pytorchs(other):
                raise not_a_tensor(function.__name__, "the other operand", other)
            elif _is_for_the_other_side(function, self, other):
                return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _is_for_the_other_side(function: Callable[..., Tensor], tensor: Tensor, other: object) -> bool:
    """An unknown type may know how. The built-in ones get our own error, except in `[0] * count`."""
    if function in (comparison.eq, comparison.ne) or not isinstance(other, list | tuple | str | None):
        return True
    is_count = tensor.numel() == 1 and not tensor.is_floating_point()
    return function is arithmetic.mul and is_count and other is not None


def _printed_as(printed: str, operator: _Operator) -> _Operator:
    """For `1 - x` and its like, whose grad_fn PyTorch names differently from that of `x - 1`."""

    def method(self: Tensor, other: Any) -> Any:
        result = operator(self, other)
        return result if result is NotImplemented else copying.named(result, printed)

    return method


def _converter(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    def method(self: Tensor, memory_format: devices.memory_format | None = None) -> Tensor:
        if memory_format is None:
            return copying.cast(self, dtype)
        return copying.to(self, dtype, memory_format=memory_format)

    method.__doc__ = f"Return this tensor as {dtype.name}."
    return method


class Tensor(TensorMethods):
    """An array of numbers that can remember how it was computed. Make one with `inbook.tensor`."""

    __slots__ = ()
    __module__ = "inbook"
    __array_priority__ = 1000  # so that `ndarray * tensor` comes to __rmul__

    def __new__(cls, *data_or_sizes: Any, device: creation.Device = None) -> Self:
        """`Tensor([1, 2])` holds that data, and `Tensor(2, 3)` has that shape; both are floating-point."""
        made: Any = sized_or_holding(data_or_sizes, dtypes.get_default_dtype(), device)
        made.__class__ = cls  # `as_subclass` would drop the history of `Tensor(other)`
        return made  # type: ignore[no-any-return]

    def as_subclass(self, cls: builtins.type[T]) -> T:
        """Return a tensor of another class, with this one's memory and no history."""
        alias = object.__new__(cls)
        alias._array, alias._origin, alias._edge, alias._base = self._array, self._origin, None, None
        return alias

    # What it is

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return self._array.layout.size

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        return self._array.layout.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._array.layout.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return devices.device_of(self._array.layout.on_gpu)

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self._array.layout.on_gpu

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the elements are in the computer's main memory."""
        return not self.is_cuda

    @property
    def is_mps(self) -> builtins.bool:
        """Whether the elements are on an Apple GPU."""
        return self.device.type == "mps"

    @property
    def layout(self) -> devices.layout:
        """How the elements are stored: always `strided`."""
        return devices.strided

    @property
    def is_sparse(self) -> builtins.bool:
        """Whether only the nonzero elements are stored: never."""
        return False

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that the elements would take, laid side by side."""
        return self.numel() * self.dtype.itemsize

    def size(self, dim: builtins.int | None = None, *, axis: builtins.int | None = None) -> Any:
        """Return the shape, or the size of one dimension."""
        dim = axis if dim is None else dim
        return self.shape if dim is None else self.shape[views.dim_of("size", self, dim)]

    def stride(self, dim: builtins.int | None = None) -> Any:
        """Return how many elements apart neighbours are in memory, for each dimension or for one."""
        strides = self._array.layout.reported.strides
        return strides if dim is None else strides[views.dim_of("stride", self, dim)]

    def dim(self) -> builtins.int:
        """Return the number of dimensions."""
        return self._array.layout.ndim

    def numel(self) -> builtins.int:
        """Return the number of elements."""
        return self._array.layout.numel

    def element_size(self) -> builtins.int:
        """Return the bytes in one element."""
        return self.dtype.itemsize

    def data_ptr(self) -> builtins.int:
        """Return the address of the first element."""
        exchange.export(self._array)
        return self._array.address

    def is_floating_point(self) -> builtins.bool:
        """Return whether the dtype is a floating-point one."""
        return self.dtype.is_floating_point

    nelement = numel
    ndimension = dim
    itemsize = property(element_size)
    is_contiguous = copying.is_contiguous

    # Autograd

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether backward computes a gradient for this tensor."""
        return edge_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        attributes.requires_grad_(self, value)

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether this tensor has no history."""
        return attributes.grad_fn(self) is None

    @property
    def data(self) -> Tensor:
        """The same memory with no history. Backward does not notice writes through it."""
        return copying.unwatched(self)

    @data.setter
    def data(self, data: Tensor) -> None:
        attributes.set_data(self, data)

    @property
    def _version(self) -> builtins.int:
        return self._array.storage.version

    grad = property(attributes.get_grad, attributes.set_grad, lambda self: attributes.set_grad(self, None))
    grad_fn = property(attributes.shown_grad_fn)
    retains_grad = property(attributes.retains_grad)
    backward = attributes.backward_from
    requires_grad_ = attributes.requires_grad_
    register_hook = attributes.register_hook
    retain_grad = attributes.retain_grad
    detach = copying.detach
    detach_ = attributes.detach_
    _follow_base = in_place.follow_base

    # Conversions and new tensors

    to = copying.to
    clone = copying.clone
    contiguous = copying.make_contiguous
    item = exchange.item
    tolist = exchange.tolist
    numpy = exchange.to_numpy
    bool = _converter(dtypes.bool)
    byte = _converter(dtypes.uint8)
    char = _converter(dtypes.int8)
    short = _converter(dtypes.int16)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    half = _converter(dtypes.float16)
    bfloat16 = _converter(dtypes.bfloat16)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)

    def cpu(self) -> Tensor:
        """Return this tensor on the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: builtins.bool = False) -> Tensor:
        """Return this tensor on a GPU."""
        if not devices.wants_gpu("cuda" if device is None else device):
            raise RuntimeError(f"cuda: expected a GPU, such as 'cuda:0', got {device!r}")
        return self.to("cuda", non_blocking=non_blocking)

    def get_device(self) -> builtins.int:
        """Return the number of the GPU that the elements are on, or -1 for the CPU."""
        index = self.device.index
        return -1 if index is None else index

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """Return this tensor as a dtype or a type such as `FloatTensor`; with none, its own type's name."""
        if dtype is None:
            return name_of(self.dtype, self.is_cuda)
        dtype, device = read_type(dtype)
        return self.to(device=device, dtype=dtype)

    def pin_memory(self) -> Self:
        """Return this tensor. inbook pins no memory; copies to a GPU work without."""
        return self

    def type_as(self, other: Tensor) -> Tensor:
        """Return this tensor with the dtype and device of another."""
        return self.to(other)

    def _like_this(self, options: Options) -> Options:
        dtype, device = options.get("dtype") or self.dtype, options.get("device")
        return {**options, "dtype": dtype, "device": self.device if device is None else device}

    def new(self, *data_or_sizes: Any, device: creation.Device = None) -> Tensor:
        """Like `Tensor(...)`, but in this tensor's dtype and on its device."""
        return sized_or_holding(data_or_sizes, self.dtype, self.device if device is None else device)

    def new_empty(self, *size: Any, **options: Unpack[Options]) -> Tensor:
        """Return an uninitialised tensor of this one's dtype and device."""
        return creation.empty(*size, **self._like_this(options))

    def new_zeros(self, *size: Any, **options: Unpack[Options]) -> Tensor:
        """Return zeros of this tensor's dtype and device."""
        return creation.zeros(*size, **self._like_this(options))

    def new_ones(self, *size: Any, **options: Unpack[Options]) -> Tensor:
        """Return ones of this tensor's dtype and device."""
        return creation.ones(*size, **self._like_this(options))

    def new_full(self, size: Any, fill_value: Any, **options: Unpack[Options]) -> Tensor:
        """Return a tensor of this one's dtype and device, with one value throughout."""
        return creation.full(size, fill_value, **self._like_this(options))

    def new_tensor(self, data: Any, **options: Unpack[Options]) -> Tensor:
        """Return a copy of `data` in this tensor's dtype and on its device."""
        return from_data.tensor(data, **self._like_this(options))

    # Views

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.permute(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return self.transpose(-2, -1)

    def split(self, split_size: Any, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """Return views of consecutive pieces: of one size (the last may be smaller), or of those listed."""
        return views.split(self, split_size, dim)

    def view_as(self, other: Tensor) -> Tensor:
        """`view`, to the shape of another tensor."""
        return self.view(views.shape_of("view_as", other))

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape`, to the shape of another tensor."""
        return self.reshape(views.shape_of("reshape_as", other))

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand`, to the shape of another tensor."""
        return self.expand(views.shape_of("expand_as", other))

    def where(self, condition: Tensor, other: Tensor | builtins.float) -> Tensor:
        """Return this tensor where the condition holds, and `other` elsewhere."""
        return comparison.where(condition, self, other)

    # Python's protocols. Those annotated are ones that mypy meets in an op's rules before it gets here.

    __add__: ClassVar[_Operator] = _operator(arithmetic.add)
    __radd__ = _operator(arithmetic.add, reflected=True)
    __iadd__ = _operator(arithmetic.add_)
    __sub__: ClassVar[_Operator] = _operator(arithmetic.sub)
    __rsub__ = _printed_as("RsubBackward1", _operator(arithmetic.sub, reflected=True))
    __isub__ = _operator(arithmetic.sub_)
    __mul__: ClassVar[_Operator] = _operator(arithmetic.mul)
    __rmul__ = _operator(arithmetic.mul, reflected=True)
    __imul__ = _operator(TensorMethods.mul_)
    __truediv__ = _operator(arithmetic.div)
    __rtruediv__ = _printed_as("MulBackward0", _operator(in_float32_on_gpu(arithmetic.div), reflected=True))
    __itruediv__ = _operator(arithmetic.div_)
    __floordiv__ = _operator(arithmetic.floor_divide)
    __rfloordiv__ = _operator(arithmetic.floor_divide, reflected=True)
    __ifloordiv__ = _operator(in_place_form(arithmetic.floor_divide))
    __mod__ = _operator(arithmetic.remainder)
    __rmod__ = _operator(arithmetic.remainder, reflected=True)
    __imod__ = _operator(in_place_form(arithmetic.remainder))
    __pow__ = _operator(arithmetic.pow)
    __rpow__ = _operator(arithmetic.pow, reflected=True)
    __ipow__ = _operator(arithmetic.pow_)
    __and__: ClassVar[_Operator] = _operator(comparison.bitwise_and)
    __rand__ = _operator(comparison.bitwise_and, reflected=True)
    __iand__ = _operator(in_place_form(comparison.bitwise_and))
    __or__: ClassVar[_Operator] = _operator(comparison.bitwise_or)
    __ror__ = _operator(comparison.bitwise_or, reflected=True)
    __ior__ = _operator(in_place_form(comparison.bitwise_or))
    __xor__ = _operator(comparison.bitwise_xor)
    __rxor__ = _operator(comparison.bitwise_xor, reflected=True)
    __ixor__ = _operator(in_place_form(comparison.bitwise_xor))
    __lshift__ = _operator(comparison.bitwise_left_shift)
    __rlshift__ = _operator(comparison.bitwise_left_shift, reflected=True)
    __ilshift__ = _operator(TensorMethods.bitwise_left_shift_)
    __irshift__ = _operator(TensorMethods.bitwise_right_shift_)
    __rshift__ = _operator(comparison.bitwise_right_shift)
    __rrshift__ = _operator(comparison.bitwise_right_shift, reflected=True)
    __matmul__ = _operator(products.matmul)
    __rmatmul__ = _operator(products.matmul, reflected=True)
    __eq__ = _operator(comparison.eq)  # type: ignore[assignment]
    __ne__ = _operator(comparison.ne)  # type: ignore[assignment]
    __lt__ = _operator(comparison.lt)
    __le__ = _operator(comparison.le)
    __gt__ = _operator(comparison.gt)
    __ge__ = _operator(comparison.ge)
    __neg__: ClassVar[Callable[[Tensor], Tensor]] = arithmetic.neg
    __abs__ = arithmetic.abs
    __invert__ = comparison.bitwise_not
    __getitem__ = subscripts.getitem
    __setitem__ = subscripts.setitem
    __hash__ = object.__hash__
    __repr__ = _printing.format_tensor
    _repr_mimebundle_: ClassVar[Callable[..., dict[str, str] | None]]  # bound in inbook/__init__.py
    __dlpack__ = exchange.to_dlpack
    __dlpack_device__ = exchange.dlpack_device
    __cuda_array_interface__ = property(exchange.cuda_array_interface)

    def __pos__(self) -> Self:
        return self

    def __len__(self) -> builtins.int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(comparison.eq(self, element).any())

    def __bool__(self) -> builtins.bool:
        if self.numel() != 1:
            raise RuntimeError(
                f"the truth of a tensor of shape {tuple(self.shape)} is ambiguous; use .any() or .all()"
            )
        return builtins.bool(self.item())

    def _only_element(self) -> Any:
        if self.numel() != 1:
            raise explained(ValueError("only a tensor with one element can become a number"), input=self)
        return self.item()

    def __float__(self) -> builtins.float:
        return builtins.float(self._only_element())

    def __int__(self) -> builtins.int:
        return builtins.int(self._only_element())

    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.is_floating_point():
            raise TypeError("only an integer tensor with one element can be used as an integer")
        return builtins.int(self.item())

    def __format__(self, specification: str) -> str:
        """Format a 0-d tensor as its number."""
        return (
            format(self.item(), specification) if self.ndim == 0 else object.__format__(self, specification)
        )

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> np.ndarray:
        """Let NumPy read this tensor."""
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_wrap__(
        self, array: np.ndarray, context: Any = None, return_scalar: builtins.bool = False
    ) -> Any:
        """Have `np.exp(tensor)` and its like give a tensor, unless the result's dtype has no equivalent."""
        return (
            from_data.as_tensor(np.asarray(array), device="cpu")
            if array.dtype.name in dtypes.BY_NAME
            else array
        )

    def _user_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_grad", "_leaf")}

    def __copy__(self) -> Self:
        twin = self.detach().as_subclass(type(self)).requires_grad_(self.requires_grad)
        vars(twin).update(self._user_attributes())
        return twin

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError(
                "only leaves support deepcopy, and this tensor has a history; use .detach().clone()"
            )
        twin = memo[id(self)] = (
            self.detach().clone().as_subclass(type(self)).requires_grad_(self.requires_grad)
        )
        vars(twin).update(copy.deepcopy(self._user_attributes(), memo))
        if self._grad is not None:
            twin._grad = self._grad.detach().clone()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        values = exchange.shared_ndarray(self.detach().to("cpu", copy=True)._array)
        return (
            _unpickled,
            (type(self), values, self.dtype, self.requires_grad, *[True] * self.is_cuda),
            self._user_attributes() or None,
        )


def _unpickled(
    cls: type[T], values: np.ndarray, dtype: dtypes.dtype, requires_grad: bool, was_on_gpu: bool = False
) -> T:
    tensor = exchange.from_stored_bits(values, dtype, was_on_gpu)
    return tensor.as_subclass(cls).requires_grad_(requires_grad)


def is_tensor(obj: object) -> bool:
    """Return whether something is a tensor."""
    return isinstance(obj, Tensor)


TensorBase._result_class = Tensor
