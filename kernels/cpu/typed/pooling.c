// Max and average pooling, with the channels across the vectors' lanes.
// Layouts: input (N, C, H, W) and out (N, C, H', W'), both channels-last in memory.
// Attributes: kernel, stride, padding and dilation, each for y and then x; whether an average counts
// the padding; a divisor to use instead, or 0. A kernel of 0 asks for adaptive windows.
#include "real.h"

typedef struct {
    int64_t input, out, kernel, stride, padding, dilation;
} pool_axis;

// `count` positions, `step` apart. `padded` is its length with the padding.
typedef struct {
    int64_t first, count, step, padded;
} window_side;

typedef struct pool_job pool_job;
typedef struct {
    window_side y, x;
    int64_t image, out; // offsets: of the image on the input's side, and of the output pixel
    bool is_alone;      // no other window has any of its positions
} window;

struct pool_job {
    pool_axis y, x;
    int64_t batch, channels, counts_padding, divisor;
    real *input, *out; // or their gradients
    lane_integer *positions;
    int64_t rows_per_task;
    const chain *epilogue;
};

INLINE window_side side_at(const pool_axis *axis, int64_t place, bool halving) {
    if (halving) return (window_side){2 * place, 2, 1, 2};
    if (!axis->kernel) {
        int64_t first = place * axis->input / axis->out,
                end = divide_up((place + 1) * axis->input, axis->out);
        return (window_side){first, end - first, 1, end - first};
    }
    int64_t first = place * axis->stride - axis->padding,
            end = first + (axis->kernel - 1) * axis->dilation + 1;
    int64_t padded = smaller(end, axis->input + axis->padding) - first; // ceil_mode's overhang never counts
    if (first < 0) first += round_up(-first, axis->dilation);
    int64_t length = larger(0, smaller(end, axis->input) - first);
    return (window_side){first, axis->dilation > 1 ? divide_up(length, axis->dilation) : length,
                         axis->dilation, padded};
}

#define FOR_POSITIONS(job, w)                                                                                \
    for (int64_t i = 0; i < (w)->y.count; i++)                                                               \
        for (int64_t j = 0, position = ((w)->y.first + i * (w)->y.step) * (job)->x.input + (w)->x.first;     \
             j < (w)->x.count; j++, position += (w)->x.step)

INLINE real *pixel(const pool_job *job, const window *w, int64_t position, int64_t channel) {
    real *at = job->input + w->image + position * job->channels + channel;
    if (w->is_alone) prefetch(at + 2 * job->x.input * job->channels, 1); // for the window below
    return at;
}

INLINE void add_share(const window *w, real *to, vector share, int64_t lanes) {
    store_first(to, (w->is_alone ? splat(0) : load_first(to, lanes)) + share, lanes);
}

INLINE void take_maximum(const pool_job *job, const window *w, int64_t c, int64_t lanes) {
    vector best = splat(_Generic((real)0, int64_t: INT64_MIN, default: -INFINITY));
    mask where = (mask){0} + (lane_integer)(w->y.first * job->x.input + w->x.first);
    FOR_POSITIONS (job, w) {
        vector value = load_first(pixel(job, w, position, c), lanes);
        mask wins = (mask)(value > best) | is_nan(value);
        best = choose(wins, value, best);
        where = (wins & (lane_integer)position) | (~wins & where);
    }
    store_first(job->out + w->out + c, best, lanes);
    store_first(job->positions + w->out + c, (vector)where, lanes);
}

INLINE void spread_to_maximum(const pool_job *job, const window *w, int64_t c, int64_t lanes) {
    vector gradient = load_first(job->out + w->out + c, lanes);
    mask where = (mask)load_first(job->positions + w->out + c, lanes);
    FOR_POSITIONS (job, w) {
        vector share = choose((mask)(where == (lane_integer)position), gradient, splat(0));
        add_share(w, pixel(job, w, position, c), share, lanes);
    }
}

INLINE real divisor_of(const pool_job *job, const window *w) {
    if (job->divisor) return (real)job->divisor;
    return (real)(job->counts_padding ? w->y.padded * w->x.padded : w->y.count * w->x.count);
}

INLINE void take_average(const pool_job *job, const window *w, int64_t c, int64_t lanes) {
    vector total = splat(0);
    window row = *w; // by rows, so that a large window stays accurate
    row.y.count = 1;
    for (int64_t left = w->y.count; left > 0; left--, row.y.first++) {
        vector sum = splat(0);
        FOR_POSITIONS (job, &row) sum += load_first(pixel(job, w, position, c), lanes);
        total += sum;
    }
    store_first(job->out + w->out + c, total / divisor_of(job, w), lanes);
}

