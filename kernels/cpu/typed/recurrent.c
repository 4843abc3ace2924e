// The sequential part of LSTM and GRU layers. The inputs' share of every gate is one large product,
// made beforehand. Sequences don't depend on each other, so a task takes a few through all the steps
// and threads never wait for one another.
// Everything is contiguous, with time first. Attributes: steps, batch, width.
#include "product.h"
#include "rows.h"

enum { MOST_SEQUENCES = 2 * TILE_ROWS_MULTIPLE };

typedef struct recurrent_job recurrent_job;
struct recurrent_job {
    void (*advance)(const recurrent_job *, int64_t step, int64_t first, int64_t count);
    void *const *operands;
    int64_t steps, batch, width, gates, task_sequences;
    bool backward;
    // Forward multiplies a state by the weight's transpose; backward, the gates' gradient by the weight.
    int64_t depth, columns, *depths, left_rows[MOST_SEQUENCES], out_rows[MOST_SEQUENCES];
    const real *weight;
    real *panels;
};

// Row `sequence` at a step, in an operand whose rows are `widths` times the width.
INLINE real *row_of(const recurrent_job *job, int operand, int64_t step, int64_t sequence, int widths) {
    return (real *)job->operands[operand] + (step * job->batch + sequence) * widths * job->width;
}

static int64_t panel_count(const recurrent_job *job) {
    return larger(1, divide_up(job->columns - LANES, PANEL)); // a last lone vector joins its neighbour
}

static int64_t panel_columns(const recurrent_job *job, int64_t panel) {
    return panel < panel_count(job) - 1 ? PANEL : job->columns - panel * PANEL;
}

static void pack_task(const void *opaque, int64_t panel, MAYBE_UNUSED void *workspace) {
    const recurrent_job *job = opaque;
    int64_t column = panel * PANEL, column_step = job->backward ? 1 : job->width;
    pack_panels(job->panels + column * job->depth, job->weight + column * column_step, job->depth,
                panel_columns(job, panel), NULL, job->backward ? job->width : 1, column_step);
}

// Odd steps take the panels in reverse, so a weight too large for the cache starts with the part still in it.
static void times_weight(const recurrent_job *job, int64_t step, real *out, const real *left, int64_t count,
                         const real *bias, bool accumulate) {
    for (int64_t turn = 0, panels = panel_count(job); turn < panels; turn++) {
        int64_t panel = step % 2 ? panels - 1 - turn : turn, column = panel * PANEL;
        multiply(&(product){.rows = count,
                            .columns = panel_columns(job, panel),
                            .depth = job->depth,
                            .left = left,
                            .left_rows = job->left_rows,
                            .left_depths = job->depths,
                            .panels = job->panels + column * job->depth,
                            .out = out + column,
                            .out_rows = job->out_rows,
                            .bias = bias ? bias + column : NULL,
                            .accumulate = accumulate});
    }
}

static void sequences_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const recurrent_job *job = opaque;
    int64_t first = task * job->task_sequences, count = smaller(job->task_sequences, job->batch - first);
    for (int64_t turn = 0; turn < job->steps; turn++)
        job->advance(job, job->backward ? job->steps - 1 - turn : turn, first, count);
}

static ib_status recur(ib_context *context, const ib_plan *plan, recurrent_job job) {
    job.steps = plan->attributes[0], job.batch = plan->attributes[1], job.width = plan->attributes[2];
    job.depth = job.width * (job.backward ? job.gates : 1);
    job.columns = job.width * (job.backward ? 1 : job.gates);
    job.panels = scratch(context, packed_size(job.depth, job.columns) * sizeof(real));
    job.depths = scratch(context, job.depth * sizeof(int64_t));
    if (!job.panels || !job.depths) return IB_OUT_OF_MEMORY;
    run_tasks(context, (tasks){.run = pack_task, .job = &job, .count = panel_count(&job)});
    fill_multiples(job.depths, job.depth, 1);
    fill_multiples(job.left_rows, MOST_SEQUENCES, job.depth);
    fill_multiples(job.out_rows, MOST_SEQUENCES, job.backward ? job.width : (job.gates + 1) * job.width);
    job.task_sequences =
        even_part(job.batch, smaller(MOST_SEQUENCES, larger(6, divide_up(job.batch, ib_thread_count()))));
    return run_tasks(context, (tasks){.run = sequences_task,
                                      .job = &job,
                                      .count = divide_up(job.batch, job.task_sequences),
                                      .flush_denormals = true});
}

BY_LANES(sigmoid, logistic)
BY_LANES(squash, tanh)

