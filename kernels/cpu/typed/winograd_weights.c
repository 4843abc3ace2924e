// The weight's gradient, by the transpose of winograd.h's formula:
//
//     filter gradient = G' [ sum over tiles of (B' patch B) * (A tile gradient A') ] G
#include "winograd.h"

enum { TALLEST = 16, SHORTEST = 4 };

typedef struct {
    slabs input;
    tile_walk gradient_shape;
    const real *gradient;
    real *result, *partials; // (shares, planes, vectors of outputs, inputs, lanes)
    weight_split split;
    int64_t inputs; // in whole register tiles
    int64_t plane_size, block;
} weight_job;

INLINE void widen_pair(vector *out, int step, vector a, vector b) {
    out[0] = a, out[step] = a + b, out[2 * step] = a - b, out[3 * step] = -b;
}

// A tile A'
INLINE void transform_tile(const real *from, const tile_walk *at, int64_t lanes, real *to) {
    int64_t down = at->width * at->channels;
    vector rows[2][4], mixed[PLANES];
    UNROLLED
    for (int i = 0; i < 2; i++, from += down) {
        prefetch(from + 2 * down, 1), prefetch(from + 2 * down + at->channels, 1); // for the tile below
        widen_pair(rows[i], 1, tile_covers(at, i, 0) ? load_first(from, lanes) : splat(0),
                   tile_covers(at, i, 1) ? load_first(from + at->channels, lanes) : splat(0));
    }
    UNROLLED
    for (int j = 0; j < 4; j++) widen_pair(mixed + j, 4, rows[0][j], rows[1][j]);
    FULLY_UNROLLED
    for (int plane = 0; plane < PLANES; plane++) store(to + plane * PLANE_STEP, mixed[plane]);
}

// Some columns of one plane's sum, over a block of tiles.
typedef struct {
    const real *patches, *tiles;
    real *partial;
    int64_t count, inputs;
    bool accumulate;
} plane_sum;

INLINE void add_inputs(plane_sum s, int64_t input, const int height, const int vectors) {
    const real *patches = s.patches + channel_offset(input);
    real *partial = s.partial + input * LANES;
    vector sums[TALLEST][3];
    FOR_EACH_SUM sums[r][v] = splat(0);
    for (int64_t at = 0; at < s.count * LANES; at += LANES) {
        FOR_EACH_SUM sums[r][v] += (patches + at)[channel_offset(r)] * load(s.tiles + at + v * VECTOR_STEP);
    }
    if (s.accumulate) {
        FOR_EACH_SUM sums[r][v] += load(partial + (v * s.inputs + r) * LANES);
    }
    FOR_EACH_SUM store(partial + (v * s.inputs + r) * LANES, sums[r][v]);
}

// Heights are powers of two, so that a register tile starts at the same place in every vector of inputs.
INLINE void add_columns(plane_sum s, const int vectors) {
    const int height = rows_that_fit(vectors) >= TALLEST ? TALLEST
                       : rows_that_fit(vectors) >= 8     ? 8
                                                         : SHORTEST;
    int64_t input = 0;
    for (; input + height <= s.inputs; input += height) add_inputs(s, input, height, vectors);
    for (; input < s.inputs; input += SHORTEST) add_inputs(s, input, SHORTEST, vectors);
}

__attribute__((noinline)) static void add_plane(plane_sum s, int64_t columns) {
    for (int64_t left = divide_up(columns, LANES), vectors; left > 0; left -= vectors) {
        vectors = left == 4 ? 2 : smaller(left, 3);
        vectors == 1 ? add_columns(s, 1) : vectors == 2 ? add_columns(s, 2) : add_columns(s, 3);
        s.tiles += vectors * VECTOR_STEP, s.partial += vectors * s.inputs * LANES;
    }
}

static void share_task(const void *opaque, int64_t task, void *workspace) {
    const weight_job *job = opaque;
    real *buffer = workspace, *patches = buffer + job->input.buffer_size;
    real *tiles = patches + block_size(job->inputs);
    weight_task mine = weight_task_at(&job->split, task);
    real *partial = job->partials + mine.share * PLANES * job->plane_size + mine.column * job->inputs;
    const real *gradient = job->gradient + mine.column;
    for (int64_t index = mine.first_slab; index < mine.end_slab; index++) {
        slab part = load_slab(&job->input, index, buffer);
        tile_walk at = first_tile(job->gradient_shape, &part);
        for (int64_t first = 0, block = even_part(part.windows, job->block); first < part.windows;
             first += block) {
            int64_t count = smaller(block, part.windows - first);
            transform_patches(&job->input, &part, buffer, first, count, patches);
            for (int64_t tile = 0, c; tile < count; tile++, next_tile(&at)) {
                real *to = tiles + tile * LANES;
                for (c = 0; c + LANES <= mine.columns; c += LANES, to += VECTOR_STEP)
                    transform_tile(gradient + at.offset + c, &at, LANES, to);
                if (c < mine.columns) transform_tile(gradient + at.offset + c, &at, mine.columns - c, to);
            }
            for (int plane = 0; plane < PLANES; plane++)
                add_plane((plane_sum){.patches = patches + plane * PLANE_STEP,
                                      .tiles = tiles + plane * PLANE_STEP,
                                      .partial = partial + plane * job->plane_size,
                                      .count = count,
                                      .inputs = job->inputs,
                                      .accumulate = index > mine.first_slab || first > 0},
                          mine.columns);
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
        const real *from = job->partials + first * job->inputs + input * LANES;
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
        .inputs = round_up(conv->inputs, SHORTEST),
        .block = tiles_in_block(conv->inputs * conv->outputs, MOST_TILES / 2)};
    if (plan_slabs(context, &job.input)) return IB_OUT_OF_MEMORY;
    job.plane_size = uncrowded(round_up(job.inputs * round_up(conv->outputs, LANES), LINE));
    job.split = split_weight_work(job.input.count, PLANES * job.plane_size, conv->outputs, true);
    job.partials = scratch(context, job.split.shares * PLANES * job.plane_size * sizeof(real));
    if (!job.partials) return IB_OUT_OF_MEMORY;
    int64_t reals = job.input.buffer_size + block_size(job.inputs) + block_size(job.split.task_columns);
    ib_status status = run_tasks(context, (tasks){.run = share_task,
                                                  .job = &job,
                                                  .count = job.split.shares * job.split.column_blocks,
                                                  .workspace_bytes = reals * sizeof(real),
                                                  .flush_denormals = true});
    return status ? status
                  : run_tasks(context, (tasks){.run = gather_task, .job = &job, .count = conv->inputs});
}
