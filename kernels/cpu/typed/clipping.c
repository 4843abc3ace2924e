// Scales tensors down together, so that the Euclidean norm of all their elements is at most a limit.
// Operands: the limit, each tensor (dense), and the norm from before (out).
// Attributes: the number of tensors, then the size of each.
#include "real.h"

typedef struct {
    real *values;
    int64_t count;
    double squares;
} piece;

typedef struct {
    piece *pieces;
    real factor;
} clip_job;

// In double, since exploding gradients are just those whose squares overflow a float.
static void measure_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    enum { SUMS = 32 };
    piece *part = ((const clip_job *)opaque)->pieces + task;
    const real *values = part->values;
    double sums[SUMS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + SUMS <= part->count; i += SUMS) {
        VECTORISED
        for (int lane = 0; lane < SUMS; lane++) sums[lane] += (double)values[i + lane] * values[i + lane];
    }
    for (; i < part->count; i++) total += (double)values[i] * values[i];
    for (int lane = 0; lane < SUMS; lane++) total += sums[lane];
    part->squares = total;
}

static void scale_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const clip_job *job = opaque;
    real *values = job->pieces[task].values, factor = job->factor;
    int64_t count = job->pieces[task].count;
    VECTORISED
    for (int64_t i = 0; i < count; i++) values[i] *= factor;
}

KERNEL(TYPED(clip_norm)) {
    int64_t tensors = plan->attributes[0], count = 0;
    const int64_t *sizes = plan->attributes + 1;
    for (int64_t t = 0; t < tensors; t++) count += divide_up(sizes[t], TASK_ELEMENTS);
    clip_job job = {.pieces = scratch(context, larger(count, 1) * sizeof(piece))};
    if (!job.pieces) return IB_OUT_OF_MEMORY;
    piece *next = job.pieces;
    for (int64_t t = 0; t < tensors; t++)
        for (int64_t start = 0; start < sizes[t]; start += TASK_ELEMENTS)
            *next++ = (piece){(real *)operands[1 + t] + start, smaller(TASK_ELEMENTS, sizes[t] - start), 0};

    tasks work = {.run = measure_task, .job = &job, .count = count, .flush_denormals = true};
    run_tasks(context, work);
    double squares = 0;
    for (int64_t p = 0; p < count; p++) squares += job.pieces[p].squares;
    *(real *)operands[1 + tensors] = (real)sqrt(squares);
    job.factor = (real)(number(operands[0]) / (sqrt(squares) + 1e-6));
    if (job.factor >= 1) return IB_OK;
    work.run = scale_task;
    return run_tasks(context, work);
}
