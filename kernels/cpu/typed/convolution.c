// Convolution, and its gradient with respect to the input. Both slide a set of taps over a source
// image and multiply by weights, so both are made of the same "pass".
#include "winograd.h"

enum { FEW_SLABS = 3, DEPTH_BLOCK = 288 };

// The taps of a pass along one axis, and where its results go.
typedef struct {
    window_axis windows;
    int64_t taps, first_weight, weight_step; // which of the kernel's taps
    int64_t first_offset, offset_step;       // where they lie in a window
    int64_t target_size, target_origin, target_step;
} pass_axis;

typedef struct {
    const convolution *conv;
    pass_axis y, x;
    slabs source;
    real *target;
    int64_t target_channels;
    const real *weight, *bias;
    const chain *epilogue;
    int64_t weight_source_step, weight_target_step; // from one channel's weights to the next's
    // The rest is worked out by run_pass. In a group, depth runs over source channels and taps.
    int64_t depth, depth_block, columns, task_columns, column_blocks;
    int64_t *source_depths, *weight_depths, *target_pixels;
    real *packed; // all the weights, or NULL if each task packs what it needs
} pass;

static real *packed_block(const pass *p, int64_t group, int64_t column, int64_t k) {
    return p->packed + group * packed_size(p->depth, p->columns) + column * p->depth +
           packed_size(k, smaller(p->task_columns, p->columns - column));
}

// Packs one task's columns of a group's weights, over part of the depth.
static void pack_filters(const pass *p, real *panels, int64_t group, int64_t column, int64_t k,
                         int64_t depth) {
    const convolution *conv = p->conv;
    int64_t group_size = conv->outputs / conv->groups * (conv->inputs / conv->groups) * conv->taps;
    // The forward pass reads each filter straight through, and needs no table.
    bool in_order = p->weight_source_step == conv->taps && p->y.taps * p->x.taps == conv->taps;
    pack_panels(panels, p->weight + group * group_size + column * p->weight_target_step + (in_order ? k : 0),
                depth, smaller(p->task_columns, p->columns - column), in_order ? NULL : p->weight_depths + k,
                1, p->weight_target_step);
}

static void pack_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const pass *p = opaque;
    int64_t group = task / p->column_blocks, column = task % p->column_blocks * p->task_columns;
    for (int64_t k = 0; k < p->depth; k += p->depth_block)
        pack_filters(p, packed_block(p, group, column, k), group, column, k,
                     smaller(p->depth_block, p->depth - k));
}

static void slide_depthwise(const pass *p, const real *buffer, int64_t windows, real *target) {
    int64_t channels = p->target_channels;
    for (int64_t w = 0; w < windows; w++)
        for (int64_t c = 0; c < channels; c += LANES) {
            const real *corner = buffer + p->source.corners[w] + c;
            vector sum = p->bias ? load_first(p->bias + c, channels - c) : splat(0);
            for (int64_t tap = 0; tap < p->depth; tap++)
                sum += load_first(corner + p->source_depths[tap], channels - c) *
                       load_first(p->packed + tap * channels + c, channels - c);
            store_first(target + p->target_pixels[w] + c, sum, channels - c);
        }
}

static void slide_task(const void *opaque, int64_t task, void *buffer) {
    const pass *p = opaque;
    slab part = load_slab(&p->source, task / p->column_blocks, buffer);
    int64_t row = part.image * p->y.target_size + p->y.target_origin + part.row * p->y.target_step;
    real *target = p->target + (row * p->x.target_size + p->x.target_origin) * p->target_channels;
    if (is_depthwise(p->conv)) {
        slide_depthwise(p, buffer, part.windows, target);
        finish(p->epilogue, target - p->target, part.windows * p->target_channels, 1, 0);
        return;
    }
    int64_t column = task % p->column_blocks * p->task_columns,
            columns = smaller(p->task_columns, p->columns - column);
    for (int64_t group = 0; group < p->conv->groups; group++)
        for (int64_t k = 0; k == 0 || k < p->depth; k += p->depth_block) {
            int64_t depth = smaller(p->depth_block, p->depth - k);
            real *panels = p->packed ? packed_block(p, group, column, k)
                                     : (real *)buffer + round_up(p->source.buffer_size, LINE);
            if (!p->packed) pack_filters(p, panels, group, column, k, depth);
            multiply(&(product){.rows = part.windows,
                                .columns = columns,
                                .depth = depth,
                                .left = (real *)buffer + group * (p->source.channels / p->conv->groups),
                                .left_rows = p->source.corners,
                                .left_depths = p->source_depths + k,
                                .panels = panels,
                                .out = target + group * p->columns + column,
                                .out_rows = p->target_pixels,
                                .bias = p->bias ? p->bias + group * p->columns + column : NULL,
                                .accumulate = k > 0});
            if (k + depth == p->depth)
                finish(p->epilogue, target - p->target + group * p->columns + column, columns, part.windows,
                       p->target_channels);
        }
}

