"""Stands in for the parts of cuDNN's frontend 1.35 that inbook calls. It refuses what the real one does, and
computes in NumPy, when its turn comes in the emulator's queue."""

import ctypes
import enum
import itertools
from collections import Counter

import numpy as np
from cupy.cuda import emulator

from cudnn import operations

data_type = enum.Enum("data_type", "FLOAT HALF BFLOAT16")
heur_mode = enum.Enum("heur_mode", "A B FALLBACK")
numerical_note = enum.Enum("numerical_note", "TENSOR_CORE DOWN_CONVERT_INPUTS NONDETERMINISTIC")
cudnnGraphNotSupportedError = operations.NotSupportedError

WORKSPACE_BYTES = 1000
# For tests: how often each operation has been given to run, and the notes that the latest one barred.
executed, last_barred = Counter(), set()

_work, _tickets = {}, itertools.count()


@ctypes.CFUNCTYPE(None, ctypes.c_int64)
def _do(ticket):
    (_work.pop(ticket) if ticket > 0 else _work[ticket])()  # captured work has a negative one


emulator.emulated_enqueue.argtypes = [ctypes.c_void_p, type(_do), ctypes.c_int64]


def backend_version():
    return 91500


class Handle:
    stream = 0


def create_handle():
    return Handle()


def set_stream(handle, stream):
    assert isinstance(handle, Handle) and type(stream) is int
    handle.stream = stream


class Tensor:
    def __init__(self, dim=None, stride=None, data_type=None, uid=None, is_virtual=True):
        self.dim, self.stride, self.data_type, self.uid, self.is_virtual = (
            dim,
            stride,
            data_type,
            uid,
            is_virtual,
        )

    def _with(self, **fields):
        vars(self).update(fields)
        return self

    def set_output(self, value):
        return self._with(is_virtual=not value)

    def set_uid(self, uid):
        return self._with(uid=uid)

    def set_data_type(self, dtype):
        return self._with(data_type=dtype)

    def set_dim(self, dim):
        return self._with(dim=dim)

    def set_stride(self, stride):
        return self._with(stride=stride)

    def _memory(self, address):
        dtype = np.dtype({"FLOAT": "f4", "HALF": "f2", "BFLOAT16": "u2"}[self.data_type.name])
        span = 1 + sum((size - 1) * step for size, step in zip(self.dim, self.stride, strict=True))
        memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
        return np.ndarray(self.dim, dtype, memory, strides=[step * dtype.itemsize for step in self.stride])

    def read(self, address, as_tf32):
        values = self._memory(address)
        if self.data_type is data_type.BFLOAT16:
            values = (values.astype("u4") << 16).view("f4")
        elif as_tf32:
            values = (values.view("u4") & 0xFFFFE000).view("f4")
        return values.astype("f8")

    def write(self, address, values):
        if self.data_type is data_type.BFLOAT16:
            bits = values.astype("f4").view("u4")
            values = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        self._memory(address)[...] = values


class pygraph:
    _STEPS = ("validate", "build_operation_graph", "create_execution_plans", "check_support", "build_plans")

    def __init__(
        self, name="", io_data_type=None, intermediate_data_type=None, compute_data_type=None, handle=None
    ):
        assert isinstance(handle, Handle) and intermediate_data_type is compute_data_type is data_type.FLOAT
        self._io_type, self._done, self._barred = io_data_type, 0, set()

    def tensor(self, dim, stride=None, data_type=None, *, uid=None):
        return Tensor(dim, stride, data_type or self._io_type, uid, is_virtual=False)

    def _add(self, name, inputs, output_count, **options):
        self._name, self._inputs, self._options = name, inputs, options
        self._outputs = [Tensor() for _ in range(output_count)]
        return self._outputs

    def conv_fprop(self, image, weight, **geometry):
        return self._add("conv_fprop", [image, weight], 1, **geometry)[0]

    def conv_dgrad(self, loss, filter, **geometry):
        return self._add("conv_dgrad", [loss, filter], 1, **geometry)[0]

    def conv_wgrad(self, image, loss, **geometry):
        return self._add("conv_wgrad", [image, loss], 1, **geometry)[0]

    def sdpa(self, q, k, v, *, generate_stats, **options):
        return [*self._add("sdpa", [q, k, v], 1 + generate_stats, **options), None][:2]

    def sdpa_backward(self, q, k, v, o, dO, stats, *, use_deterministic_algorithm=False, **options):
        return self._add("sdpa_backward", [q, k, v, o, dO, stats], 3, **options)

    def _step(self, name):
        assert self._STEPS[self._done] == name, f"{name} is out of order"
        self._done += 1

    def validate(self):
        self._step("validate")
        tensors = [*self._inputs, *self._outputs]
        assert all(x.dim and x.stride and x.data_type and not x.is_virtual for x in tensors)
        assert len({x.uid for x in tensors}) == len(tensors) and min(min(x.dim) for x in tensors) > 0
        operations.check(self._name, tensors, **self._options)

    def build_operation_graph(self):
        self._step("build_operation_graph")

    def create_execution_plans(self, heuristics=None):
        self._step("create_execution_plans")

    def deselect_numeric_notes(self, notes):
        assert self._done == 3, "it marks the plans that there are"
        self._barred |= {note.name for note in notes}

    def deselect_workspace_greater_than(self, workspace_limit):
        assert workspace_limit >= WORKSPACE_BYTES

    def check_support(self):
        self._step("check_support")

    def build_plans(self):
        self._step("build_plans")

    def get_workspace_size(self):
        assert self._done == len(self._STEPS)
        return WORKSPACE_BYTES

    def execute(self, tensor_dict, workspace=None, handle=None):
        assert self._done == len(self._STEPS)
        assert tensor_dict.keys() == {x.uid for x in (*self._inputs, *self._outputs)}
        assert all(type(x) is int and x and x % 16 == 0 for x in (workspace, *tensor_dict.values()))
        as_tf32 = self._io_type is data_type.FLOAT and "TENSOR_CORE" not in self._barred

        def work():
            ctypes.memset(workspace, 0xFF, WORKSPACE_BYTES)
            inputs = [x.read(tensor_dict[x.uid], as_tf32) for x in self._inputs]
            with np.errstate(all="ignore"):
                results = getattr(operations, self._name)(*inputs, self._outputs[0].dim, **self._options)
                for tensor, values in zip(self._outputs, results, strict=False):
                    tensor.write(tensor_dict[tensor.uid], values)

        ticket = (next(_tickets) + 1) * (-1 if handle.stream else 1)
        _work[ticket] = work
        assert emulator.emulated_enqueue(handle.stream, _do, ticket) == 0
        executed[self._name] += 1
        last_barred.clear()
        last_barred.update(self._barred)
