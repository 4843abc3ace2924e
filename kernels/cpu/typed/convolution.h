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
