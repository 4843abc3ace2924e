// Cross-entropy between rows of logits and class indices, with class weights and label smoothing.
// A row's loss is -sum_c q_c log p_c, where q is weight[c] * (smoothing / classes), plus
// weight[target] * (1 - smoothing) at the target.
// Operands: logits (rows, classes), targets, weight or NULL, smoothing, and then as each kernel says.
// Attributes: rows, classes, the target that is ignored, reduction.
#include "rows.h"

typedef enum { NONE, MEAN, SUM } reduction;

typedef struct {
    const real *logits, *weight;
    const int64_t *targets;
    int64_t rows, classes, ignored;
    reduction reduce;
    double smoothing, divisor, all_weights;
    const real *gradient;
    real *out;
} loss_job;

INLINE double weight_of(const loss_job *job, int64_t c) { return job->weight ? job->weight[c] : 1; }

static ib_status prepare(ib_context *context, const ib_plan *plan, void *const *operands, loss_job *job) {
    const int64_t *given = plan->attributes;
    *job = (loss_job){.logits = operands[0],
                      .targets = operands[1],
                      .weight = operands[2],
                      .smoothing = number(operands[3]),
                      .rows = given[0],
                      .classes = given[1],
                      .ignored = given[2],
                      .reduce = (reduction)given[3]};
    double kept = 0;
    for (int64_t row = 0; row < job->rows; row++) {
        int64_t target = job->targets[row];
        if (target == job->ignored) continue;
        if (target < 0 || target >= job->classes) {
            context->fault_value = target;
            context->fault_limit = job->classes;
            return IB_BAD_INDEX;
        }
        kept += weight_of(job, target);
    }
    job->divisor = job->reduce == MEAN ? kept : 1;
    job->all_weights = job->weight ? row_sum(job->weight, job->classes) : (double)job->classes;
    return IB_OK;
}

static void loss_row(const void *opaque, int64_t row, void *workspace) {
    const loss_job *job = opaque;
    const real *logits = job->logits + row * job->classes;
    int64_t target = job->targets[row];
    job->out[row] = 0;
    if (target == job->ignored) return;
    real top = row_maximum(logits, job->classes);
    double log_sum = log_sum_exp(workspace, logits, job->classes, top), everywhere = 0;
    if (job->smoothing > 0)
        for (int64_t c = 0; c < job->classes; c++)
            everywhere += weight_of(job, c) * (log_sum - (logits[c] - top));
    double at_target = weight_of(job, target) * (log_sum - (logits[target] - top));
    job->out[row] =
        (real)((1 - job->smoothing) * at_target + job->smoothing / (double)job->classes * everywhere);
}

// The last operand is the loss: one for each row, or one in all.
KERNEL(TYPED(cross_entropy)) {
    loss_job job;
    ib_status status = prepare(context, plan, operands, &job);
    if (status) return status;
    job.out = job.reduce == NONE ? operands[4] : scratch(context, job.rows * sizeof(real));
    if (!job.out) return IB_OUT_OF_MEMORY;
    status = run_rows(context, (row_work){loss_row, &job, job.rows, job.classes, job.classes * sizeof(real)});
    if (job.reduce != NONE) *(real *)operands[4] = (real)(row_sum(job.out, job.rows) / job.divisor);
    return status;
}

// The gradient is p * sum(q) - q.
static void gradient_row(const void *opaque, int64_t row, MAYBE_UNUSED void *workspace) {
    const loss_job job = *(const loss_job *)opaque;
    const real *logits = job.logits + row * job.classes;
    real *out = job.out + row * job.classes;
    int64_t target = job.targets[row];
    if (target == job.ignored) {
        memset(out, 0, job.classes * sizeof(real));
        return;
    }
    double gradient = job.gradient[job.reduce == NONE ? row : 0] / job.divisor;
    double at_target = gradient * (1 - job.smoothing) * weight_of(&job, target);
    double everywhere = gradient * job.smoothing / (double)job.classes;
    double sum = exponentiate(out, logits, job.classes, row_maximum(logits, job.classes));
    real scale = (real)((at_target + everywhere * job.all_weights) / sum);
    int64_t length = job.classes;
    FOR_PARTS SET_PART(out, PART(out) * scale);
    if (job.smoothing > 0)
        for (int64_t c = 0; c < job.classes; c++) out[c] -= (real)(everywhere * weight_of(&job, c));
    out[target] -= (real)at_target;
}

// The last operands are the loss's gradient, and the logits'.
KERNEL(TYPED(cross_entropy_gradient)) {
    loss_job job;
    ib_status status = prepare(context, plan, operands, &job);
    job.gradient = operands[4];
    job.out = operands[5];
    return status ? status : run_rows(context, (row_work){gradient_row, &job, job.rows, job.classes, 0});
}
