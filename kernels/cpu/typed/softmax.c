// Softmax along contiguous rows. Operands: input, out. Attributes: rows, length.
#include "rows.h"

typedef struct {
    const real *input;
    real *out;
    int64_t length;
} softmax_job;

static void softmax_row(const void *opaque, int64_t row, MAYBE_UNUSED void *workspace) {
    const softmax_job job = *(const softmax_job *)opaque;
    const real *input = job.input + row * job.length;
    real *out = job.out + row * job.length;
    real scale = (real)(1 / exponentiate(out, input, job.length, row_maximum(input, job.length)));
    int64_t length = job.length;
    FOR_PARTS SET_PART(out, PART(out) * scale);
}

static void log_softmax_row(const void *opaque, int64_t row, MAYBE_UNUSED void *workspace) {
    const softmax_job job = *(const softmax_job *)opaque;
    const real *input = job.input + row * job.length;
    real *out = job.out + row * job.length, top = row_maximum(input, job.length);
    real log_sum = (real)log_sum_exp(out, input, job.length, top);
    for (int64_t i = 0; i < job.length; i++) out[i] = (input[i] - top) - log_sum;
}

static ib_status each_row(ib_context *context, const ib_plan *plan, void *const *operands,
                          void (*visit)(const void *, int64_t, void *)) {
    softmax_job job = {operands[0], operands[1], plan->attributes[1]};
    return run_rows(
        context, (row_work){.visit = visit, .job = &job, .rows = plan->attributes[0], .length = job.length});
}

KERNEL(TYPED(softmax)) { return each_row(context, plan, operands, softmax_row); }
KERNEL(TYPED(log_softmax)) { return each_row(context, plan, operands, log_softmax_row); }
