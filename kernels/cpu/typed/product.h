// The matrix product that matmul and all three convolutions are built on.
//
// Its left side is never laid out as a matrix: element (i, k) is left[left_rows[i] + left_depths[k]].
// Those two tables describe a strided matrix, or equally the windows of an image, with no im2col.
// Its right side is packed into panels, each a few vectors wide and contiguous from top to bottom.
#pragma once
#include "real.h"

enum {
    PANEL = (VECTOR_REGISTERS == 32 ? 4 : 2) * LANES, // columns
    TILE_ROWS_MULTIPLE = 24,                          // of every tile's height
    ROW_BLOCK = 4 * TILE_ROWS_MULTIPLE,               // that meet every panel before the next do
    ROWS_AHEAD = 8,                                   // that packing prefetches
};

typedef struct {
    int64_t rows, columns, depth;
    const real *left;
    const int64_t *left_rows, *left_depths;
    bool left_by_columns; // its rows are neighbours in memory, and it may not be in the cache
    const real *panels;
    int64_t unpacked_step; // if not 0, `panels` is a plain matrix with rows this far apart, in whole vectors
    real *out;             // element (i, j) is out[out_rows[i] + j]
    const int64_t *out_rows;
    const real *bias; // by column, or NULL
    bool accumulate;  // add to out, in place of a bias
} product;

#define multiply TYPED(multiply)
#define pack_panels TYPED(pack_panels)

void multiply(const product *p);

INLINE int64_t packed_size(int64_t depth, int64_t columns) { return depth * round_up(columns, LANES); }

// Element (k, j) is right[(depths ? depths[k] : k * depth_step) + j * column_step].
void pack_panels(real *panels, const real *right, int64_t depth, int64_t columns, const int64_t *depths,
                 int64_t depth_step, int64_t column_step);

// Where one of a batch of matrices starts.
INLINE int64_t matrix_offset(const ib_layout *layout, int64_t matrix) {
    int64_t offset = 0;
    for (int d = layout->rank - 3; d >= 0; matrix /= layout->shape[d--])
        offset += matrix % layout->shape[d] * layout->strides[d];
    return offset;
}
