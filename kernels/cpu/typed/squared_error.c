// The sum of the squared differences of two contiguous tensors, times a scale.
// Operands: input, target, scale, out. Attribute: the number of elements.
#include "real.h"

typedef struct {
    const real *input, *target;
    int64_t count;
    double *sums; // one for each task
} error_job;

static void error_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    enum { RUN = 64 * LANES };
    const error_job *job = opaque;
    int64_t end = smaller((task + 1) * TASK_ELEMENTS, job->count);
    double total = 0;
    for (int64_t start = task * TASK_ELEMENTS; start < end; start += RUN) {
        vector sum = splat(0);
        for (int64_t i = start; i < smaller(start + RUN, end); i += LANES) {
            vector error = load_first(job->input + i, end - i) - load_first(job->target + i, end - i);
            sum += error * error;
        }
        total += lane_sum(sum);
    }
    job->sums[task] = total;
}

KERNEL(TYPED(squared_error)) {
    int64_t count = divide_up(plan->attributes[0], TASK_ELEMENTS);
    error_job job = {operands[0], operands[1], plan->attributes[0], scratch(context, count * sizeof(double))};
    if (!job.sums) return IB_OUT_OF_MEMORY;
    run_tasks(context, (tasks){.run = error_task, .job = &job, .count = count});
    double total = 0;
    for (int64_t task = 0; task < count; task++) total += job.sums[task];
    *(real *)operands[3] = (real)(total * number(operands[2]));
    return IB_OK;
}