static void fill_tables(pass *p) {
    const slabs *source = &p->source;
    int64_t k = 0, w = 0;
    for (int64_t channel = 0; channel < source->channels / p->conv->groups; channel++)
        for (int64_t i = 0; i < p->y.taps; i++)
            for (int64_t j = 0; j < p->x.taps; j++, k++) {
                p->source_depths[k] = (p->y.first_offset + i * p->y.offset_step) * source->row_step +
                                      (p->x.first_offset + j * p->x.offset_step) * source->pixel_step +
                                      channel;
                p->weight_depths[k] = (p->y.first_weight + i * p->y.weight_step) * p->conv->x.kernel +
                                      p->x.first_weight + j * p->x.weight_step +
                                      channel * p->weight_source_step;
            }
    for (int64_t image = 0; image < source->slab_images; image++)
        for (int64_t row = 0; row < source->slab_rows; row++)
            for (int64_t column = 0; column < source->x.windows; column++)
                p->target_pixels[w++] =
                    ((image * p->y.target_size + row * p->y.target_step) * p->x.target_size +
                     column * p->x.target_step) *
                    p->target_channels;
}

static ib_status pack_weights(ib_context *context, pass *p) {
    bool is_packed;
    p->packed = packing_space(context, p->conv->groups * packed_size(p->depth, p->columns) * sizeof(real),
                              &is_packed);
    if (!p->packed) return IB_OUT_OF_MEMORY;
    if (is_packed) return IB_OK;
    if (!is_depthwise(p->conv))
        return run_tasks(context,
                         (tasks){.run = pack_task, .job = p, .count = p->conv->groups * p->column_blocks});
    for (int64_t tap = 0; tap < p->depth; tap++)
        for (int64_t c = 0; c < p->target_channels; c++)
            p->packed[tap * p->target_channels + c] = p->weight[c * p->conv->taps + p->weight_depths[tap]];
    return IB_OK;
}

static ib_status run_pass(ib_context *context, pass p) {
    int64_t groups = p.conv->groups;
    p.source.y = p.y.windows;
    p.source.x = p.x.windows;
    if (plan_slabs(context, &p.source)) return IB_OUT_OF_MEMORY;
    p.depth = p.source.channels / groups * p.y.taps * p.x.taps;
    p.columns = p.target_channels / groups;
    // A few small images can't keep every thread busy, so share out their channels too.
    int64_t blocks = divide_up(4 * ib_thread_count(), p.source.count);
    p.task_columns = blocks > 1 ? round_up(divide_up(p.columns, blocks), 2 * PANEL) : p.columns;
    // Weights that only a few slabs use are packed a block at a time, and so never leave the cache.
    bool packs_first = p.source.count > FEW_SLABS || is_depthwise(p.conv) || context->kept;
    p.depth_block = p.source.count > FEW_SLABS ? larger(p.depth, 1) : even_part(p.depth, DEPTH_BLOCK);
    if (!packs_first) p.task_columns = smaller(p.task_columns, 2 * PANEL);
    p.column_blocks = divide_up(p.columns, p.task_columns);

    p.source_depths = scratch(context, (2 * p.depth + p.source.slab_windows) * sizeof(int64_t));
    if (!p.source_depths) return IB_OUT_OF_MEMORY;
    p.weight_depths = p.source_depths + p.depth;
    p.target_pixels = p.weight_depths + p.depth;
    fill_tables(&p);
    ib_status status = packs_first ? pack_weights(context, &p) : IB_OK;
    int64_t reals =
        round_up(p.source.buffer_size, LINE) + (packs_first ? 0 : packed_size(DEPTH_BLOCK, p.task_columns));
    if (!status)
        status = run_tasks(context, (tasks){.run = slide_task,
                                            .job = &p,
                                            .count = p.source.count * p.column_blocks,
                                            .workspace_bytes = reals * sizeof(real),
                                            .flush_denormals = true});
    release_scratch(context);
    return status;
}

