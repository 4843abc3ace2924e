// The weight's gradient, by the transpose of winograd.h's formula:
//
//     filter gradient = G' [ sum over tiles of (B' patch B) * (A tile gradient A') ] G
#include "winograd.h"

enum { MOST_TILES = 64 }; // transformed at a time

typedef struct {
    slabs input;
    tile_walk gradient_shape;
    const real *gradient;
    real *result, *partials; // (shares, planes, inputs, width)
    weight_split split;
    int64_t width, plane_size;
    planes patches, tiles;
    int64_t patch_depths[MOST_TILES], *patch_rows, *partial_rows;
} weight_job;

INLINE void widen_pair(vector *out, int step, vector a, vector b) {
    out[0] = a, out[step] = a + b, out[2 * step] = a - b, out[3 * step] = -b;
}

// A tile A'
INLINE void transform_tile(const weight_job *job, const tile_walk *at, int64_t channel, int64_t lanes,
                           real *to) {
    const real *from = job->gradient + tile_offset(at) + channel;
    vector rows[2][4], mixed[PLANES];
    UNROLLED
    for (int i = 0; i < 2; i++, from += at->width * at->channels)
        widen_pair(rows[i], 1, tile_covers(at, i, 0) ? load_first(from, lanes) : splat(0),
                   tile_covers(at, i, 1) ? load_first(from + at->channels, lanes) : splat(0));
    UNROLLED
    for (int j = 0; j < 4; j++) widen_pair(mixed + j, 4, rows[0][j], rows[1][j]);
    int64_t step = job->tiles.plane_step;
#pragma GCC unroll 16
    for (int plane = 0; plane < PLANES; plane++) store(to + plane * step, mixed[plane]);
}

static void share_task(const void *opaque, int64_t task, void *workspace) {
    const weight_job *job = opaque;
    real *buffer = workspace, *patches = buffer + job->input.buffer_size;
    real *tiles = patches + PLANES * job->patches.plane_step;
    weight_task mine = weight_task_at(&job->split, task);
    real *partial = job->partials + mine.share * PLANES * job->plane_size + mine.column;
    for (int64_t index = mine.first_slab; index < mine.end_slab; index++) {
        slab part = load_slab(&job->input, index, buffer);
        tile_walk at = job->gradient_shape;
        at.image = part.image, at.y = 2 * part.row;
        for (int64_t first = 0, block = even_part(part.windows, MOST_TILES); first < part.windows;
             first += block) {
            int64_t count = smaller(block, part.windows - first);
            transform_patches(&job->input, buffer, first, count, patches, job->patches);
            for (int64_t tile = 0, c; tile < count; tile++, next_tile(&at)) {
                real *to = tiles + tile * job->tiles.tile_step;
                for (c = 0; c + LANES <= mine.columns; c += LANES)
                    transform_tile(job, &at, mine.column + c, LANES, to + c);
                if (c < mine.columns) transform_tile(job, &at, mine.column + c, mine.columns - c, to + c);
            }
            for (int plane = 0; plane < PLANES; plane++)
                multiply(&(product){.rows = job->input.channels,
                                    .columns = round_up(mine.columns, LANES),
                                    .depth = count,
                                    .left = patches + plane * job->patches.plane_step,
                                    .left_rows = job->patch_rows,
                                    .left_depths = job->patch_depths,
                                    .panels = tiles + plane * job->tiles.plane_step,
                                    .unpacked_step = job->tiles.tile_step,
                                    .out = partial + plane * job->plane_size,
                                    .out_rows = job->partial_rows,
                                    .accumulate = index > mine.first_slab || first > 0});
        }
    }
}

INLINE void narrow_taps(vector *out, int step, const vector *in, int in_step) {
    vector half_sum = (in[in_step] + in[2 * in_step]) * 0.5f;
    out[0] = in[0] + half_sum, out[step] = (in[in_step] - in[2 * in_step]) * 0.5f,
    out[2 * step] = half_sum + in[3 * in_step];
}

// Adds the shares up, always in one order, and takes G' sum G, for one input channel.
static void gather_task(const void *opaque, int64_t input, MAYBE_UNUSED void *workspace) {
    const weight_job *job = opaque;
    int64_t inputs = job->input.channels, outputs = job->gradient_shape.channels;
    for (int64_t first = 0; first < outputs; first += LANES) {
        vector sums[PLANES] = {0}, rows[4][3], taps[9];
        const real *from = job->partials + input * job->width + first;
        for (int64_t share = 0; share < job->split.shares; share++)
            for (int plane = 0; plane < PLANES; plane++, from += job->plane_size) sums[plane] += load(from);
        for (int i = 0; i < 4; i++) narrow_taps(rows[i], 1, sums + 4 * i, 1);
        for (int j = 0; j < 3; j++) narrow_taps(taps + j, 3, (vector *)rows + j, 3);
        for (int64_t lane = 0; lane < smaller(LANES, outputs - first); lane++)
            for (int tap = 0; tap < 9; tap++)
                job->result[((first + lane) * inputs + input) * 9 + tap] = taps[tap][lane];
    }
}

ib_status winograd_weight_gradient(ib_context *context, const convolution *conv, const real *gradient,
                                   const real *input, real *result) {
    weight_job job = {
        .input = {.images = input,
                  .batch = conv->batch,
                  .channels = conv->inputs,
                  .y = patches_along(conv->y.input, conv->y.out, conv->y.padding),
                  .x = patches_along(conv->x.input, conv->x.out, conv->x.padding)},
        .gradient_shape = {.height = conv->y.out, .width = conv->x.out, .channels = conv->outputs},
        .gradient = gradient,
        .result = result,
        .width = round_up(conv->outputs, LANES),
        .patches = planes_of(MOST_TILES, conv->inputs)};
    if (plan_slabs(context, &job.input)) return IB_OUT_OF_MEMORY;
    job.plane_size = uncrowded(round_up(conv->inputs * job.width, LINE));
    job.split = split_weight_work(job.input.count, PLANES * job.plane_size, conv->outputs, true);
    job.tiles = planes_of(MOST_TILES, job.split.task_columns);
    job.partials = scratch(context, job.split.shares * PLANES * job.plane_size * sizeof(real));
    job.patch_rows = scratch(context, 2 * conv->inputs * sizeof(int64_t));
    if (!job.partials || !job.patch_rows) return IB_OUT_OF_MEMORY;
    job.partial_rows = job.patch_rows + conv->inputs;
    fill_multiples(job.patch_rows, conv->inputs, 1);
    fill_multiples(job.partial_rows, conv->inputs, job.width);
    fill_multiples(job.patch_depths, MOST_TILES, job.patches.tile_step);
    int64_t reals = job.input.buffer_size + PLANES * (job.patches.plane_step + job.tiles.plane_step);
    ib_status status = run_tasks(context, (tasks){.run = share_task,
                                                  .job = &job,
                                                  .count = job.split.shares * job.split.column_blocks,
                                                  .workspace_bytes = reals * sizeof(real),
                                                  .flush_denormals = true});
    return status ? status
                  : run_tasks(context, (tasks){.run = gather_task, .job = &job, .count = conv->inputs});
}
