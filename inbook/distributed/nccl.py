"""Collectives between GPUs, through CuPy's NCCL. They run on a stream of their own, beside backward."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import inbook
from inbook._tensor import Tensor
from inbook.backend import gpu
from inbook.distributed.engine import ReduceOp, Work

_TYPES = {inbook.bool: "UINT8", inbook.int16: "INT32"}  # NCCL has the others under their own names
_OPS = {ReduceOp.SUM: "SUM", ReduceOp.PRODUCT: "PROD", ReduceOp.MIN: "MIN", ReduceOp.MAX: "MAX"}


def library() -> Any:
    """None where CuPy or NCCL is missing."""
    try:
        nccl = importlib.import_module("cupy.cuda.nccl")
    except ImportError:
        return None
    return nccl if nccl.available else None


def _address(tensor: Tensor) -> int:
    tensor._array.reveal()
    return tensor._array.address


class Nccl:
    """`share` gives every rank what rank 0 has."""

    def __init__(self, rank: int, size: int, share: Callable[[Any], Any]) -> None:
        self.nccl, self.cuda, self.size = library(), gpu.machine.runtime().cupy.cuda, size
        self.comm = self.nccl.NcclCommunicator(size, share(None if rank else self.nccl.get_unique_id()), rank)
        self.stream = self.cuda.Stream(non_blocking=True)

    def _start(
        self, call: Callable[..., None], arguments: tuple[Any, ...], then: Callable[[], Tensor], held: Tensor
    ) -> Work:
        self.stream.wait_event(self.cuda.Stream.null.record(self.cuda.Event(disable_timing=True)))
        call(*arguments, self.stream.ptr)
        end = self.stream.record(self.cuda.Event(disable_timing=True))
        return Work(lambda: bool(end.done), then, held)

    def reduce(self, tensor: Tensor, op: ReduceOp) -> Work:
        values = tensor.int() if tensor.dtype is inbook.int16 else tensor
        if tensor.dtype is inbook.bool:
            op = ReduceOp.MAX if op in (ReduceOp.SUM, ReduceOp.MAX) else ReduceOp.MIN
        names = _TYPES.get(tensor.dtype, tensor.dtype.name.upper()), _OPS[op]
        codes = [getattr(self.nccl, f"NCCL_{name}") for name in names]
        arguments = _address(values), _address(values), values.numel(), *codes
        return self._start(self.comm.allReduce, arguments, lambda: values.to(tensor.dtype), values)

    def gather(self, tensor: Tensor) -> Work:
        whole = tensor.new_empty(self.size, *tensor.shape)
        arguments = _address(tensor), _address(whole), tensor._array.layout.nbytes, self.nccl.NCCL_UINT8
        return self._start(self.comm.allGather, arguments, lambda: whole, tensor)

    def broadcast(self, tensor: Tensor, source: int) -> Work:
        arguments = (
            _address(tensor),
            _address(tensor),
            tensor._array.layout.nbytes,
            self.nccl.NCCL_UINT8,
            source,
        )
        return self._start(self.comm.broadcast, arguments, lambda: tensor, tensor)
