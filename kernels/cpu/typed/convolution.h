// The geometry that a convolution shares with its two gradients.
// Layouts, for all three: input (N, C, H, W) and out (N, O, H', W'), both channels-last in memory,
// and a contiguous weight (O, C / groups, KH, KW).
// Attributes: stride, padding and dilation, each for y and then x; groups.
#pragma once
#include "product.h"
#include "slabs.h"

typedef struct {
    int64_t input, out, kernel, stride, padding, dilation;
} conv_axis;

typedef struct {
    int64_t batch, inputs, outputs, groups, taps;
    conv_axis y, x;
} convolution;

INLINE convolution read_convolution(const ib_plan *plan) {
    const int64_t *input = plan->layouts[0].shape, *weight = plan->layouts[1].shape;
    const int64_t *out = plan->layouts[2].shape, *given = plan->attributes;
    return (convolution){.batch = input[0],
                         .inputs = input[1],
                         .outputs = out[1],
                         .groups = given[6],
                         .taps = weight[2] * weight[3],
                         .y = {input[2], out[2], weight[2], given[0], given[2], given[4]},
                         .x = {input[3], out[3], weight[3], given[1], given[3], given[5]}};
}

// One filter per channel. The channels then fill the vectors, which one group's outputs could not.
INLINE bool is_depthwise(const convolution *conv) {
    return conv->groups > 1 && conv->groups == conv->inputs && conv->groups == conv->outputs;
}

INLINE window_axis input_windows(const conv_axis *axis) {
    return (window_axis){.size = axis->input,
                         .windows = axis->out,
                         .step = axis->stride,
                         .origin = -axis->padding,
                         .extent = (axis->kernel - 1) * axis->dilation + 1};
}

// A weight's gradient is summed in a few shares, each over its own slabs, and a share's columns may
// be cut into blocks. The shares depend on the shape alone, so the order of the sum does too.
typedef struct {
    int64_t slabs, shares, columns, task_columns, column_blocks;
} weight_split;

typedef struct {
    int64_t share, first_slab, end_slab, column, columns;
} weight_task;

INLINE weight_split split_weight_work(int64_t slab_count, int64_t share_size, int64_t columns,
                                      bool may_cut_columns) {
    enum { MOST_SHARES = 16, BYTES_IN_ALL_SHARES = 2 << 20, FEWEST_COLUMNS = 3 * LANES };
    int64_t fitting = BYTES_IN_ALL_SHARES / (share_size * sizeof(real));
    int64_t shares = larger(1, smaller(smaller(slab_count, MOST_SHARES), fitting));
    if (shares > 1) shares -= shares % 2; // an odd one would leave a core idle at the end
    int64_t blocks = may_cut_columns ? divide_up(2 * ib_thread_count(), shares) : 1;
    int64_t task_columns =
        smaller(columns, larger(FEWEST_COLUMNS, round_up(divide_up(columns, blocks), LANES)));
    return (weight_split){slab_count, shares, columns, task_columns, divide_up(columns, task_columns)};
}

INLINE weight_task weight_task_at(const weight_split *split, int64_t task) {
    int64_t share = task / split->column_blocks, column = task % split->column_blocks * split->task_columns;
    return (weight_task){share, split->slabs * share / split->shares,
                         split->slabs * (share + 1) / split->shares, column,
                         smaller(split->task_columns, split->columns - column)};
}
