// Presents an operand of any dtype and strides as a flat run of one type. Elementwise ops and
// reductions then need only contiguous loops, in three types.
#pragma once
#include "kernel.h"

enum { BLOCK = 512 }; // elements; a few such buffers fit in the first-level cache

typedef union {
    _Alignas(64) float f32[BLOCK];
    double f64[BLOCK];
    int64_t i64[BLOCK];
} block_buffer;

typedef struct {
    const ib_layout *layout; // of rank 1 or more
    void *data;
    ib_dtype type; // what it is seen as: IB_FLOAT32, IB_FLOAT64, IB_INT64 or its own dtype
} stream;

// The type in which arithmetic on a dtype is done.
INLINE ib_dtype working_type(ib_dtype dtype) {
    return dtype <= IB_INT64 ? IB_INT64 : dtype == IB_FLOAT64 ? IB_FLOAT64 : IB_FLOAT32;
}

INLINE bool is_one_value(const stream *s) { return s->layout->rank == 1 && s->layout->strides[0] == 0; }

// Each of these is about the `count` elements from `start` on, counted in row-major order.

// Their address, if they lie in memory just as they are seen; otherwise NULL.
void *stream_in_place(const stream *s, int64_t start, int64_t count);
// Their address in place, or else in `buffer`.
const void *stream_read(const stream *s, int64_t start, int64_t count, void *buffer);
void stream_write(const stream *s, int64_t start, int64_t count, const void *values);

// Copies between two layouts of as many elements, converting the dtype.
ib_status copy_elements(ib_context *context, const ib_layout *from, void *source, const ib_layout *to,
                        void *target);

// Walks the rows of a layout: the runs along its last dimension.
typedef struct {
    int64_t offset, index[IB_MAX_RANK];
} cursor;

INLINE void cursor_seek(cursor *at, const ib_layout *layout, int64_t position) {
    at->offset = 0;
    for (int d = layout->rank - 1; d >= 0; d--) {
        at->index[d] = d ? position % layout->shape[d] : position;
        position = d ? position / layout->shape[d] : 0;
        at->offset += at->index[d] * layout->strides[d];
    }
}

INLINE int64_t cursor_left_in_row(const cursor *at, const ib_layout *layout) {
    return layout->shape[layout->rank - 1] - at->index[layout->rank - 1];
}

INLINE void cursor_next_row(cursor *at, const ib_layout *layout) {
    for (int d = layout->rank - 1; d > 0; d--) {
        at->offset += layout->strides[d - 1] - at->index[d] * layout->strides[d];
        at->index[d] = 0;
        if (++at->index[d - 1] < layout->shape[d - 1]) break;
    }
}