// The loops below take a vector of units at a time, from unit i of w. GET(row, n) is their part of the
// row's nth run of w numbers, such as one gate. Scalar code for the last few would cost as much as the rest.
#define FOR_UNITS for (int64_t i = 0; i < w; i += LANES)
#define GET(row, n) load_first((row) + (n) * w + i, w - i)
#define PUT(row, n, value) store_first((row) + (n) * w + i, value, w - i)
// Asks for the same units of the next step's row, which arrive while the weight is multiplied.
#define FETCH(row, row_widths, runs)                                                                         \
    for (int n = 0; n < (runs); n++) prefetch((row) + ((row_widths) * next_step + n) * w + i, 1)

// `states` is (steps + 1, batch, width): every hidden state, then the last cell. `kept` has what backward
// needs: the input, forget, candidate and output gates, and the cell.
enum { PROJECTED, HIDDEN, CELL, WEIGHT, BIAS, STATES, KEPT };

INLINE const real *cell_before(const recurrent_job *job, int64_t step, int64_t sequence) {
    return step ? row_of(job, KEPT, step - 1, sequence, 5) + 4 * job->width
                : row_of(job, CELL, 0, sequence, 1);
}

static void lstm_step(const recurrent_job *job, int64_t step, int64_t first, int64_t count) {
    int64_t w = job->width, next_step = job->batch;
    const real *before = step ? row_of(job, STATES, step - 1, first, 1) : row_of(job, HIDDEN, 0, first, 1);
    times_weight(job, step, row_of(job, KEPT, step, first, 5), before, count, job->operands[BIAS], false);
    for (int64_t s = first; s < first + count; s++) {
        const real *x = row_of(job, PROJECTED, step, s, 4), *old = cell_before(job, step, s);
        real *g = row_of(job, KEPT, step, s, 5), *cell = g + 4 * w, *hidden = row_of(job, STATES, step, s, 1);
        FOR_UNITS {
            FETCH(x, 4, 4);
            FETCH(cell, 5, 1);
            FETCH(hidden, 1, 1);
            vector input = sigmoid(GET(g, 0) + GET(x, 0)), forget = sigmoid(GET(g, 1) + GET(x, 1));
            vector candidate = squash(GET(g, 2) + GET(x, 2)), output = sigmoid(GET(g, 3) + GET(x, 3));
            PUT(cell, 0, forget * GET(old, 0) + input * candidate);
            PUT(g, 0, input), PUT(g, 1, forget), PUT(g, 2, candidate), PUT(g, 3, output);
        }
        FOR_UNITS PUT(hidden, 0, GET(g, 3) * squash(GET(cell, 0)));
        if (step == job->steps - 1) copy_reals(row_of(job, STATES, job->steps, s, 1), cell, w);
    }
}

KERNEL(TYPED(lstm)) {
    return recur(
        context, plan,
        (recurrent_job){.advance = lstm_step, .operands = operands, .gates = 4, .weight = operands[WEIGHT]});
}

// Backward has the states' gradient in place of `projected`, and no bias. It writes the gradients of
// `projected`, of the first hidden state, and of the first cell; those two carry the sums between steps.
// Last is each sequence's share of the bias's gradient, summed while the gates are in the cache.
enum { INCOMING = PROJECTED, TO_PROJECTED = KEPT + 1, TO_HIDDEN, TO_CELL, TO_BIAS };

static void lstm_step_back(const recurrent_job *job, int64_t step, int64_t first, int64_t count) {
    int64_t w = job->width, next_step = -job->batch;
    for (int64_t s = first; s < first + count; s++) {
        const real *g = row_of(job, KEPT, step, s, 5), *cell = g + 4 * w, *old = cell_before(job, step, s);
        const real *on_hidden = row_of(job, INCOMING, step, s, 1);
        real *to = row_of(job, TO_PROJECTED, step, s, 4), *to_hidden = row_of(job, TO_HIDDEN, 0, s, 1),
             *to_cell = row_of(job, TO_CELL, 0, s, 1), *to_bias = row_of(job, TO_BIAS, 0, s, 4);
        if (step == job->steps - 1) {
            memset(to_hidden, 0, w * sizeof(real));
            memset(to_bias, 0, 4 * w * sizeof(real));
            copy_reals(to_cell, row_of(job, INCOMING, job->steps, s, 1), w);
        }
        FOR_UNITS {
            FETCH(g, 5, 4);
            FETCH(old, 5, 1);
            FETCH(on_hidden, 1, 1);
            FETCH(to, 4, 4);
            vector input = GET(g, 0), forget = GET(g, 1), candidate = GET(g, 2), output = GET(g, 3);
            vector squashed = squash(GET(cell, 0)), dh = GET(on_hidden, 0) + GET(to_hidden, 0);
            vector dc = GET(to_cell, 0) + dh * output * (1 - squashed * squashed);
            vector gates[4] = {dc * candidate * input * (1 - input), dc * GET(old, 0) * forget * (1 - forget),
                               dc * input * (1 - candidate * candidate),
                               dh * squashed * output * (1 - output)};
            PUT(to_cell, 0, dc * forget);
            UNROLLED
            for (int n = 0; n < 4; n++) PUT(to, n, gates[n]), PUT(to_bias, n, GET(to_bias, n) + gates[n]);
        }
    }
    times_weight(job, step, row_of(job, TO_HIDDEN, 0, first, 1), row_of(job, TO_PROJECTED, step, first, 4),
                 count, NULL, false);
}

