// Batch normalisation. With channels last, an input of any rank is a matrix (rows, channels).
// Attributes: rows, channels, and whether the statistics are the batch's own.
#include "real.h"

enum { MOST_CHUNKS = 256, FEWEST_CHUNK_ROWS = 32, RUN = 128 };

typedef struct {
    int64_t rows, channels, chunk_rows, chunks;
    const real *input, *gradient;
    real *out;
    const chain *epilogue;
    double *sums; // (chunks, 2, channels)
    // out = (input - centre) * scale + shift [+ gradient * gradient_scale]. Each is repeated `fold`
    // times, so that a few narrow rows make one run of whole vectors.
    real *centre, *scale, *shift, *gradient_scale;
    int64_t fold;
} norm_job;

static ib_status prepare(ib_context *context, const ib_plan *plan, norm_job *job) {
    job->epilogue = take_epilogue(context);
    job->rows = plan->attributes[0];
    job->channels = plan->attributes[1];
    job->fold = job->channels < 256 ? LANES : 1;
    int64_t rows =
        larger(divide_up(job->rows, MOST_CHUNKS), larger(FEWEST_CHUNK_ROWS, TASK_ELEMENTS / job->channels));
    job->chunk_rows = even_part(job->rows, rows);
    job->chunks = divide_up(job->rows, job->chunk_rows);
    int64_t width = job->fold * job->channels;
    job->sums = scratch(context, larger(job->chunks, 1) * 2 * job->channels * sizeof(double));
    job->centre = scratch(context, 4 * width * sizeof(real));
    if (!job->sums || !job->centre) return IB_OUT_OF_MEMORY;
    job->scale = job->centre + width;
    job->shift = job->scale + width;
    job->gradient_scale = job->shift + width;
    return IB_OK;
}

static int64_t rows_in(const norm_job *job, int64_t chunk) {
    return smaller(job->chunk_rows, job->rows - chunk * job->chunk_rows);
}

// For each channel, sums v and v * (input - centre), where v is the gradient, or else input - centre.
INLINE void sum_vectors(const real *input, const real *gradient, const real *centre, int64_t rows,
                        int64_t channels, double *sums, const int vectors, int64_t lanes) {
    vector centres[4], first[4], second[4];
    for (int v = 0; v < vectors; v++)
        centres[v] = load_first(centre + v * LANES, lanes), first[v] = second[v] = splat(0);
    for (int64_t at = 0; at < rows * channels; at += channels)
        for (int v = 0; v < vectors; v++) {
            vector centred = load_first(input + at + v * LANES, lanes) - centres[v];
            vector value = gradient ? load_first(gradient + at + v * LANES, lanes) : centred;
            first[v] += value;
            second[v] += value * centred;
        }
    for (int v = 0; v < vectors; v++)
        for (int lane = 0; lane < lanes; lane++) {
            sums[v * LANES + lane] += first[v][lane];
            sums[channels + v * LANES + lane] += second[v][lane];
        }
}

INLINE void sum_chunk(const norm_job *job, int64_t chunk, const real *centre, bool of_gradient) {
    int64_t channels = job->channels;
    double *sums = job->sums + chunk * 2 * channels;
    memset(sums, 0, 2 * channels * sizeof(double));
    for (int64_t row = 0; row < rows_in(job, chunk); row += RUN)
        for (int64_t c = 0, left; (left = channels - c) > 0;) {
            int64_t at = (chunk * job->chunk_rows + row) * channels + c,
                    rows = smaller(RUN, rows_in(job, chunk) - row);
            const real *input = job->input + at, *gradient = of_gradient ? job->gradient + at : NULL;
            if (left >= 4 * LANES)
                sum_vectors(input, gradient, centre + c, rows, channels, sums + c, 4, LANES), c += 4 * LANES;
            else if (left >= 2 * LANES)
                sum_vectors(input, gradient, centre + c, rows, channels, sums + c, 2, LANES), c += 2 * LANES;
            else
                sum_vectors(input, gradient, centre + c, rows, channels, sums + c, 1, smaller(left, LANES)),
                    c += LANES;
        }
}

// Measuring from the chunk's first row keeps a large mean from swamping a small variance.
static const real *first_row(const norm_job *job, int64_t chunk) {
    return job->input + chunk * job->chunk_rows * job->channels;
}

static void moments_task(const void *job, int64_t chunk, MAYBE_UNUSED void *workspace) {
    sum_chunk(job, chunk, first_row(job, chunk), false);
}

static void gradient_sums_task(const void *job, int64_t chunk, MAYBE_UNUSED void *workspace) {
    sum_chunk(job, chunk, ((const norm_job *)job)->centre, true);
}

static void transform_run(const norm_job *job, int64_t start, int64_t end) {
    const real *centre = job->centre, *scale = job->scale, *shift = job->shift, *weight = job->gradient_scale;
    for (int64_t at = start, width = job->fold * job->channels; at < end; at += width) {
        const real *input = job->input + at;
        real *out = job->out + at;
        int64_t count = smaller(width, end - at);
        if (!job->gradient) {
            VECTORISED
            for (int64_t i = 0; i < count; i++) out[i] = (input[i] - centre[i]) * scale[i] + shift[i];
            continue;
        }
        const real *gradient = job->gradient + at;
        VECTORISED
        for (int64_t i = 0; i < count; i++)
            out[i] = (input[i] - centre[i]) * scale[i] + shift[i] + gradient[i] * weight[i];
    }
}