static pass_axis forward_axis(const conv_axis *axis) {
    return (pass_axis){.windows = input_windows(axis),
                       .taps = axis->kernel,
                       .weight_step = 1,
                       .offset_step = axis->dilation,
                       .target_size = axis->out,
                       .target_step = 1};
}

// Operands: input, weight, bias or NULL, out.
KERNEL(TYPED(convolution)) {
    convolution conv = read_convolution(plan);
    if (suits_winograd(&conv))
        return winograd_pass(context, &conv, false, operands[0], operands[1], operands[2], operands[3]);
    return run_pass(context,
                    (pass){.conv = &conv,
                           .y = forward_axis(&conv.y),
                           .x = forward_axis(&conv.x),
                           .source = {.images = operands[0], .batch = conv.batch, .channels = conv.inputs},
                           .target = operands[3],
                           .target_channels = conv.outputs,
                           .weight = operands[1],
                           .bias = operands[2],
                           .epilogue = take_epilogue(context),
                           .weight_source_step = conv.taps,
                           .weight_target_step = conv.inputs / conv.groups * conv.taps});
}

// Input position i meets tap t at output (i + padding - t * dilation) / stride, if that divides. So
// the positions that leave one remainder by the stride (a phase) share their taps, and each phase
// is a dense pass over the output's gradient, with no multiplications by inserted zeros.
static pass_axis phase_axis(const conv_axis *axis, int64_t phase) {
    pass_axis found = {
        .windows = {.size = axis->out, .windows = divide_up(axis->input - phase, axis->stride), .step = 1},
        .target_size = axis->input,
        .target_origin = phase,
        .target_step = axis->stride};
    for (int64_t tap = 0; tap < axis->kernel; tap++) {
        int64_t reach = phase + axis->padding - tap * axis->dilation;
        if (reach % axis->stride) continue;
        if (found.taps == 0) found.first_weight = tap;
        if (found.taps == 1) found.weight_step = tap - found.first_weight;
        found.taps++;
        found.windows.origin = reach / axis->stride; // later taps lie further back
    }
    found.offset_step = -found.weight_step * axis->dilation / axis->stride;
    found.first_offset = -found.offset_step * larger(found.taps - 1, 0);
    found.windows.extent = found.first_offset + 1;
    return found;
}

// Operands: the output's gradient, weight, and the input's gradient.
KERNEL(TYPED(convolution_input_gradient)) {
    convolution conv = read_convolution(plan);
    if (suits_winograd(&conv))
        return winograd_pass(context, &conv, true, operands[0], operands[1], NULL, operands[2]);
    // A phase's pixels lie apart, and so the epilogue is quicker as a pass of its own.
    const chain *epilogue = conv.y.stride * conv.x.stride == 1 ? take_epilogue(context) : NULL;
    ib_status status = IB_OK;
    for (int64_t y = 0; y < smaller(conv.y.stride, conv.y.input); y++)
        for (int64_t x = 0; x < smaller(conv.x.stride, conv.x.input) && !status; x++)
            status = run_pass(
                context,
                (pass){.conv = &conv,
                       .y = phase_axis(&conv.y, y),
                       .x = phase_axis(&conv.x, x),
                       .source = {.images = operands[0], .batch = conv.batch, .channels = conv.outputs},
                       .target = operands[2],
                       .target_channels = conv.inputs,
                       .weight = operands[1],
                       .epilogue = epilogue,
                       .weight_source_step = conv.inputs / conv.groups * conv.taps,
                       .weight_target_step = conv.taps});
    return status;
}
