// The sequential part of LSTM and GRU layers. The inputs' share of every gate is one large product,
// made beforehand. Sequences don't depend on each other, so a task takes a few through all the steps
// and threads never wait for one another.
// Everything is contiguous, with time first. Attributes: steps, batch, width.
#include "product.h"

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

// Odd steps take the panels in reverse, so a weight too large for the cache starts with the part that is in
// it.
static void times_weight(const recurrent_job *job, int64_t step, real *out, const real *left, int64_t count,
                         const real *bias, bool accumulate) {
    int64_t panels =
        larger(1, divide_up(job->columns - LANES, PANEL)); // a last lone vector joins its neighbour
    for (int64_t turn = 0; turn < panels; turn++) {
        int64_t panel = step % 2 ? panels - 1 - turn : turn, column = panel * PANEL;
        multiply(&(product){.rows = count,
                            .columns = panel < panels - 1 ? PANEL : job->columns - column,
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
    pack_panels(job.panels, job.weight, job.depth, job.columns, NULL, job.backward ? job.width : 1,
                job.backward ? 1 : job.width);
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

#define SIGMOID(x) (1 / (1 + FAST(exp, -(x))))

// `states` is (steps + 1, batch, width): every hidden state, then the last cell. `kept` has what backward
// needs: the input, forget, candidate and output gates, and the cell.
enum { PROJECTED, HIDDEN, CELL, WEIGHT, BIAS, STATES, KEPT };

INLINE const real *cell_before(const recurrent_job *job, int64_t step, int64_t sequence) {
    return step ? row_of(job, KEPT, step - 1, sequence, 5) + 4 * job->width
                : row_of(job, CELL, 0, sequence, 1);
}

static void lstm_step(const recurrent_job *job, int64_t step, int64_t first, int64_t count) {
    int64_t w = job->width;
    const real *before = step ? row_of(job, STATES, step - 1, first, 1) : row_of(job, HIDDEN, 0, first, 1);
    times_weight(job, step, row_of(job, KEPT, step, first, 5), before, count, job->operands[BIAS], false);
    for (int64_t s = first; s < first + count; s++) {
        const real *x = row_of(job, PROJECTED, step, s, 4), *old = cell_before(job, step, s);
        real *g = row_of(job, KEPT, step, s, 5), *cell = g + 4 * w, *hidden = row_of(job, STATES, step, s, 1);
        VECTORISED
        for (int64_t i = 0; i < 2 * w; i++) g[i] = SIGMOID(g[i] + x[i]);
        VECTORISED
        for (int64_t i = 2 * w; i < 3 * w; i++) g[i] = FAST(tanh, g[i] + x[i]);
        VECTORISED
        for (int64_t i = 3 * w; i < 4 * w; i++) g[i] = SIGMOID(g[i] + x[i]);
        VECTORISED
        for (int64_t i = 0; i < w; i++) {
            cell[i] = g[w + i] * old[i] + g[i] * g[2 * w + i];
            hidden[i] = g[3 * w + i] * FAST(tanh, cell[i]);
        }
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
    int64_t w = job->width;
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
        VECTORISED
        for (int64_t i = 0; i < w; i++) {
            real input = g[i], forget = g[w + i], candidate = g[2 * w + i], output = g[3 * w + i];
            real squashed = FAST(tanh, cell[i]), dh = on_hidden[i] + to_hidden[i];
            real dc = to_cell[i] + dh * output * (1 - squashed * squashed);
            to[i] = dc * candidate * input * (1 - input);
            to[w + i] = dc * old[i] * forget * (1 - forget);
            to[2 * w + i] = dc * input * (1 - candidate * candidate);
            to[3 * w + i] = dh * squashed * output * (1 - output);
            to_cell[i] = dc * forget;
        }
        VECTORISED
        for (int64_t i = 0; i < 4 * w; i++) to_bias[i] += to[i];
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
    int64_t w = job->width;
    const real *old = step ? row_of(job, STATES, step - 1, first, 1) : row_of(job, HIDDEN, 0, first, 1);
    times_weight(job, step, row_of(job, KEPT, step, first, 4), old, count, job->operands[BIAS], false);
    for (int64_t s = first; s < first + count; s++, old += w) {
        const real *x = row_of(job, PROJECTED, step, s, 3);
        real *g = row_of(job, KEPT, step, s, 4), *hidden = row_of(job, STATES, step, s, 1);
        VECTORISED
        for (int64_t i = 0; i < 2 * w; i++) g[i] = SIGMOID(g[i] + x[i]);
        VECTORISED
        for (int64_t i = 0; i < w; i++) {
            real candidate = g[3 * w + i] = FAST(tanh, x[2 * w + i] + g[i] * g[2 * w + i]);
            hidden[i] = candidate + g[w + i] * (old[i] - candidate);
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
    int64_t w = job->width;
    for (int64_t s = first; s < first + count; s++) {
        const real *g = row_of(job, KEPT, step, s, 4), *incoming = row_of(job, INCOMING, step, s, 1);
        const real *old = step ? row_of(job, STATES, step - 1, s, 1) : row_of(job, HIDDEN, 0, s, 1);
        real *to = row_of(job, TO_PROJECTED, step, s, 3), *recurrent = row_of(job, TO_RECURRENT, step, s, 3);
        real *to_hidden = row_of(job, TO_HIDDEN, 0, s, 1);
        if (step == job->steps - 1) memset(to_hidden, 0, w * sizeof(real));
        VECTORISED
        for (int64_t i = 0; i < w; i++) {
            real reset = g[i], update = g[w + i], candidate = g[3 * w + i], dh = incoming[i] + to_hidden[i];
            real dn = to[2 * w + i] = dh * (1 - update) * (1 - candidate * candidate);
            recurrent[i] = to[i] = dn * g[2 * w + i] * reset * (1 - reset);
            recurrent[w + i] = to[w + i] = dh * (old[i] - candidate) * update * (1 - update);
            recurrent[2 * w + i] = dn * reset;
            to_hidden[i] = dh * update;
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
