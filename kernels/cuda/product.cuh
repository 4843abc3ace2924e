// Matrix products, as other kernels ask for them.
#pragma once
#include "operands.cuh"

// An element's offset, and where it lies in its image, if it is part of one.
struct spot {
    int64_t offset, y = 0, x = 0;
};

// Turns an index into a spot, through up to three nested loops: the pixels of a batch of images, say, or
// the channels and taps of a filter. A plain matrix's axis has one loop.
struct axis {
    spot steps[3];
    int64_t inner_size = INT64_MAX, middle_size = 1;

    __device__ spot at(int64_t index) const {
        int64_t rest = index < inner_size ? 0 : index / inner_size, outer = rest ? rest / middle_size : 0;
        int64_t inner = index - rest * inner_size, middle = rest - outer * middle_size;
        return {inner * steps[0].offset + middle * steps[1].offset + outer * steps[2].offset,
                inner * steps[0].y + middle * steps[1].y + outer * steps[2].y,
                inner * steps[0].x + middle * steps[1].x + outer * steps[2].x};
    }
};

static inline axis plain_axis(int64_t step) { return {{{step}, {0}, {0}}}; }
static inline walk plain_walk(int64_t count, int64_t step) { return {1, false, {count}, {step}}; }

// An element's spot is the sum of its line's and its depth's. That describes a strided matrix as easily as
// the windows of an image, so matmul, convolution and both of its gradients are one kernel, with no im2col.
struct factor {
    const void *data;
    axis lines, depths;
    walk matrices = plain_walk(1, 0);
};

// out = left × right + bias, for each of some matrices.
struct product {
    ib_dtype dtype;
    bool accumulates = false; // adds to what `out` holds
    int64_t matrices = 1, rows, columns, depth;
    factor left, right;
    // The left factor starts from `origin`, and is zero outside its image.
    spot origin = {0};
    int64_t height = 1, width = 1;
    void *out;
    axis out_rows;
    int64_t out_matrix_step = 0, out_column_step = 1;
    const void *bias = nullptr; // one for each column
    int64_t bias_matrix_step = 0;
};

// On our own kernels.
ib_status multiply_by_tiles(ib_context *context, const product &job);

// On cuBLAS where it can. Every axis is plain, and the output's columns are contiguous. The two walks over
// the matrices have one shape. The scratch memory that it takes is free again when it returns.
ib_status multiply_matrices(ib_context *context, const product &job);

// Sets each row of a contiguous matrix to the bias, or adds the bias to it.
ib_status spread_bias(ib_context *context, ib_dtype dtype, void *out, const void *bias, int64_t rows,
                      int64_t columns, bool adds);

static inline void *advanced(const void *data, ib_dtype dtype, int64_t elements) {
    return (char *)data + elements * dtype_size(dtype);
}

// One body for every floating-point dtype, which it finds in the plan's layouts.
#define PRODUCT_KERNEL(name)                                                                                 \
    static kernel_body name##_body;                                                                          \
    REGISTER(name##_float16, name##_body)                                                                    \
    REGISTER(name##_bfloat16, name##_body)                                                                   \
    REGISTER(name##_float32, name##_body)                                                                    \
    REGISTER(name##_float64, name##_body)                                                                    \
    KERNEL_SIGNATURE(name##_body)
