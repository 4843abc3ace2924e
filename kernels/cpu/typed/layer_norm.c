// Layer and RMS normalisation, along contiguous rows.
// Attributes: rows, length, and whether the mean is taken away first (RMS normalisation keeps it).
#include "rows.h"

enum { MOST_CHUNKS = 32 }; // partial sums of the weight's gradient

typedef struct {
    const real *input, *weight, *bias, *gradient;
    real *out, *partials; // (chunks, 2, length)
    int64_t rows, length, chunk_rows;
    bool centres;
    double eps;
} norm_job;

// Writes the row at mean 0 and variance 1, and returns 1 / deviation. Measuring from its first element keeps
// a large mean from swamping a small variance.
INLINE real standardise(const norm_job *job, const real *row, real *out) {
    int64_t length = job->length;
    prefetch(row + length, length); // the next row
    real first = job->centres ? row[0] : 0;
    VECTORISED
    for (int64_t i = 0; i < length; i++) out[i] = row[i] - first;
    real mean = job->centres ? (real)(row_sum(out, length) / (double)length) : 0;
    VECTORISED
    for (int64_t i = 0; i < length; i++) out[i] -= mean;
    real inverse = (real)(1 / sqrt(row_dot(out, out, length) / (double)length + job->eps));
    VECTORISED
    for (int64_t i = 0; i < length; i++) out[i] *= inverse;
    return inverse;
}

static void normalise_row(const void *opaque, int64_t row, MAYBE_UNUSED void *workspace) {
    const norm_job job = *(const norm_job *)opaque;
    real *out = job.out + row * job.length;
    standardise(&job, job.input + row * job.length, out);
    VECTORISED
    for (int64_t i = 0; i < job.length; i++)
        out[i] = out[i] * (job.weight ? job.weight[i] : 1) + (job.bias ? job.bias[i] : 0);
}

static norm_job read_job(const ib_plan *plan, void *const *operands) {
    return (norm_job){.input = operands[0],
                      .weight = operands[1],
                      .eps = number(operands[3]),
                      .rows = plan->attributes[0],
                      .length = plan->attributes[1],
                      .centres = plan->attributes[2]};
}

// Operands: input, weight or NULL, bias or NULL, eps, out.
KERNEL(TYPED(layer_norm)) {
    norm_job job = read_job(plan, operands);
    job.bias = operands[2];
    job.out = operands[4];
    return run_rows(context, (row_work){normalise_row, &job, job.rows, job.length, 0});
}

static void gradient_task(const void *opaque, int64_t chunk, void *workspace) {
    const norm_job job = *(const norm_job *)opaque;
    int64_t length = job.length;
    real *standard = workspace, *weight_sums = job.partials + chunk * 2 * length,
         *bias_sums = weight_sums + length;
    memset(weight_sums, 0, 2 * length * sizeof(real));
    for (int64_t row = chunk * job.chunk_rows; row < smaller((chunk + 1) * job.chunk_rows, job.rows); row++) {
        const real *gradient = job.gradient + row * length;
        prefetch(gradient + length, length);
        real *out = job.out + row * length, inverse = standardise(&job, job.input + row * length, standard);
        VECTORISED
        for (int64_t i = 0; i < length; i++) {
            weight_sums[i] += gradient[i] * standard[i];
            bias_sums[i] += gradient[i];
            out[i] = gradient[i] * (job.weight ? job.weight[i] : 1);
        }
        real mean = job.centres ? (real)(row_sum(out, length) / (double)length) : 0;
        real along = (real)(row_dot(out, standard, length) / (double)length);
        VECTORISED
        for (int64_t i = 0; i < length; i++) out[i] = (out[i] - mean - standard[i] * along) * inverse;
    }
}

// Operands: input, weight or NULL, the output's gradient, eps; then the gradients of input, weight and bias.
KERNEL(TYPED(layer_norm_gradient)) {
    norm_job job = read_job(plan, operands);
    job.gradient = operands[2];
    job.out = operands[4];
    job.chunk_rows = larger(divide_up(job.rows, MOST_CHUNKS), divide_up(TASK_ELEMENTS / 2, job.length));
    int64_t chunks = divide_up(job.rows, job.chunk_rows);
    if (!(job.partials = scratch(context, chunks * 2 * job.length * sizeof(real)))) return IB_OUT_OF_MEMORY;
    ib_status status =
        run_tasks(context, (tasks){gradient_task, &job, chunks, job.length * sizeof(real), true});
    for (int which = 0; which < 2 && !status; which++) {
        real *total = memset(operands[5 + which], 0, job.length * sizeof(real));
        for (int64_t chunk = 0; chunk < chunks; chunk++)
            for (int64_t i = 0; i < job.length; i++)
                total[i] += job.partials[(chunk * 2 + which) * job.length + i];
    }
    return status;
}
