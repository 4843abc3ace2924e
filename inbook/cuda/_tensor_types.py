"""`cuda.FloatTensor` and its like: the older way to name a dtype on the GPU."""

from inbook.core import dtypes
from inbook.ops.tensor_types import tensor_type

BFloat16Tensor = tensor_type(dtypes.bfloat16, on_gpu=True)
BoolTensor = tensor_type(dtypes.bool, on_gpu=True)
ByteTensor = tensor_type(dtypes.uint8, on_gpu=True)
CharTensor = tensor_type(dtypes.int8, on_gpu=True)
DoubleTensor = tensor_type(dtypes.float64, on_gpu=True)
FloatTensor = tensor_type(dtypes.float32, on_gpu=True)
HalfTensor = tensor_type(dtypes.float16, on_gpu=True)
IntTensor = tensor_type(dtypes.int32, on_gpu=True)
LongTensor = tensor_type(dtypes.int64, on_gpu=True)
ShortTensor = tensor_type(dtypes.int16, on_gpu=True)
