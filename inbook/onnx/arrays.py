"""ONNX's element types, and the NumPy arrays in which the `onnx` package hands tensors over."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from onnx import TensorProto, helper

from inbook.core import dtypes
from inbook.core.listener import announce_read
from inbook.core.tensor_base import made_here
from inbook.ops.exchange import array_from_numpy, on_host, shared_ndarray

if TYPE_CHECKING:
    from inbook._tensor import Tensor

DTYPES: dict[int, dtypes.dtype] = {
    TensorProto.BOOL: dtypes.bool,
    TensorProto.UINT8: dtypes.uint8,
    TensorProto.INT8: dtypes.int8,
    TensorProto.INT16: dtypes.int16,
    TensorProto.INT32: dtypes.int32,
    TensorProto.INT64: dtypes.int64,
    TensorProto.FLOAT16: dtypes.float16,
    TensorProto.BFLOAT16: dtypes.bfloat16,
    TensorProto.FLOAT: dtypes.float32,
    TensorProto.DOUBLE: dtypes.float64,
}
ELEMENT_TYPES = {dtype: code for code, dtype in DTYPES.items()}
_NUMPYS = {dtype: helper.tensor_dtype_to_np_dtype(code) for code, dtype in DTYPES.items()}
_INBOOKS = {numpys: dtype for dtype, numpys in _NUMPYS.items()}


def dtype_of(values: np.ndarray) -> dtypes.dtype:
    if values.dtype not in _INBOOKS:
        raise TypeError(f"there is no {values.dtype} dtype; convert the array with .astype first")
    return _INBOOKS[values.dtype]


def to_tensor(values: np.ndarray, name: str = "from_numpy") -> Tensor:
    """It shares the array's memory where it can. The views show it under `name`."""
    if not (values.flags.c_contiguous and values.flags.aligned):
        values = values.copy()
    return made_here(array_from_numpy(values, dtype_of(values)), name)


def to_array(tensor: Tensor) -> np.ndarray:
    """It shares the memory of a tensor on the CPU."""
    announce_read(tensor)
    return shared_ndarray(on_host(tensor._array)).view(_NUMPYS[tensor.dtype])
