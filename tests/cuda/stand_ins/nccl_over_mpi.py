"""Stands in for cupy.cuda.nccl, with the signatures of CuPy 14.2's. It moves the emulator's memory by MPI."""

import ml_dtypes
import numpy as np
from cupy import cuda
from mpi4py import MPI

available = True
NCCL_UINT8, NCCL_INT32, NCCL_FLOAT32, NCCL_BFLOAT16 = np.uint8, np.int32, np.float32, ml_dtypes.bfloat16
NCCL_SUM, NCCL_MAX = np.sum, np.max


def get_unique_id():
    return ("from rank", MPI.COMM_WORLD.rank)


def _copy(target, source, size, stream):
    assert stream and cuda._streams[stream].follows_the_default, (
        "it must wait for the kernels that made its data"
    )
    cuda.emulator.emulated_copy(target, source, size)
    cuda.Stream.null.synchronize()


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        assert (ndev, commId, rank) == (MPI.COMM_WORLD.size, ("from rank", 0), MPI.COMM_WORLD.rank)
        self.comm = MPI.COMM_WORLD.Dup()

    def _exchange(self, sendbuf, recvbuf, count, datatype, stream, combine):
        own = np.empty(count, datatype)
        _copy(own.ctypes.data, sendbuf, own.nbytes, stream)
        result = np.ascontiguousarray(combine(np.stack(self.comm.allgather(own))), datatype)
        _copy(recvbuf, result.ctypes.data, result.nbytes, stream)

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        self._exchange(sendbuf, recvbuf, count, datatype, stream, lambda rows: op(rows, 0))

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        self._exchange(sendbuf, recvbuf, count, datatype, stream, lambda rows: rows)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        self._exchange(sendbuff, recvbuff, count, datatype, stream, lambda rows: rows[root])
