#include "cpu/transpose.h"
#include "tile.h"

enum {
    TALLEST = 8,
    SHORTEST = 4,
    DEPTH_BLOCK = 384, // so that a panel's block stays in the first-level cache
};

INLINE int tile_height(int vectors) {
    int fit = rows_that_fit(vectors);
    return fit >= TALLEST ? TALLEST : fit >= 6 ? 6 : SHORTEST;
}

// One panel's share of a block of the product.
typedef struct {
    const product *whole;
    int64_t first_row, end_row, column, depth;
    const int64_t *left_depths;
    const real *panel;
    int64_t panel_step;
    bool accumulate;
} strip;

INLINE void multiply_tile(const strip *s, int64_t row, const int height, const int vectors) {
    const product *p = s->whole;
    const real *left[TALLEST], *panel = s->panel;
    int64_t panel_step = s->panel_step;
    vector sums[TALLEST][WIDEST];
    UNROLLED
    for (int r = 0; r < height; r++) {
        left[r] = p->left + p->left_rows[smaller(row + r, s->end_row - 1)];
        UNROLLED
        for (int v = 0; v < vectors; v++) sums[r][v] = splat(0);
        prefetch(p->out + p->out_rows[smaller(row + r, s->end_row - 1)] + s->column, vectors * LANES);
    }
    const int64_t *k = s->left_depths, *end = k + s->depth;
    if (p->left_by_columns)
        for (; k < end; k++, panel += panel_step) {
            prefetch(left[0] + *k + 2 * LINE,
                     1); // for a later tile; processors don't foresee such long steps
            FOR_EACH_SUM sums[r][v] += left[r][*k] * load(panel + v * LANES);
        }
    else
        for (; k < end; k++, panel += panel_step) {
            FOR_EACH_SUM sums[r][v] += left[r][*k] * load(panel + v * LANES);
        }
    int64_t last_lanes = p->columns - s->column - (vectors - 1) * LANES, rows = s->end_row - row;
    const real *bias = p->bias ? p->bias + s->column : NULL;
    real *out = p->out + s->column;
    const int64_t *out_rows = p->out_rows + row;
    bool accumulate = s->accumulate;
    if (rows >= height && last_lanes >= LANES) { // the usual case, without a test for each vector
        if (accumulate || bias) {
            FOR_EACH_SUM sums[r][v] += load((accumulate ? out + out_rows[r] : bias) + v * LANES);
        }
        FOR_EACH_SUM store(out + out_rows[r] + v * LANES, sums[r][v]);
        return;
    }
    UNROLLED
    for (int r = 0; r < height; r++) {
        if (r >= rows) break;
        real *to = out + out_rows[r];
        const real *start = accumulate ? to : bias;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            int64_t lanes = v < vectors - 1 ? LANES : last_lanes;
            if (start) sums[r][v] += load_first(start + v * LANES, lanes);
            store_first(to + v * LANES, sums[r][v], lanes);
        }
    }
}

// The last few rows take shorter tiles, which waste less.
INLINE void multiply_strip(const strip *s, const int vectors) {
    int64_t row = s->first_row;
    const int height = tile_height(vectors);
    for (int64_t left; (left = s->end_row - row) > 2 * SHORTEST || (left > SHORTEST && left <= height);
         row += height)
        multiply_tile(s, row, height, vectors);
    for (; s->end_row - row > SHORTEST / 2; row += SHORTEST) multiply_tile(s, row, SHORTEST, vectors);
    if (row < s->end_row) multiply_tile(s, row, SHORTEST / 2, vectors);
}

#define STRIP(vectors)                                                                                       \
    __attribute__((noinline)) static void multiply_strip_##vectors(const strip *s) {                         \
        multiply_strip(s, vectors);                                                                          \
    }

STRIP(1)
STRIP(2)
STRIP(3)
#if VECTOR_REGISTERS == 32
STRIP(4)
STRIP(5)
#endif

static void (*const strip_of_width[])(const strip *) = {
    NULL,
    multiply_strip_1,
    multiply_strip_2,
    multiply_strip_3,
#if VECTOR_REGISTERS == 32
    multiply_strip_4,
    multiply_strip_5,
#endif
};

void multiply(const product *p) {
    int64_t depth_block = p->depth > DEPTH_BLOCK ? even_part(p->depth, DEPTH_BLOCK) : DEPTH_BLOCK;
    // An empty depth still takes one pass, which writes the bias or zeros.
    for (int64_t k = 0; k == 0 || k < p->depth; k += depth_block)
        for (int64_t row = 0; row < p->rows; row += ROW_BLOCK)
            for (int64_t column = 0; column < p->columns;) {
                int vectors = panel_vectors(p->columns - column);
                int64_t step = p->unpacked_step ? p->unpacked_step : vectors * LANES;
                strip_of_width[vectors](
                    &(strip){.whole = p,
                             .first_row = row,
                             .end_row = smaller(row + ROW_BLOCK, p->rows),
                             .column = column,
                             .depth = smaller(depth_block, p->depth - k),
                             .left_depths = p->left_depths + k,
                             .panel = p->panels + column * (p->unpacked_step ? 1 : p->depth) + k * step,
                             .panel_step = step,
                             .accumulate = p->accumulate || k > 0});
                column += vectors * LANES;
            }
}

// Memory gives up a long row far sooner than the same bytes in pieces, so these panels fill side by side.
static int64_t pack_whole_panels(real *panels, const real *right, int64_t depth, int64_t columns,
                                 int64_t depth_step) {
    int64_t whole = columns / PANEL * PANEL;
    if (whole && whole < columns && columns - whole <= LANES) whole -= PANEL; // see panel_vectors
    for (int64_t k = 0; k < depth; k++, right += depth_step)
        for (int64_t column = 0; column < whole; column += PANEL) {
            prefetch(right + column + ROWS_AHEAD * depth_step, PANEL);
            memcpy(panels + column * depth + k * PANEL, right + column, PANEL * sizeof(real));
        }
    return whole;
}

void pack_panels(real *panels, const real *right, int64_t depth, int64_t columns, const int64_t *depths,
                 int64_t depth_step, int64_t column_step) {
    int64_t first =
        !depths && column_step == 1 ? pack_whole_panels(panels, right, depth, columns, depth_step) : 0;
    for (int64_t column = first, width; column < columns; column += width) {
        width = panel_vectors(columns - column) * LANES;
        int64_t used = smaller(width, columns - column);
        real *panel = panels + column * depth;
        const real *from = right + column * column_step;
        if (used < width)
            for (int64_t k = 1; k <= depth; k++) store(panel + k * width - LANES, splat(0));
        if (!depths && depth_step == 1 && column_step != 1) {
            transpose(panel, width, from, column_step, used, depth, sizeof(real));
            continue;
        }
        for (int64_t k = 0; k < depth; k++, panel += width) {
            const real *row = from + (depths ? depths[k] : k * depth_step);
            if (!depths && column_step == 1) prefetch(row + ROWS_AHEAD * depth_step, used);
            if (column_step != 1)
                for (int64_t j = 0; j < used; j++) panel[j] = row[j * column_step];
            else
                for (int64_t j = 0; j < used; j += LANES) store(panel + j, load_first(row + j, used - j));
        }
    }
}
