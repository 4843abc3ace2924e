// For kernels that take many tensors in one launch. Each is cut into pieces, and a block takes a piece.
#pragma once
#include "kernel.cuh"

// As many tensors as fit in a kernel's parameters. Pass it as `const __grid_constant__`.
template <class Tensor> struct batch {
    enum { MOST = 3840 / (sizeof(Tensor) + sizeof(int64_t)) };
    int64_t first, count;     // among all the tensors
    int64_t starts[MOST + 1]; // each one's first piece, among all the pieces
    Tensor tensors[MOST];

    __host__ __device__ int64_t pieces() const { return starts[count] - starts[0]; }

    __device__ int owner_of(int64_t piece) const {
        int low = 0, high = (int)count;
        while (high - low > 1) {
            int middle = (low + high) / 2;
            if (starts[middle] <= piece)
                low = middle;
            else
                high = middle;
        }
        return low;
    }
};

// `tensor_at(i)` gives a `Tensor`, which has a `size`. `run` takes each batch, and returns a status.
template <class Tensor, class Describe, class Run>
static ib_status in_batches(int64_t count, int64_t piece_size, Describe tensor_at, Run run) {
    batch<Tensor> some = {};
    for (; some.first < count; some.first += some.count) {
        some.starts[0] = some.starts[some.count];
        some.count = smaller(count - some.first, some.MOST);
        for (int64_t i = 0; i < some.count; i++) {
            some.tensors[i] = tensor_at(some.first + i);
            some.starts[i + 1] = some.starts[i] + divide_up(some.tensors[i].size, piece_size);
        }
        TRY(run(some));
    }
    return IB_OK;
}
