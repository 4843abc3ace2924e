"""`FloatTensor` and its like: the older way to name a dtype, and to make a tensor of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import dtypes
from inbook.core.devices import check_device
from inbook.core.dtypes import dtype
from inbook.core.errors import require_tensor
from inbook.core.layout import NUMBERS, Size
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import promote
from inbook.ops.copying import cast, named
from inbook.ops.creation import Device, empty
from inbook.ops.from_data import tensor

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_PREFIXES = {
    dtypes.bool: "Bool",
    dtypes.uint8: "Byte",
    dtypes.int8: "Char",
    dtypes.int16: "Short",
    dtypes.int32: "Int",
    dtypes.int64: "Long",
    dtypes.float16: "Half",
    dtypes.bfloat16: "BFloat16",
    dtypes.float32: "Float",
    dtypes.float64: "Double",
}


def name_of(of: dtype) -> str:
    return f"torch.{_PREFIXES[of]}Tensor"


def dtype_of(given: Any) -> dtype:
    """Read a dtype, a tensor type or a tensor type's name."""
    if not isinstance(given, str):
        return given.dtype if isinstance(given, TensorType) else dtypes.as_dtype(given)
    for each in _PREFIXES:
        if name_of(each) == given:
            return each
    raise ValueError(f"expected the name of a tensor type, such as 'torch.FloatTensor', got {given!r}")


def sized_or_holding(arguments: tuple[Any, ...], of: dtype, device: Device) -> Tensor:
    check_device(device)
    if len(arguments) == 1 and is_a_tensor(given := arguments[0]):
        return named(cast(given, of)[...], "AliasBackward0")
    if len(arguments) == 1 and not isinstance(arguments[0], Size | int | np.integer):
        return tensor(arguments[0], dtype=of)
    return empty(*arguments or (0,), dtype=of)


class TensorType(type):
    """The class of `FloatTensor` and its like. Their instances are all the tensors of one dtype."""

    dtype: dtype

    def __call__(cls, *data_or_sizes: Any, device: Device = None) -> Tensor:
        return sized_or_holding(data_or_sizes, cls.dtype, device)

    def __instancecheck__(cls, value: object) -> bool:
        return is_a_tensor(value) and value.dtype is cls.dtype


def _tensor_type(of: dtype) -> TensorType:
    name = f"{_PREFIXES[of]}Tensor"
    doc = f"Tensors of {of.name}: `{name}([1, 0])` holds that data, and `{name}(2, 3)` has that shape."
    return TensorType(name, (), {"dtype": of, "__doc__": doc, "__module__": "inbook"})


BoolTensor = _tensor_type(dtypes.bool)
ByteTensor = _tensor_type(dtypes.uint8)
IntTensor = _tensor_type(dtypes.int32)
LongTensor = _tensor_type(dtypes.int64)
FloatTensor = _tensor_type(dtypes.float32)
DoubleTensor = _tensor_type(dtypes.float64)
ShortTensor = _tensor_type(dtypes.int16)
CharTensor = _tensor_type(dtypes.int8)
HalfTensor = _tensor_type(dtypes.float16)
BFloat16Tensor = _tensor_type(dtypes.bfloat16)


def is_floating_point(input: Tensor) -> bool:
    """Return whether the dtype is a floating-point one."""
    require_tensor("is_floating_point", input=input)
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Return False: there are no complex dtypes."""
    require_tensor("is_complex", input=input)
    return False


def result_type(tensor1: Tensor | float, tensor2: Tensor | float) -> dtype:
    """Return the dtype that arithmetic on two tensors or numbers gives."""
    operands: dict[str, Any] = {"tensor1": tensor1, "tensor2": tensor2}
    require_tensor("result_type", **{name: x for name, x in operands.items() if type(x) not in NUMBERS})
    return promote([x._array.layout if is_a_tensor(x) else NUMBERS[type(x)] for x in operands.values()])


def set_default_tensor_type(t: TensorType | str, /) -> None:
    """`set_default_dtype`, given a type such as `FloatTensor`, or its name."""
    dtypes.set_default_dtype(dtype_of(t))
