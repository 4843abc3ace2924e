"""`FloatTensor` and its like: the older way to name a dtype, and to make a tensor of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import dtypes
from inbook.core.dtypes import dtype
from inbook.core.layout import Size
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.creation import empty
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


def sized_or_holding(arguments: tuple[Any, ...], of: dtype) -> Tensor:
    if len(arguments) == 1 and not isinstance(arguments[0], Size | int | np.integer):
        return tensor(arguments[0], dtype=of)
    return empty(*arguments or (0,), dtype=of)


class TensorType(type):
    """The class of `FloatTensor` and its like. Their instances are all the tensors of one dtype."""

    dtype: dtype

    def __call__(cls, *data_or_sizes: Any) -> Tensor:
        return sized_or_holding(data_or_sizes, cls.dtype)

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
