#include "winograd.h"

enum {
    TALLEST = 12,
    SHORTEST = 4,
    FILTER_ROWS = 16, // of a panel, that one task transforms
};

// B' patch B
void transform_patches(const slabs *source, const slab *part, const real *buffer, int64_t first,
                       int64_t count, real *to) {
    int64_t channels = source->channels, down = source->row_step, across = source->pixel_step;
    const int64_t *corners = source->corners + first;
    const real *next =
        part->next + 4 * first * channels; // a tile's worth of the next slab is fetched for each tile
    // The last vector may run into the next pixel, or the buffer's spare end. No result uses those lanes.
    for (int64_t c = 0; c < channels; c += LANES, to += VECTOR_STEP)
        for (int64_t tile = 0; tile < count; tile++) {
            const real *from = buffer + corners[tile] + c;
            real *out = to + tile * LANES;
            prefetch(next, 4 * LANES), next += 4 * LANES;
            vector rows[4][4];
            UNROLLED
            for (int i = 0; i < 4; i++, from += down) {
                vector a = load(from), b = load(from + across), d = load(from + 2 * across),
                       e = load(from + 3 * across);
                rows[i][0] = a - d, rows[i][1] = b + d, rows[i][2] = d - b, rows[i][3] = b - e;
            }
            UNROLLED
            for (int j = 0; j < 4; j++, out += PLANE_STEP) {
                store(out, rows[0][j] - rows[2][j]);
                store(out + 4 * PLANE_STEP, rows[1][j] + rows[2][j]);
                store(out + 8 * PLANE_STEP, rows[2][j] - rows[1][j]);
                store(out + 12 * PLANE_STEP, rows[1][j] - rows[3][j]);
            }
        }
}

typedef struct {
    slabs source;
    tile_walk target_shape;
    real *target, *filters; // (planes, panels)
    const real *weight, *bias;
    const chain *epilogue;
    bool backward;
    int64_t filter_size, block;
} winograd_job;

INLINE void widen_taps(vector *out, int step, vector a, vector b, vector c) {
    out[0] = a, out[step] = (a + c + b) * 0.5f, out[2 * step] = (a + c - b) * 0.5f, out[3 * step] = c;
}

// G filter G', for some rows of one panel. Each tap is packed into its own plane, and the planes then mixed.
static void filter_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const winograd_job *job = opaque;
    int64_t depth = job->source.channels, columns = job->target_shape.channels;
    int64_t parts = divide_up(depth, FILTER_ROWS), column = task / parts * PANEL,
            k = task % parts * FILTER_ROWS;
    if (column > 0 && columns - column <= LANES) return; // that last vector joins the panel before
    int64_t width = smaller(panel_vectors(columns - column) * LANES, columns - column),
            count = smaller(FILTER_ROWS, depth - k);
    int64_t depth_step = 9 * (job->backward ? columns : 1), column_step = 9 * (job->backward ? 1 : depth);
    const real *weight = job->weight + column * column_step + k * depth_step;
    real *panel = job->filters + column * depth + packed_size(k, width);
    for (int tap = 0; tap < 9; tap++)
        pack_panels(panel + tap * job->filter_size, weight + (job->backward ? 8 - tap : tap), count, width,
                    NULL, depth_step, column_step);
    for (real *at = panel; at < panel + packed_size(count, width); at += LANES) {
        vector rows[3][4], mixed[PLANES];
        for (int i = 0; i < 3; i++) {
            const real *row = at + 3 * i * job->filter_size;
            widen_taps(rows[i], 1, load(row), load(row + job->filter_size), load(row + 2 * job->filter_size));
        }
        for (int j = 0; j < 4; j++) widen_taps(mixed + j, 4, rows[0][j], rows[1][j], rows[2][j]);
        for (int plane = 0; plane < PLANES; plane++) store(at + plane * job->filter_size, mixed[plane]);
    }
}

INLINE void multiply_tiles(const real *patches, const real *panel, int64_t depth, real *products,
                           const int height, const int vectors) {
    vector sums[TALLEST][WIDEST];
    FOR_EACH_SUM sums[r][v] = splat(0);
    for (; depth >= LANES; depth -= LANES, patches += VECTOR_STEP) {
        FULLY_UNROLLED
        for (int k = 0; k < LANES; k++, panel += vectors * LANES) {
            FOR_EACH_SUM sums[r][v] += patches[r * LANES + k] * load(panel + v * LANES);
        }
    }
    for (int k = 0; k < depth; k++, panel += vectors * LANES) {
        FOR_EACH_SUM sums[r][v] += patches[r * LANES + k] * load(panel + v * LANES);
    }
    FOR_EACH_SUM store(products + v * VECTOR_STEP + r * LANES, sums[r][v]);
}

// The last register tile may run past `count`, into rows that nothing reads.
INLINE void multiply_panel(const real *patches, const real *panel, int64_t depth, real *products,
                           int64_t count, const int vectors) {
    const int height = rows_that_fit(vectors) >= TALLEST ? TALLEST
                       : rows_that_fit(vectors) >= 6     ? 6
                                                         : SHORTEST;
    int64_t tile = 0;
    for (; count - tile > height * 2 / 3; tile += height)
        multiply_tiles(patches + tile * LANES, panel, depth, products + tile * LANES, height, vectors);
    for (; tile < count; tile += SHORTEST)
        multiply_tiles(patches + tile * LANES, panel, depth, products + tile * LANES, SHORTEST, vectors);
}

