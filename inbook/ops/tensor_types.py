"""`FloatTensor` and its like: the older way to name a dtype, and to make a tensor of it."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from inbook.core import dtypes
from inbook.core.devices import device_of, set_default_device, wants_gpu
from inbook.core.dtypes import dtype
from inbook.core.errors import require_tensor
from inbook.core.layout import NUMBERS, Size
from inbook.core.tensor_base import is_a_tensor
from inbook.ops.arguments import promote
from inbook.ops.copying import named, to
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


def name_of(of: dtype, on_gpu: bool) -> str:
    return f"torch.{'cuda.' * on_gpu}{_PREFIXES[of]}Tensor"


def read_type(given: Any) -> tuple[dtype, Device]:
    """Read a tensor type or its name, or else a dtype, which says nothing of the device."""
    if isinstance(given, TensorType):
        return given.dtype, device_of(given.is_cuda)
    if not isinstance(given, str):
        return dtypes.as_dtype(given), None
    for each, on_gpu in itertools.product(_PREFIXES, (False, True)):
        if name_of(each, on_gpu) == given:
            return each, device_of(on_gpu)
    raise ValueError(f"expected the name of a tensor type, such as 'torch.FloatTensor', got {given!r}")


def sized_or_holding(arguments: tuple[Any, ...], of: dtype, device: Device) -> Tensor:
    if len(arguments) == 1 and is_a_tensor(given := arguments[0]):
        return named(to(given, device=device, dtype=of)[...], "AliasBackward0")
    if len(arguments) == 1 and not isinstance(arguments[0], Size | int | np.integer):
        return tensor(arguments[0], dtype=of, device=device)
    return empty(*arguments or (0,), dtype=of, device=device)


class TensorType(type):
    """The class of `FloatTensor` and its like. Their instances are the tensors of one dtype and device."""

    dtype: dtype
    is_cuda: bool

    def __call__(cls, *data_or_sizes: Any, device: Device = None) -> Tensor:
        return sized_or_holding(data_or_sizes, cls.dtype, device_of(wants_gpu(device, cls.is_cuda)))

    def __instancecheck__(cls, value: object) -> bool:
        return is_a_tensor(value) and value.dtype is cls.dtype and value.is_cuda is cls.is_cuda


def tensor_type(of: dtype, on_gpu: bool = False) -> TensorType:
    name, module = f"{_PREFIXES[of]}Tensor", "inbook.cuda" if on_gpu else "inbook"
    doc = f"Tensors of {of.name}: `{name}([1, 0])` holds that data, and `{name}(2, 3)` has that shape."
    return TensorType(name, (), {"dtype": of, "is_cuda": on_gpu, "__doc__": doc, "__module__": module})


BoolTensor = tensor_type(dtypes.bool)
ByteTensor = tensor_type(dtypes.uint8)
IntTensor = tensor_type(dtypes.int32)
LongTensor = tensor_type(dtypes.int64)
FloatTensor = tensor_type(dtypes.float32)
DoubleTensor = tensor_type(dtypes.float64)
ShortTensor = tensor_type(dtypes.int16)
CharTensor = tensor_type(dtypes.int8)
HalfTensor = tensor_type(dtypes.float16)
BFloat16Tensor = tensor_type(dtypes.bfloat16)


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
    """`set_default_dtype` and `set_default_device`, given a type such as `FloatTensor`, or its name."""
    of, device = read_type(t)
    on_gpu = wants_gpu(device)
    dtypes.set_default_dtype(of)
    set_default_device(device_of(on_gpu))
