"""Collectives through mpi4py. A GPU's tensor goes by way of the host."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from mpi4py import MPI

import inbook
from inbook._tensor import Tensor
from inbook.distributed.engine import ReduceOp, Work

_TYPES = {
    inbook.uint8: MPI.UINT8_T,
    inbook.int8: MPI.INT8_T,
    inbook.int16: MPI.INT16_T,
    inbook.int32: MPI.INT32_T,
    inbook.int64: MPI.INT64_T,
    inbook.float32: MPI.FLOAT,
    inbook.float64: MPI.DOUBLE,
}
_OPS: dict[ReduceOp, tuple[MPI.Op, Callable[..., Tensor]]] = {
    ReduceOp.SUM: (MPI.SUM, inbook.sum),
    ReduceOp.PRODUCT: (MPI.PROD, inbook.prod),
    ReduceOp.MIN: (MPI.MIN, inbook.amin),
    ReduceOp.MAX: (MPI.MAX, inbook.amax),
}


def _memory(tensor: Tensor, kind: MPI.Datatype = MPI.BYTE) -> Any:
    tensor._array.reveal()
    return [MPI.buffer.fromaddress(tensor._array.address, tensor._array.layout.nbytes), kind]


class Mpi:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm

    def reduce(self, tensor: Tensor, op: ReduceOp) -> Work:
        values = tensor.cpu()
        if values.dtype not in _TYPES:
            return self._reduce_by_shares(values, op, tensor.device)
        request = self.comm.Iallreduce(MPI.IN_PLACE, _memory(values, _TYPES[values.dtype]), _OPS[op][0])
        return Work(request.Test, functools.partial(values.to, tensor.device))

    def _reduce_by_shares(self, values: Tensor, op: ReduceOp, device: inbook.device) -> Work:
        """MPI has no arithmetic on halves. Each rank reduces a share, which sends no more bytes."""
        ranks, count = self.comm.size, values.numel()
        sent = inbook.cat([values.flatten(), values.new_zeros(-count % ranks)]).view(
            ranks, -(-count // ranks)
        )
        received = inbook.empty_like(sent)

        def share_out() -> Work:
            work = self.gather(_OPS[op][1](received, 0).to(values.dtype))
            whole: Any = work.then()
            return work._replace(then=lambda: whole.flatten()[:count].view(values.shape).to(device))

        return Work(self.comm.Ialltoall(_memory(sent), _memory(received)).Test, share_out, sent)

    def gather(self, tensor: Tensor) -> Work:
        values = tensor.cpu()
        whole = values.new_empty(self.comm.size, *values.shape)
        request = self.comm.Iallgather(_memory(values), _memory(whole))
        return Work(request.Test, functools.partial(whole.to, tensor.device), values)

    def broadcast(self, tensor: Tensor, source: int) -> Work:
        values = tensor.cpu()
        return Work(
            self.comm.Ibcast(_memory(values), source).Test, functools.partial(values.to, tensor.device)
        )