KERNEL(TYPED(lstm_gradient)) {
    return recur(context, plan,
                 (recurrent_job){.advance = lstm_step_back,
                                 .operands = operands,
                                 .gates = 4,
                                 .weight = operands[WEIGHT],
                                 .backward = true});
}

// The operands are the LSTM's, with no cell, and `states` holds the hidden ones alone. `kept` has
// the reset and update gates, the hidden state's share of the candidate, and the candidate.
static void gru_step(const recurrent_job *job, int64_t step, int64_t first, int64_t count) {
    int64_t w = job->width, next_step = job->batch;
    const real *old = step ? row_of(job, STATES, step - 1, first, 1) : row_of(job, HIDDEN, 0, first, 1);
    times_weight(job, step, row_of(job, KEPT, step, first, 4), old, count, job->operands[BIAS], false);
    for (int64_t s = first; s < first + count; s++, old += w) {
        const real *x = row_of(job, PROJECTED, step, s, 3);
        real *g = row_of(job, KEPT, step, s, 4), *hidden = row_of(job, STATES, step, s, 1);
        FOR_UNITS {
            FETCH(x, 3, 3);
            FETCH(hidden, 1, 1);
            vector reset = sigmoid(GET(g, 0) + GET(x, 0)), update = sigmoid(GET(g, 1) + GET(x, 1));
            vector candidate = squash(GET(x, 2) + reset * GET(g, 2));
            PUT(hidden, 0, candidate + update * (GET(old, 0) - candidate));
            PUT(g, 0, reset), PUT(g, 1, update), PUT(g, 3, candidate);
        }
    }
}

KERNEL(TYPED(gru)) {
    return recur(
        context, plan,
        (recurrent_job){.advance = gru_step, .operands = operands, .gates = 3, .weight = operands[WEIGHT]});
}

// The reset gate scales only the hidden state's share, so that has a gradient of its own: the last operand.
enum { TO_RECURRENT = TO_CELL };

static void gru_step_back(const recurrent_job *job, int64_t step, int64_t first, int64_t count) {
    int64_t w = job->width, next_step = -job->batch;
    for (int64_t s = first; s < first + count; s++) {
        const real *g = row_of(job, KEPT, step, s, 4), *incoming = row_of(job, INCOMING, step, s, 1);
        const real *old = step ? row_of(job, STATES, step - 1, s, 1) : row_of(job, HIDDEN, 0, s, 1);
        real *to = row_of(job, TO_PROJECTED, step, s, 3), *recurrent = row_of(job, TO_RECURRENT, step, s, 3);
        real *to_hidden = row_of(job, TO_HIDDEN, 0, s, 1);
        if (step == job->steps - 1) memset(to_hidden, 0, w * sizeof(real));
        FOR_UNITS {
            FETCH(g, 4, 4);
            FETCH(old, 1, 1);
            FETCH(incoming, 1, 1);
            FETCH(to, 3, 3);
            FETCH(recurrent, 3, 3);
            vector reset = GET(g, 0), update = GET(g, 1), candidate = GET(g, 3);
            vector dh = GET(incoming, 0) + GET(to_hidden, 0),
                   dn = dh * (1 - update) * (1 - candidate * candidate);
            vector dr = dn * GET(g, 2) * reset * (1 - reset),
                   dz = dh * (GET(old, 0) - candidate) * update * (1 - update);
            PUT(to, 0, dr), PUT(to, 1, dz), PUT(to, 2, dn);
            PUT(recurrent, 0, dr), PUT(recurrent, 1, dz), PUT(recurrent, 2, dn * reset);
            PUT(to_hidden, 0, dh * update);
        }
    }
    times_weight(job, step, row_of(job, TO_HIDDEN, 0, first, 1), row_of(job, TO_RECURRENT, step, first, 3),
                 count, NULL, true);
}

KERNEL(TYPED(gru_gradient)) {
    return recur(context, plan,
                 (recurrent_job){.advance = gru_step_back,
                                 .operands = operands,
                                 .gates = 3,
                                 .weight = operands[WEIGHT],
                                 .backward = true});
}