// Each plane's products overwrite the patches of the plane before, which halves what the cache must hold.
__attribute__((noinline)) static void multiply_planes(const winograd_job *job, real *products,
                                                      int64_t count) {
    int64_t depth = job->source.channels, columns = job->target_shape.channels;
    for (int plane = 0; plane < PLANES; plane++, products += PLANE_STEP)
        for (int64_t column = 0, vectors; column < columns; column += vectors * LANES) {
            vectors = panel_vectors(columns - column);
            WITH_CONSTANT_WIDTH(vectors, multiply_panel, products + PLANE_STEP,
                                job->filters + plane * job->filter_size + column * depth, depth,
                                products + channel_offset(column), count);
        }
}

// A' products A
INLINE void store_tile(const real *from, vector bias, const tile_walk *at, real *to, int64_t lanes) {
    vector rows[4][2];
    UNROLLED
    for (int i = 0; i < 4; i++, from += 4 * PLANE_STEP) {
        vector b = load(from + PLANE_STEP), d = load(from + 2 * PLANE_STEP);
        rows[i][0] = load(from) + b + d, rows[i][1] = b - d - load(from + 3 * PLANE_STEP);
    }
    int64_t down = at->width * at->channels;
    UNROLLED
    for (int j = 0; j < 2; j++, to += at->channels) {
        vector shared = rows[1][j] + bias;
        prefetch(to + 2 * down, 1), prefetch(to + 3 * down, 1); // for the tile below
        if (tile_covers(at, 0, j)) store_first(to, rows[0][j] + rows[2][j] + shared, lanes);
        if (tile_covers(at, 1, j)) store_first(to + down, shared - rows[2][j] - rows[3][j], lanes);
    }
}

static void slab_task(const void *opaque, int64_t task, void *workspace) {
    const winograd_job *job = opaque;
    real *buffer = workspace, *products = buffer + job->source.buffer_size, *target = job->target;
    const real *bias = job->bias;
    slab part = load_slab(&job->source, task, buffer);
    tile_walk at = first_tile(job->target_shape, &part);
    for (int64_t first = 0, finished = at.offset; first < part.windows; first += job->block) {
        int64_t count = smaller(job->block, part.windows - first);
        transform_patches(&job->source, &part, buffer, first, count, products + PLANE_STEP);
        multiply_planes(job, products, count);
        for (int64_t tile = 0, c; tile < count; tile++, next_tile(&at)) {
            const real *from = products + tile * LANES;
            for (c = 0; c + LANES <= at.channels; c += LANES, from += VECTOR_STEP)
                store_tile(from, bias ? load(bias + c) : splat(0), &at, target + at.offset + c, LANES);
            if (c < at.channels)
                store_tile(from, bias ? load_first(bias + c, at.channels - c) : splat(0), &at,
                           target + at.offset + c, at.channels - c);
        }
        int64_t row_start = at.offset - at.x * at.channels;
        if (row_start > finished) finish(job->epilogue, finished, row_start - finished, 1, 0);
        finished = row_start;
    }
}

// Backward is the same convolution with the filter turned round, and the padding that undoes this one's.
static window_axis source_patches(const conv_axis *axis, bool backward) {
    return backward ? patches_along(axis->out, axis->input, 2 - axis->padding)
                    : patches_along(axis->input, axis->out, axis->padding);
}

ib_status winograd_pass(ib_context *context, const convolution *conv, bool backward, const real *source,
                        const real *weight, const real *bias, real *target) {
    int64_t depth = backward ? conv->outputs : conv->inputs,
            columns = backward ? conv->inputs : conv->outputs;
    winograd_job job = {.source = {.images = source,
                                   .batch = conv->batch,
                                   .channels = depth,
                                   .y = source_patches(&conv->y, backward),
                                   .x = source_patches(&conv->x, backward)},
                        .target_shape = {.height = backward ? conv->y.input : conv->y.out,
                                         .width = backward ? conv->x.input : conv->x.out,
                                         .channels = columns},
                        .target = target,
                        .weight = weight,
                        .bias = bias,
                        .epilogue = take_epilogue(context),
                        .backward = backward,
                        .filter_size = uncrowded(round_up(packed_size(depth, columns), LINE)),
                        .block = tiles_in_block(depth * columns, TALLEST)};
    bool is_packed;
    job.filters = packing_space(context, PLANES * job.filter_size * sizeof(real), &is_packed);
    if (!job.filters || plan_slabs(context, &job.source)) return IB_OUT_OF_MEMORY;
    if (!is_packed)
        run_tasks(context, (tasks){.run = filter_task,
                                   .job = &job,
                                   .count = divide_up(columns, PANEL) * divide_up(depth, FILTER_ROWS)});
    int64_t reals = job.source.buffer_size + block_size(larger(depth, columns));
    return run_tasks(context, (tasks){.run = slab_task,
                                      .job = &job,
                                      .count = job.source.count,
                                      .workspace_bytes = reals * sizeof(real),
                                      .flush_denormals = true});
}
