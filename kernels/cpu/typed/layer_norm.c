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

// A row at mean 0 and variance 1 is (row - first - mean) * inverse. Measuring from its first element keeps
// a large mean from swamping a small variance.
typedef struct {
    real first, mean, inverse;
} moments;

#define CENTRED(row, m) (PART(row) - (m).first - (m).mean)
#define WEIGHTED(value) ((value) * (job.weight ? (vector)PART(job.weight) : splat(1)))

INLINE moments measure_row(const norm_job *job, const real *row) {
    int64_t length = job->length;
    prefetch(row + length, length); // the next row
    moments m = {.first = job->centres ? row[0] : 0};
    if (job->centres) m.mean = (real)(ROW_SUM(PART(row) - m.first) / (double)length);
    m.inverse = (real)(1 / sqrt(ROW_SUM(CENTRED(row, m) * CENTRED(row, m)) / (double)length + job->eps));
    return m;
}

static void normalise_row(const void *opaque, int64_t row, MAYBE_UNUSED void *workspace) {
    const norm_job job = *(const norm_job *)opaque;
    int64_t length = job.length;
    const real *input = job.input + row * length;
    real *out = job.out + row * length;
    prefetch(out + length, length);
    moments m = measure_row(&job, input);
    FOR_PARTS SET_PART(out, WEIGHTED(CENTRED(input, m) * m.inverse) + (job.bias ? PART(job.bias) : splat(0)));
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

static void gradient_task(const void *opaque, int64_t chunk, MAYBE_UNUSED void *workspace) {
    const norm_job job = *(const norm_job *)opaque;
    int64_t length = job.length;
    real *weight_sums = job.partials + chunk * 2 * length, *bias_sums = weight_sums + length;
    memset(weight_sums, 0, 2 * length * sizeof(real));
    for (int64_t row = chunk * job.chunk_rows; row < smaller((chunk + 1) * job.chunk_rows, job.rows); row++) {
        const real *input = job.input + row * length, *gradient = job.gradient + row * length;
        real *out = job.out + row * length;
        prefetch(gradient + length, length), prefetch(out + length, length);
        moments m = measure_row(&job, input);
        real mean = job.centres ? (real)(ROW_SUM(WEIGHTED(PART(gradient))) / (double)length) : 0;
        real along =
            (real)(ROW_SUM(WEIGHTED(PART(gradient)) * CENTRED(input, m)) / (double)length) * m.inverse;
        FOR_PARTS {
            vector incoming = PART(gradient), standard = CENTRED(input, m) * m.inverse;
            SET_PART(weight_sums, PART(weight_sums) + incoming * standard);
            SET_PART(bias_sums, PART(bias_sums) + incoming);
            SET_PART(out, (WEIGHTED(incoming) - mean - standard * along) * m.inverse);
        }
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
    ib_status status = run_tasks(context, (tasks){gradient_task, &job, chunks, 0, true});
    for (int which = 0; which < 2 && !status; which++) {
        real *total = memset(operands[5 + which], 0, job.length * sizeof(real));
        for (int64_t chunk = 0; chunk < chunks; chunk++)
            for (int64_t i = 0; i < job.length; i++)
                total[i] += job.partials[(chunk * 2 + which) * job.length + i];
    }
    return status;
}