INLINE void spread_evenly(const pool_job *job, const window *w, int64_t c, int64_t lanes) {
    vector share = load_first(job->out + w->out + c, lanes) / divisor_of(job, w);
    FOR_POSITIONS (job, w) add_share(w, pixel(job, w, position, c), share, lanes);
}

typedef void window_action(const pool_job *job, const window *w, int64_t channel, int64_t lanes);

INLINE bool halves(const pool_axis *axis) {
    return axis->kernel == 2 && axis->stride == 2 && axis->dilation == 1 && !axis->padding &&
           2 * axis->out <= axis->input;
}

// Rows are counted through the whole batch. Windows overlap, so a task that spreads has whole images.
// With a constant `halving`, the commonest windows, 2x2 side by side, get loops of their own that unroll.
INLINE void visit_rows(const pool_job *shared, int64_t task, window_action *act, bool spreads,
                       const bool halving) {
    const pool_job job = *shared; // a private copy, which the stores below can't be thought to change
    int64_t image_size = job.y.input * job.x.input * job.channels;
    int64_t end = smaller((task + 1) * job.rows_per_task, job.batch * job.y.out);
    bool covered = halving && job.y.input % 2 == 0 && job.x.input % 2 == 0;
    for (int64_t row = task * job.rows_per_task; row < end; row++) {
        window w = {.y = side_at(&job.y, row % job.y.out, halving),
                    .image = row / job.y.out * image_size,
                    .is_alone = halving};
        if (spreads && !covered && row % job.y.out == 0)
            memset(job.input + w.image, 0, image_size * sizeof(real));
        for (int64_t column = 0, c; column < job.x.out; column++) {
            w.x = side_at(&job.x, column, halving);
            w.out = (row * job.x.out + column) * job.channels;
            for (c = 0; c + LANES <= job.channels; c += LANES) act(&job, &w, c, LANES);
            if (c < job.channels) act(&job, &w, c, job.channels - c);
        }
        int64_t small_row = job.x.out * job.channels, large_rows = 2 * job.x.input * job.channels;
        if (!spreads)
            finish(job.epilogue, row * small_row, small_row, 1, 0);
        else if (covered)
            finish(job.epilogue, row * large_rows, large_rows, 1, 0);
        else if ((row + 1) % job.y.out == 0)
            finish(job.epilogue, w.image, image_size, 1, 0);
    }
}

static ib_status pool(ib_context *context, const ib_plan *plan, tasks work, bool spreads, void *input,
                      void *out, void *positions) {
    const int64_t *large = plan->layouts[0].shape, *small = plan->layouts[1].shape, *given = plan->attributes;
    pool_job job = {.y = {large[2], small[2], given[0], given[2], given[4], given[6]},
                    .x = {large[3], small[3], given[1], given[3], given[5], given[7]},
                    .batch = large[0],
                    .channels = large[1],
                    .counts_padding = given[8],
                    .divisor = given[9],
                    .input = input,
                    .out = out,
                    .positions = positions,
                    .epilogue = take_epilogue(context)};
    job.rows_per_task = divide_up(TASK_ELEMENTS * job.y.out, job.y.input * job.x.input * job.channels);
    if (spreads) job.rows_per_task = round_up(job.rows_per_task, job.y.out);
    work.job = &job;
    work.count = divide_up(job.batch * job.y.out, job.rows_per_task);
    return run_tasks(context, work);
}

#define POOLING(name, act, spreads, input, out, positions)                                                   \
    static void name##_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {                \
        const pool_job *job = opaque;                                                                        \
        if (halves(&job->y) && halves(&job->x))                                                              \
            visit_rows(job, task, act, spreads, true);                                                       \
        else                                                                                                 \
            visit_rows(job, task, act, spreads, false);                                                      \
    }                                                                                                        \
    KERNEL(TYPED(name)) {                                                                                    \
        return pool(context, plan, (tasks){.run = name##_task}, spreads, input, out, positions);             \
    }

// Operands: input, out, and the position of each maximum within its image.
POOLING(max_pool, take_maximum, false, operands[0], operands[1], operands[2])
// Operands: the output's gradient, those positions, and the input's gradient.
POOLING(max_pool_gradient, spread_to_maximum, true, operands[2], operands[0], operands[1])
// Operands: input, out.
POOLING(avg_pool, take_average, false, operands[0], operands[1], NULL)
// Operands: the output's gradient, and the input's.
POOLING(avg_pool_gradient, spread_evenly, true, operands[1], operands[0], NULL)
