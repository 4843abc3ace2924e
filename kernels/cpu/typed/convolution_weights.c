// A convolution's gradient with respect to its weight. It is the forward product with the two
// tables swapped: a row is now a tap of a channel, and the depth runs over the windows.
#include "winograd.h"

enum {
    WINDOW_BLOCK = 192, // windows whose gradients are packed at once
    FEW_ROWS = 32,
};

typedef struct {
    convolution conv;
    slabs input;
    const real *gradient, *gradient_end;
    real *result;
    int64_t rows, columns; // of one group's product
    weight_split split;
    int64_t *input_rows, *partial_rows;
    real *partials; // (shares, rows, outputs)
} weight_job;

static void add_depthwise(const weight_job *job, const real *buffer, const int64_t *corners, int64_t windows,
                          const real *gradient, real *partial) {
    int64_t channels = job->conv.outputs;
    for (int64_t c = 0; c < channels; c += LANES)
        for (int64_t tap = 0; tap < job->rows; tap++) {
            const real *from = buffer + job->input_rows[tap] + c;
            real *to = partial + tap * channels + c;
            vector sum = splat(0);
            for (int64_t w = 0; w < windows; w++)
                sum += load_first(from + corners[w], channels - c) *
                       load_first(gradient + w * channels + c, channels - c);
            store_first(to, load_first(to, channels - c) + sum, channels - c);
        }
}

static void add_groups(const weight_job *job, real *buffer, const int64_t *corners, int64_t windows,
                       const real *gradient, real *partial, const weight_task *mine) {
    const convolution *conv = &job->conv;
    int64_t column = mine->column, columns = mine->columns;
    real *panels = buffer + job->input.buffer_size;
    for (int64_t group = 0; group < conv->groups; group++) {
        int64_t channel = group * job->columns + column;
        // Packing only aligns the vectors, which few rows don't repay, and keeps the last inside the
        // gradient.
        const real *last = gradient + (windows - 1) * conv->outputs + channel;
        bool in_place = (conv->outputs % LANES == 0 || job->rows <= FEW_ROWS) &&
                        job->gradient_end - last >= round_up(columns, LANES);
        if (!in_place) pack_panels(panels, gradient + channel, windows, columns, NULL, conv->outputs, 1);
        multiply(&(product){.rows = job->rows,
                            .columns = columns,
                            .depth = windows,
                            .left = buffer + group * (conv->inputs / conv->groups),
                            .left_rows = job->input_rows,
                            .left_depths = corners,
                            .panels = in_place ? gradient + channel : panels,
                            .unpacked_step = in_place ? conv->outputs : 0,
                            .out = partial + channel,
                            .out_rows = job->partial_rows,
                            .accumulate = true});
    }
}

static void share_task(const void *opaque, int64_t task, void *buffer) {
    const weight_job *job = opaque;
    const convolution *conv = &job->conv;
    weight_task mine = weight_task_at(&job->split, task);
    real *partial = job->partials + mine.share * job->rows * conv->outputs;
    for (int64_t row = 0; row < job->rows; row++)
        memset(partial + row * conv->outputs + mine.column, 0, conv->groups * mine.columns * sizeof(real));
    for (int64_t index = mine.first_slab; index < mine.end_slab; index++) {
        slab part = load_slab(&job->input, index, buffer);
        int64_t first = (part.image * conv->y.out + part.row) * conv->x.out;
        for (int64_t w = 0, block = even_part(part.windows, WINDOW_BLOCK); w < part.windows; w += block) {
            const real *gradient = job->gradient + (first + w) * conv->outputs;
            int64_t windows = smaller(block, part.windows - w);
            if (is_depthwise(conv))
                add_depthwise(job, buffer, job->input.corners + w, windows, gradient, partial);
            else
                add_groups(job, buffer, job->input.corners + w, windows, gradient, partial, &mine);
        }
    }
}

// Adds the shares up, always in one order, and lays a vector's worth of filters out as the weight is.
static void gather_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const weight_job *job = opaque;
    int64_t outputs = job->conv.outputs, taps = job->conv.taps, channels = job->rows / taps;
    int64_t first = task * LANES, lanes = smaller(LANES, outputs - first);
    for (int64_t channel = 0; channel < channels; channel++)
        for (int64_t tap = 0; tap < taps; tap++) {
            const real *from = job->partials + (tap * channels + channel) * outputs + first;
            vector sum = splat(0);
            for (int64_t share = 0; share < job->split.shares; share++)
                sum += load_first(from + share * job->rows * outputs, lanes);
            for (int64_t lane = 0; lane < lanes; lane++)
                job->result[(first + lane) * job->rows + channel * taps + tap] = sum[lane];
        }
}

// Operands: the output's gradient, input, and the weight's gradient.
KERNEL(TYPED(convolution_weight_gradient)) {
    weight_job job = {.conv = read_convolution(plan), .gradient = operands[0], .result = operands[2]};
    const convolution *conv = &job.conv;
    if (suits_winograd(conv))
        return winograd_weight_gradient(context, conv, operands[0], operands[1], operands[2]);
    job.input = (slabs){.images = operands[1],
                        .batch = conv->batch,
                        .channels = conv->inputs,
                        .y = input_windows(&conv->y),
                        .x = input_windows(&conv->x)};
    if (plan_slabs(context, &job.input)) return IB_OUT_OF_MEMORY;
    int64_t channels = conv->inputs / conv->groups;
    job.gradient_end = job.gradient + element_count(&plan->layouts[2]);
    job.rows = conv->taps * channels;
    job.columns = conv->outputs / conv->groups;
    job.split = split_weight_work(job.input.count, job.rows * conv->outputs, job.columns, conv->groups == 1);
    job.partials = scratch(context, job.split.shares * job.rows * conv->outputs * sizeof(real));
    job.input_rows = scratch(context, 2 * job.rows * sizeof(int64_t));
    if (!job.partials || !job.input_rows) return IB_OUT_OF_MEMORY;
    job.partial_rows = job.input_rows + job.rows;
    fill_multiples(job.partial_rows, job.rows, conv->outputs);
    // Channels vary fastest here, so that a tile's rows share a cache line.
    for (int64_t tap = 0; tap < conv->taps; tap++)
        for (int64_t channel = 0; channel < channels; channel++)
            job.input_rows[tap * channels + channel] =
                tap / conv->x.kernel * conv->y.dilation * job.input.row_step +
                tap % conv->x.kernel * conv->x.dilation * job.input.pixel_step + channel;

    int64_t reals = job.input.buffer_size + packed_size(WINDOW_BLOCK, job.split.task_columns);
    ib_status status = run_tasks(context, (tasks){.run = share_task,
                                                  .job = &job,
                                                  .count = job.split.shares * job.split.column_blocks,
                                                  .workspace_bytes = reals * sizeof(real),
                                                  .flush_denormals = true});
    if (status) return status;
    return run_tasks(context,
                     (tasks){.run = gather_task, .job = &job, .count = divide_up(conv->outputs, LANES)});
}
