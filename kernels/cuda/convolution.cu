// Convolution and its two gradients, each as a product whose left factor is the windows of an image. A group
// is one of the product's matrices. See cpu/typed/convolution.h for the plan, and inbook/backend/cudnn for
// what runs instead where it can.
#include <numeric>

#include "product.cuh"

struct conv_axis {
    int64_t input, out, kernel, stride, padding, dilation;
};

struct convolution {
    int64_t batch, inputs, outputs, groups, group_inputs, group_outputs, taps;
    conv_axis y, x;
};

static convolution read_convolution(const ib_plan *plan) {
    const int64_t *input = plan->layouts[0].shape, *weight = plan->layouts[1].shape;
    const int64_t *out = plan->layouts[2].shape, *given = plan->attributes;
    return {input[0],
            input[1],
            out[1],
            given[6],
            weight[1],
            out[1] / given[6],
            weight[2] * weight[3],
            {input[2], out[2], weight[2], given[0], given[2], given[4]},
            {input[3], out[3], weight[3], given[1], given[3], given[5]}};
}

// A batch of channels-last images.
struct images {
    int64_t height, width, channels;

    spot at(int64_t y, int64_t x) const { return {(y * width + x) * channels, y, x}; }

    // Some pixels of each image, evenly spaced.
    axis pixels(int64_t down, int64_t across, int64_t y_step = 1, int64_t x_step = 1) const {
        return {{at(0, x_step), at(y_step, 0), {height * width * channels}}, across, down};
    }

    // What a filter sees: some channels at each of its taps.
    axis window(int64_t seen, int64_t across, int64_t y_step, int64_t x_step) const {
        return {{{1}, at(0, x_step), at(y_step, 0)}, seen, across};
    }
};

// The input's windows as the left factor, with a row for each pixel of the output.
static product over_windows(const convolution &conv, ib_dtype dtype, const void *input) {
    images in = {conv.y.input, conv.x.input, conv.inputs};
    product job;
    job.dtype = dtype, job.matrices = conv.groups, job.columns = conv.group_outputs;
    job.rows = conv.batch * conv.y.out * conv.x.out, job.depth = conv.group_inputs * conv.taps;
    job.left = {input, in.pixels(conv.y.out, conv.x.out, conv.y.stride, conv.x.stride),
                in.window(conv.group_inputs, conv.x.kernel, conv.y.dilation, conv.x.dilation),
                plain_walk(conv.groups, conv.group_inputs)};
    job.origin = in.at(-conv.y.padding, -conv.x.padding), job.height = in.height, job.width = in.width;
    return job;
}

// One filter's weights, in the order of a window.
static axis filter_axis(const convolution &conv) {
    return {{{conv.taps}, {1}, {conv.x.kernel}}, conv.group_inputs, conv.x.kernel};
}

// Operands: input, weight, bias or NULL, out.
PRODUCT_KERNEL(convolution) {
    convolution conv = read_convolution(plan);
    product job = over_windows(conv, plan->layouts[2].dtype, operands[0]);
    job.right = {operands[1], plain_axis(job.depth), filter_axis(conv),
                 plain_walk(conv.groups, conv.group_outputs * job.depth)};
    job.bias = operands[2], job.out = operands[3], job.out_rows = plain_axis(conv.outputs);
    job.out_matrix_step = job.bias_matrix_step = conv.group_outputs;
    return multiply_by_tiles(context, job);
}

// Operands: the output's gradient, input, the weight's gradient. The windows' rows and depths change places.
PRODUCT_KERNEL(convolution_weight_gradient) {
    convolution conv = read_convolution(plan);
    product job = over_windows(conv, plan->layouts[1].dtype, operands[1]);
    std::swap(job.rows, job.depth), std::swap(job.left.lines, job.left.depths);
    job.right = {operands[0], plain_axis(1), plain_axis(conv.outputs),
                 plain_walk(conv.groups, conv.group_outputs)};
    job.out = operands[2], job.out_rows = filter_axis(conv);
    job.out_column_step = job.rows, job.out_matrix_step = conv.group_outputs * job.rows;
    return multiply_by_tiles(context, job);
}

// The input's positions that are a stride apart, from `first` on, are all reached by the same taps.
struct phase {
    int64_t positions, taps, first_tap, tap_step;
    int64_t origin, step; // the output position that the first tap leads to, and how each next one differs
};

static phase phase_at(const conv_axis &along, int64_t first) {
    int64_t common = std::gcd(along.stride, along.dilation), tap_step = along.stride / common;
    int64_t positions = divide_up(along.input - first, along.stride);
    for (int64_t tap = 0; tap < smaller(along.kernel, tap_step); tap++) {
        int64_t reach = first + along.padding - tap * along.dilation;
        if (reach % along.stride == 0)
            return {positions,
                    divide_up(along.kernel - tap, tap_step),
                    tap,
                    tap_step,
                    reach / along.stride,
                    -along.dilation / common};
    }
    return {positions, 0, 0, 0, 0, 0};
}

// Operands: the output's gradient, weight, the input's gradient. Each phase is a dense convolution.
PRODUCT_KERNEL(convolution_input_gradient) {
    convolution conv = read_convolution(plan);
    images in = {conv.y.input, conv.x.input, conv.inputs}, out = {conv.y.out, conv.x.out, conv.outputs};
    int64_t filter_size = conv.group_inputs * conv.taps;
    product job;
    job.dtype = plan->layouts[0].dtype, job.matrices = conv.groups, job.height = out.height;
    job.width = out.width, job.out_matrix_step = job.columns = conv.group_inputs;
    for (int64_t first_y = 0; first_y < smaller(conv.y.stride, in.height); first_y++)
        for (int64_t first_x = 0; first_x < smaller(conv.x.stride, in.width); first_x++) {
            phase y = phase_at(conv.y, first_y), x = phase_at(conv.x, first_x);
            job.rows = conv.batch * y.positions * x.positions;
            job.depth = conv.group_outputs * y.taps * x.taps;
            job.left = {operands[0], out.pixels(y.positions, x.positions),
                        out.window(conv.group_outputs, x.taps, y.step, x.step),
                        plain_walk(conv.groups, conv.group_outputs)};
            job.origin = out.at(y.origin, x.origin);
            axis taps = {
                {{filter_size}, {x.tap_step}, {y.tap_step * conv.x.kernel}}, conv.group_outputs, x.taps};
            job.right = {advanced(operands[1], job.dtype, y.first_tap * conv.x.kernel + x.first_tap),
                         plain_axis(conv.taps), taps,
                         plain_walk(conv.groups, conv.group_outputs * filter_size)};
            job.out = advanced(operands[2], job.dtype, in.at(first_y, first_x).offset);
            job.out_rows = in.pixels(y.positions, x.positions, conv.y.stride, conv.x.stride);
            TRY(multiply_by_tiles(context, job));
        }
    return IB_OK;
}

// For after cuDNN. Layout: channels-last images. Operands: bias, the images.
KERNEL(add_bias) {
    const ib_layout *out = plan->layouts;
    return spread_bias(context, out->dtype, operands[1], operands[0], element_count(out) / out->shape[1],
                       out->shape[1], true);
}
