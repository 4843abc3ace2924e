// What the views show of a tensor. The figures cover every finite element; the histograms, a sample.
// With the attribute set, a large tensor's figures are all estimated from a few short runs of it.
// Operands: input, and a `measurement` to fill in. inbook/graph/statistics.py unpacks that.
#include <math.h>

#include "stream.h"

enum { BINS = 24, MOST_LISTED = 32, MOST_SAMPLED = 2048, MOST_PARTS = 64, RUNS = 32, RUN = 16 };

typedef struct {
    double nans, infinities, zeros, minimum, maximum, mean, deviation, mean_size;
    uint16_t by_value[BINS]; // evenly from the minimum to the maximum
    uint16_t by_size[BINS];  // by powers of two, down from the largest size; the last bin takes the rest
    double listed[MOST_LISTED];
} measurement;

typedef struct {
    double nans, infinities, zeros, minimum, maximum, sum, squares, sizes;
} totals;

typedef struct {
    stream input;
    int64_t count, part_length;
    double centre; // sums are taken from here, so that a large mean doesn't swamp a small deviation
    totals parts[MOST_PARTS];
} measure_job;

static void add_up(const void *opaque, int64_t part, MAYBE_UNUSED void *workspace) {
    measure_job *job = (measure_job *)opaque;
    double nans = 0, infinities = 0, zeros = 0, low = INFINITY, high = -INFINITY, sum = 0, squares = 0,
           sizes = 0;
    double centre = job->centre;
    int64_t end = smaller((part + 1) * job->part_length, job->count);
    block_buffer buffer;
    for (int64_t start = part * job->part_length; start < end; start += BLOCK) {
        int64_t count = smaller(BLOCK, end - start);
        const double *values = stream_read(&job->input, start, count, &buffer);
#pragma omp simd reduction(+ : nans, infinities, zeros, sum, squares, sizes) reduction(min : low)            \
    reduction(max : high)
        for (int64_t i = 0; i < count; i++) {
            double x = values[i], size = fabs(x), offset = size < INFINITY ? x - centre : 0;
            double as_low = size < INFINITY ? x : INFINITY, as_high = size < INFINITY ? x : -INFINITY;
            nans += x != x ? 1.0 : 0.0, infinities += size == INFINITY ? 1.0 : 0.0,
                zeros += x == 0 ? 1.0 : 0.0;
            low = as_low < low ? as_low : low, high = as_high > high ? as_high : high;
            sum += offset, squares += offset * offset, sizes += size < INFINITY ? size : 0;
        }
    }
    job->parts[part] = (totals){nans, infinities, zeros, low, high, sum, squares, sizes};
}

static double element(const stream *input, int64_t place) {
    double buffer;
    return *(const double *)stream_read(input, place, 1, &buffer);
}

// Steps of the golden ratio cover a tensor evenly, and never fall in with its rows.
static int64_t scattered(uint64_t i, int64_t count) {
    return (int64_t)((double)(i * 0x9E3779B97F4A7C15u >> 32) * 0x1p-32 * (double)count);
}

// ilogb, without a call for each element.
INLINE int exponent_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits >> 52 & 0x7FF ? (int)(bits >> 52 & 0x7FF) - 1023 : ilogb(x);
}

static void fill_histograms(measurement *out, const double *sample, int64_t count) {
    double half_range = out->maximum / 2 - out->minimum / 2; // the whole may overflow
    double largest = fmax(out->maximum, -out->minimum);
    int top = largest > 0 ? ilogb(largest) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(sample[i])) continue;
        double along = half_range > 0 ? (sample[i] / 2 - out->minimum / 2) / half_range : 0.5;
        // Another thread may be writing to the tensor, so neither bin is taken on trust.
        out->by_value[along > 0 ? along < 1 ? (int)(along * BINS) : BINS - 1 : 0]++;
        if (sample[i] != 0) out->by_size[larger(0, smaller(BINS - 1, top - exponent_of(sample[i])))]++;
    }
}

KERNEL(measure) {
    measure_job job;
    job.input = (stream){&plan->layouts[0], operands[0], IB_FLOAT64};
    job.count = element_count(job.input.layout);
    double runs[RUNS][RUN], weight = 1;
    ib_layout of_runs = {IB_FLOAT64, 1, (int64_t[]){RUNS * RUN}, (int64_t[]){1}};
    if (plan->attributes[0] && job.count > RUNS * RUN) {
        for (int i = 0; i < RUNS; i++)
            memmove(runs[i], stream_read(&job.input, scattered(i, job.count - RUN), RUN, runs[i]),
                    sizeof runs[i]);
        weight = (double)job.count / (RUNS * RUN);
        job.input = (stream){&of_runs, runs, IB_FLOAT64}, job.count = RUNS * RUN;
    }
    job.part_length = larger(4 * TASK_ELEMENTS, divide_up(job.count, MOST_PARTS));
    double first = job.count ? element(&job.input, 0) : 0;
    job.centre = isfinite(first) ? first : 0;
    int64_t parts = divide_up(job.count, job.part_length);
    ib_status status = run_tasks(context, (tasks){.run = add_up, .job = &job, .count = parts});

    measurement *out = operands[1];
    *out = (measurement){.minimum = INFINITY, .maximum = -INFINITY};
    double sum = 0, squares = 0, sizes = 0;
    for (const totals *part = job.parts; part < job.parts + parts; part++) {
        out->nans += part->nans, out->infinities += part->infinities, out->zeros += part->zeros;
        out->minimum = fmin(out->minimum, part->minimum), out->maximum = fmax(out->maximum, part->maximum);
        sum += part->sum, squares += part->squares, sizes += part->sizes;
    }
    double finite = (double)job.count - out->nans - out->infinities;
    if (finite == 0) out->minimum = out->maximum = NAN;
    out->mean = job.centre + sum / finite;
    out->deviation = finite ? sqrt(fmax(0, squares / finite - sum / finite * (sum / finite))) : NAN;
    out->mean_size = sizes / finite;
    out->nans = round(out->nans * weight), out->infinities = round(out->infinities * weight);
    out->zeros = round(out->zeros * weight);

    double buffer[MOST_SAMPLED];
    const double *sample = buffer;
    if (job.count > MOST_SAMPLED)
        for (int i = 0; i < MOST_SAMPLED; i++) buffer[i] = element(&job.input, scattered(i, job.count));
    else if (job.count)
        sample = stream_read(&job.input, 0, job.count, buffer);
    fill_histograms(out, sample, smaller(job.count, MOST_SAMPLED));
    if (job.count <= MOST_LISTED) memcpy(out->listed, sample, job.count * sizeof(double));
    return status;
}
