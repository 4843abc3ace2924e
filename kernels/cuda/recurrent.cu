// The sequential part of LSTM and GRU layers: at each step, one product for the whole batch and one kernel
// for the gates. See cpu/typed/recurrent.c for the plans, and for what each operand holds.
#include "product.cuh"

enum { PROJECTED, HIDDEN, CELL, WEIGHT, BIAS, STATES, KEPT, TO_PROJECTED, TO_HIDDEN, TO_CELL, TO_BIAS };
enum { INCOMING = PROJECTED, TO_RECURRENT = TO_CELL };

template <class real> struct recurrence {
    real *operands[TO_BIAS + 1];
    int64_t steps, batch, width;

    __host__ __device__ real *rows(int operand, int64_t step, int runs) const {
        return operands[operand] + step * batch * runs * width;
    }
};

// A thread's work: one unit of one sequence.
template <class real> struct unit {
    const recurrence<real> &job;
    int64_t sequence, index;

    __device__ unit(const recurrence<real> &whole, int64_t position)
        : job(whole), sequence(position / whole.width), index(position % whole.width) {}

    // Its number in one of a row's runs of `width` numbers, such as one gate.
    __device__ real &in(int operand, int64_t step, int runs = 1, int run = 0) const {
        return job.rows(operand, step, runs)[(sequence * runs + run) * job.width + index];
    }
    __device__ real bias(int gate) const {
        return job.operands[BIAS] ? job.operands[BIAS][gate * job.width + index] : 0;
    }
    __device__ real hidden_before(int64_t step) const { return step ? in(STATES, step - 1) : in(HIDDEN, 0); }
    __device__ real cell_before(int64_t step) const { return step ? in(KEPT, step - 1, 5, 4) : in(CELL, 0); }
};

template <class real> DEVICE real gate_of(real x) { return 1 / (1 + exp(-x)); }

// Each of these reads all that it needs before it writes, or every load would wait for the store before it.
#define STEP_KERNEL(name)                                                                                    \
    template <class real>                                                                                    \
    static __global__ void name(const __grid_constant__ recurrence<real> job, int64_t step)

STEP_KERNEL(lstm_step) {
    FOR_EACH_THREAD (i, job.batch * job.width) {
        unit<real> own(job, i);
        real sums[4];
        for (int g = 0; g < 4; g++)
            sums[g] = own.in(KEPT, step, 5, g) + own.bias(g) + own.in(PROJECTED, step, 4, g);
        real input = gate_of(sums[0]), forget = gate_of(sums[1]), candidate = tanh(sums[2]);
        real output = gate_of(sums[3]), cell = forget * own.cell_before(step) + input * candidate;
        real kept[5] = {input, forget, candidate, output, cell};
        for (int g = 0; g < 5; g++) own.in(KEPT, step, 5, g) = kept[g];
        own.in(STATES, step) = output * tanh(cell);
        if (step == job.steps - 1) own.in(STATES, job.steps) = cell;
    }
}

STEP_KERNEL(lstm_step_back) {
    bool is_last = step == job.steps - 1;
    FOR_EACH_THREAD (i, job.batch * job.width) {
        unit<real> own(job, i);
        real kept[5], to_bias[4];
        for (int g = 0; g < 5; g++) kept[g] = own.in(KEPT, step, 5, g);
        for (int g = 0; g < 4; g++) to_bias[g] = is_last ? 0 : own.in(TO_BIAS, 0, 4, g);
        auto [input, forget, candidate, output, cell] = kept;
        real squashed = tanh(cell), dh = own.in(INCOMING, step) + (is_last ? 0 : own.in(TO_HIDDEN, 0));
        real dc = (is_last ? own.in(INCOMING, job.steps) : own.in(TO_CELL, 0)) +
                  dh * output * (1 - squashed * squashed);
        real gates[4] = {dc * candidate * input * (1 - input),
                         dc * own.cell_before(step) * forget * (1 - forget),
                         dc * input * (1 - candidate * candidate), dh * squashed * output * (1 - output)};
        own.in(TO_CELL, 0) = dc * forget;
        for (int g = 0; g < 4; g++) {
            own.in(TO_PROJECTED, step, 4, g) = gates[g];
            own.in(TO_BIAS, 0, 4, g) = to_bias[g] + gates[g];
        }
    }
}

