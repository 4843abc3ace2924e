#include "winograd.h"

enum { MOST_TILES = 2 * TILE_ROWS_MULTIPLE }; // transformed at a time

// B' patch B
void transform_patches(const slabs *source, const real *buffer, int64_t first, int64_t count, real *to,
                       planes shape) {
    int64_t channels = source->channels, down = source->row_step, across = source->pixel_step;
    for (int64_t tile = 0; tile < count; tile++)
        // The last vector may run into the next pixel, or the buffer's spare end. No product reads those
        // lanes.
        for (int64_t c = 0; c < channels; c += LANES) {
            const real *from = buffer + source->corners[first + tile] + c;
            real *out = to + tile * shape.tile_step + c;
            vector rows[4][4];
            UNROLLED
            for (int i = 0; i < 4; i++, from += down) {
                vector a = load(from), b = load(from + across), d = load(from + 2 * across),
                       e = load(from + 3 * across);
                rows[i][0] = a - d, rows[i][1] = b + d, rows[i][2] = d - b, rows[i][3] = b - e;
            }
            UNROLLED
            for (int j = 0; j < 4; j++, out += shape.plane_step) {
                store(out, rows[0][j] - rows[2][j]);
                store(out + 4 * shape.plane_step, rows[1][j] + rows[2][j]);
                store(out + 8 * shape.plane_step, rows[2][j] - rows[1][j]);
                store(out + 12 * shape.plane_step, rows[1][j] - rows[3][j]);
            }
        }
}

typedef struct {
    slabs source;
    tile_walk target_shape;
    real *target, *filters; // (planes, panels)
    const real *weight, *bias;
    bool backward;
    int64_t filter_size, block;
    planes patches, products;
    int64_t patch_rows[MOST_TILES], product_rows[MOST_TILES], *depths;
} winograd_job;

INLINE void widen_taps(vector *out, int step, vector a, vector b, vector c) {
    out[0] = a, out[step] = (a + c + b) * 0.5f, out[2 * step] = (a + c - b) * 0.5f, out[3 * step] = c;
}

// G filter G', for one panel. Each tap is packed into its own plane first, and the planes then mixed.
static void filter_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const winograd_job *job = opaque;
    int64_t depth = job->source.channels, columns = job->target_shape.channels, column = task * PANEL;
    if (task > 0 && columns - column <= LANES) return; // that last vector joins the panel before
    int64_t width = columns - column <= PANEL + LANES ? columns - column : PANEL;
    int64_t depth_step = 9 * (job->backward ? columns : 1), column_step = 9 * (job->backward ? 1 : depth);
    real *panel = job->filters + column * depth;
    for (int tap = 0; tap < 9; tap++)
        pack_panels(panel + tap * job->filter_size,
                    job->weight + column * column_step + (job->backward ? 8 - tap : tap), depth, width, NULL,
                    depth_step, column_step);
    for (real *at = panel; at < panel + packed_size(depth, width); at += LANES) {
        vector rows[3][4], mixed[PLANES];
        for (int i = 0; i < 3; i++) {
            const real *row = at + 3 * i * job->filter_size;
            widen_taps(rows[i], 1, load(row), load(row + job->filter_size), load(row + 2 * job->filter_size));
        }
        for (int j = 0; j < 4; j++) widen_taps(mixed + j, 4, rows[0][j], rows[1][j], rows[2][j]);
        for (int plane = 0; plane < PLANES; plane++) store(at + plane * job->filter_size, mixed[plane]);
    }
}

// A' products A
INLINE void store_tile(const winograd_job *job, const real *from, const tile_walk *at, int64_t c,
                       int64_t lanes) {
    int64_t step = job->products.plane_step;
    vector bias = job->bias ? load_first(job->bias + c, lanes) : splat(0), rows[4][2];
    UNROLLED
    for (int i = 0; i < 4; i++, from += 4 * step) {
        vector b = load(from + c + step), d = load(from + c + 2 * step);
        rows[i][0] = load(from + c) + b + d, rows[i][1] = b - d - load(from + c + 3 * step);
    }
    real *to = job->target + tile_offset(at) + c;
    UNROLLED
    for (int j = 0; j < 2; j++, to += at->channels) {
        if (tile_covers(at, 0, j)) store_first(to, rows[0][j] + rows[1][j] + rows[2][j] + bias, lanes);
        if (tile_covers(at, 1, j))
            store_first(to + at->width * at->channels, rows[1][j] - rows[2][j] - rows[3][j] + bias, lanes);
    }
}

static void slab_task(const void *opaque, int64_t task, void *workspace) {
    const winograd_job *job = opaque;
    real *buffer = workspace, *patches = buffer + job->source.buffer_size;
    real *products = patches + PLANES * job->patches.plane_step;
    slab part = load_slab(&job->source, task, buffer);
    tile_walk at = job->target_shape;
    at.image = part.image, at.y = 2 * part.row;
    for (int64_t first = 0; first < part.windows; first += job->block) {
        int64_t count = smaller(job->block, part.windows - first);
        transform_patches(&job->source, buffer, first, count, patches, job->patches);
        for (int plane = 0; plane < PLANES; plane++)
            multiply(&(product){.rows = count,
                                .columns = round_up(at.channels, LANES),
                                .depth = job->source.channels,
                                .left = patches + plane * job->patches.plane_step,
                                .left_rows = job->patch_rows,
                                .left_depths = job->depths,
                                .panels = job->filters + plane * job->filter_size,
                                .out = products + plane * job->products.plane_step,
                                .out_rows = job->product_rows});
        for (int64_t tile = 0, c; tile < count; tile++, next_tile(&at)) {
            const real *from = products + job->product_rows[tile];
            for (c = 0; c + LANES <= at.channels; c += LANES) store_tile(job, from, &at, c, LANES);
            if (c < at.channels) store_tile(job, from, &at, c, at.channels - c);
        }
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
                        .backward = backward,
                        .filter_size = uncrowded(round_up(packed_size(depth, columns), LINE)),
                        // Larger filters have left the cache by the next block, so they get longer ones.
                        .block = depth * columns > 64 * 64 ? MOST_TILES : MOST_TILES / 2};
    job.patches = planes_of(job.block, depth);
    job.products = planes_of(job.block, columns);
    job.filters = scratch(context, PLANES * job.filter_size * sizeof(real));
    job.depths = scratch(context, depth * sizeof(int64_t));
    if (!job.filters || !job.depths || plan_slabs(context, &job.source)) return IB_OUT_OF_MEMORY;
    fill_multiples(job.depths, depth, 1);
    fill_multiples(job.patch_rows, job.block, job.patches.tile_step);
    fill_multiples(job.product_rows, job.block, job.products.tile_step);
    run_tasks(context, (tasks){.run = filter_task, .job = &job, .count = divide_up(columns, PANEL)});
    int64_t reals = job.source.buffer_size + PLANES * (job.patches.plane_step + job.products.plane_step);
    return run_tasks(context, (tasks){.run = slab_task,
                                      .job = &job,
                                      .count = job.source.count,
                                      .workspace_bytes = reals * sizeof(real),
                                      .flush_denormals = true});
}