// In runs that the epilogue finds in the first-level cache.
static void transform_task(const void *opaque, int64_t chunk, MAYBE_UNUSED void *workspace) {
    const norm_job *job = opaque;
    int64_t start = chunk * job->chunk_rows * job->channels,
            end = start + rows_in(job, chunk) * job->channels;
    for (int64_t run = round_up(1024, job->fold * job->channels); start < end; start += run) {
        transform_run(job, start, smaller(start + run, end));
        finish(job->epilogue, start, smaller(run, end - start), 1, 0);
    }
}

static void run_chunks(ib_context *context, const norm_job *job, void (*run)(const void *, int64_t, void *)) {
    run_tasks(context, (tasks){.run = run, .job = job, .count = job->chunks, .flush_denormals = true});
}

static void transform(ib_context *context, const norm_job *job) {
    for (int64_t table = 0, width = job->fold * job->channels; table < 4; table++)
        for (int64_t copy = 1; copy < job->fold; copy++)
            copy_reals(job->centre + table * width + copy * job->channels, job->centre + table * width,
                       job->channels);
    run_chunks(context, job, transform_task);
}

// Leaves the whole batch's sums in the first chunk's place. Moments move to the first row as their centre.
static void merge_chunks(const norm_job *job, bool moments) {
    double *first = job->sums, *second = first + job->channels;
    for (int64_t chunk = 1; chunk < job->chunks; chunk++) {
        const double *sums = job->sums + chunk * 2 * job->channels;
        const real *centre = first_row(job, chunk);
        double rows = (double)rows_in(job, chunk);
        for (int64_t c = 0; c < job->channels; c++) {
            double moved = moments ? (double)centre[c] - job->input[c] : 0;
            first[c] += sums[c] + rows * moved;
            second[c] += sums[job->channels + c] + (moments ? moved * (2 * sums[c] + rows * moved) : 0);
        }
    }
}

// Operands: input; weight, bias, running mean and running variance, or NULL; momentum; eps;
// then out, and each channel's mean and 1 / deviation.
KERNEL(TYPED(batch_norm)) {
    const real *weight = operands[1], *bias = operands[2];
    real *running_mean = operands[3], *running_variance = operands[4], *means = operands[8],
         *inverses = operands[9];
    double momentum = number(operands[5]), eps = number(operands[6]);
    norm_job job = {.input = operands[0], .out = operands[7]};
    if (prepare(context, plan, &job)) return IB_OUT_OF_MEMORY;
    bool measured = plan->attributes[2] && job.rows;
    if (measured) {
        run_chunks(context, &job, moments_task);
        merge_chunks(&job, true);
    }
    for (int64_t c = 0; c < job.channels; c++) {
        double mean = running_mean ? running_mean[c] : 0,
               variance = running_variance ? running_variance[c] : 1;
        if (measured) {
            double rows = (double)job.rows, offset = job.sums[c] / rows;
            double batch_variance = NAN_MAX(job.sums[job.channels + c] / rows - offset * offset, 0);
            if (running_mean)
                running_mean[c] = (real)((1 - momentum) * mean + momentum * (job.input[c] + offset));
            if (running_variance)
                running_variance[c] =
                    (real)((1 - momentum) * variance + momentum * batch_variance * rows / (rows - 1));
            mean = job.input[c] + offset;
            variance = batch_variance;
        }
        job.centre[c] = means[c] = (real)mean;
        inverses[c] = (real)(1 / sqrt(variance + eps));
        job.scale[c] = inverses[c] * (weight ? weight[c] : 1);
        job.shift[c] = bias ? bias[c] : 0;
    }
    transform(context, &job);
    return IB_OK;
}

// Operands: the output's gradient, input, weight or NULL, mean, 1 / deviation;
// then the gradients of input, weight and bias.
KERNEL(TYPED(batch_norm_gradient)) {
    const real *weight = operands[2], *inverses = operands[4];
    real *weight_gradient = operands[6], *bias_gradient = operands[7];
    norm_job job = {.gradient = operands[0], .input = operands[1], .out = operands[5]};
    if (prepare(context, plan, &job)) return IB_OUT_OF_MEMORY;
    memcpy(job.centre, operands[3], job.channels * sizeof(real));
    memset(job.sums, 0, 2 * job.channels * sizeof(double));
    run_chunks(context, &job, gradient_sums_task);
    merge_chunks(&job, false);
    // Through the batch's own mean and variance, each input also moves every other output.
    double share = plan->attributes[2] ? 1.0 / (double)larger(job.rows, 1) : 0;
    for (int64_t c = 0; c < job.channels; c++) {
        double inverse = inverses[c], scale = inverse * (weight ? weight[c] : 1);
        double along_input = job.sums[job.channels + c] * inverse;
        weight_gradient[c] = (real)along_input;
        bias_gradient[c] = (real)job.sums[c];
        job.gradient_scale[c] = (real)scale;
        job.scale[c] = share ? (real)(-scale * share * along_input * inverse) : 0;
        job.shift[c] = share ? (real)(-scale * share * job.sums[c]) : 0;
    }
    transform(context, &job);
    return IB_OK;
}