STEP_KERNEL(gru_step) {
    FOR_EACH_THREAD (i, job.batch * job.width) {
        unit<real> own(job, i);
        real from_state[3], from_input[3];
        for (int g = 0; g < 3; g++) {
            from_state[g] = own.in(KEPT, step, 4, g) + own.bias(g);
            from_input[g] = own.in(PROJECTED, step, 3, g);
        }
        real reset = gate_of(from_state[0] + from_input[0]), update = gate_of(from_state[1] + from_input[1]);
        real candidate = tanh(from_input[2] + reset * from_state[2]);
        own.in(STATES, step) = candidate + update * (own.hidden_before(step) - candidate);
        real kept[4] = {reset, update, from_state[2], candidate};
        for (int g = 0; g < 4; g++) own.in(KEPT, step, 4, g) = kept[g];
    }
}

STEP_KERNEL(gru_step_back) {
    FOR_EACH_THREAD (i, job.batch * job.width) {
        unit<real> own(job, i);
        real kept[4];
        for (int g = 0; g < 4; g++) kept[g] = own.in(KEPT, step, 4, g);
        auto [reset, update, from_state, candidate] = kept;
        real dh = own.in(INCOMING, step) + (step == job.steps - 1 ? 0 : own.in(TO_HIDDEN, 0));
        real dn = dh * (1 - update) * (1 - candidate * candidate);
        real gates[3] = {dn * from_state * reset * (1 - reset),
                         dh * (own.hidden_before(step) - candidate) * update * (1 - update), dn};
        for (int g = 0; g < 3; g++) {
            own.in(TO_PROJECTED, step, 3, g) = gates[g];
            own.in(TO_RECURRENT, step, 3, g) = g == 2 ? dn * reset : gates[g];
        }
        own.in(TO_HIDDEN, 0) = dh * update;
    }
}

template <class real> using step_kernel = void (*)(recurrence<real>, int64_t);

template <class real>
static recurrence<real> read_recurrence(const ib_plan *plan, void *const *operands, int last_operand) {
    recurrence<real> job = {{}, plan->attributes[0], plan->attributes[1], plan->attributes[2]};
    for (int i = 0; i <= last_operand; i++) job.operands[i] = (real *)operands[i];
    return job;
}

// Contiguous rows, one for each sequence, times the weight or its transpose.
template <class real> static product by_weight(const recurrence<real> &job, int gates, bool is_transposed) {
    product found;
    found.dtype = sizeof(real) == 8 ? IB_FLOAT64 : IB_FLOAT32;
    found.rows = job.batch, found.columns = job.width, found.depth = gates * job.width;
    found.right = {job.operands[WEIGHT], plain_axis(1), plain_axis(job.width)};
    if (is_transposed)
        std::swap(found.columns, found.depth), std::swap(found.right.lines, found.right.depths);
    found.left = {nullptr, plain_axis(found.depth), plain_axis(1)};
    return found;
}

template <class real>
static ib_status run_forward(ib_context *context, const recurrence<real> &job, int gates,
                             step_kernel<real> kernel) {
    product to_gates = by_weight(job, gates, true);
    to_gates.out_rows = plain_axis((gates + 1) * job.width);
    for (int64_t step = 0; step < job.steps; step++) {
        to_gates.left.data = step ? job.rows(STATES, step - 1, 1) : job.operands[HIDDEN];
        to_gates.out = job.rows(KEPT, step, gates + 1);
        TRY(multiply_matrices(context, to_gates));
        TRY(launch(context, kernel, thread_each(job.batch * job.width), job, step));
    }
    return IB_OK;
}

// The first step starts every sum afresh, so this may be run again if a product lacks scratch memory.
template <class real>
static ib_status run_backward(ib_context *context, const recurrence<real> &job, int gates,
                              step_kernel<real> kernel) {
    bool is_gru = gates == 3;
    product to_hidden = by_weight(job, gates, false);
    to_hidden.out = job.operands[TO_HIDDEN], to_hidden.out_rows = plain_axis(job.width);
    to_hidden.accumulates = is_gru;
    for (int64_t step = job.steps - 1; step >= 0; step--) {
        TRY(launch(context, kernel, thread_each(job.batch * job.width), job, step));
        to_hidden.left.data = job.rows(is_gru ? (int)TO_RECURRENT : TO_PROJECTED, step, gates);
        TRY(multiply_matrices(context, to_hidden));
    }
    return IB_OK;
}

FLOATING_KERNEL(lstm) {
    return run_forward(context, read_recurrence<real>(plan, operands, KEPT), 4, lstm_step<real>);
}

FLOATING_KERNEL(gru) {
    return run_forward(context, read_recurrence<real>(plan, operands, KEPT), 3, gru_step<real>);
}

FLOATING_KERNEL(lstm_gradient) {
    return run_backward(context, read_recurrence<real>(plan, operands, TO_BIAS), 4, lstm_step_back<real>);
}

FLOATING_KERNEL(gru_gradient) {
    return run_backward(context, read_recurrence<real>(plan, operands, TO_RECURRENT), 3, gru_step_back<real>);
}
