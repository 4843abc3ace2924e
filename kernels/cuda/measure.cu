// What the views show of a tensor. See cpu/measure.c for the plan and the record, which here lies on the
// device.
#include "few.cuh"
#include "merging.cuh"

enum { BINS = 24, MOST_LISTED = 32, MOST_SAMPLED = 2048, RUNS = 32, RUN = 16 };
enum { HELD = 16, PART = HELD * THREADS, MOST_PARTS = 1024 };

struct measurement {
    double nans, infinities, zeros, minimum, maximum, mean, deviation, mean_size;
    uint16_t by_value[BINS], by_size[BINS];
    double listed[MOST_LISTED];
};

// Sums are taken from a centre, so that a large mean doesn't swamp a small deviation.
template <class real, class Count> struct totals_in {
    Count nans, infinities, zeros;
    real minimum, maximum, sum, squares, sizes;

    static __device__ totals_in none() { return {0, 0, 0, INFINITY, -INFINITY, 0, 0, 0}; }

    __device__ void take(real x, real centre) {
        nans += x != x, infinities += fabs(x) == INFINITY, zeros += x == 0;
        if (!(fabs(x) < INFINITY)) return;
        minimum = fmin(minimum, x), maximum = fmax(maximum, x);
        sum += x - centre, squares += (x - centre) * (x - centre), sizes += fabs(x);
    }

    template <class Other> __device__ totals_in operator+(const Other &other) const {
        return {nans + other.nans,
                infinities + other.infinities,
                zeros + other.zeros,
                fmin(minimum, (real)other.minimum),
                fmax(maximum, (real)other.maximum),
                sum + other.sum,
                squares + other.squares,
                sizes + other.sizes};
    }
};

typedef totals_in<double, int64_t> totals;

// Steps of the golden ratio cover a tensor evenly, and never fall in with its rows.
DEVICE int64_t scattered(uint64_t i, int64_t count) {
    return (int64_t)((double)(i * 0x9E3779B97F4A7C15u >> 32) * 0x1p-32 * (double)count);
}

struct measure_job {
    stream input;
    int64_t whole, count; // of elements: all, and those that are measured
    bool is_dense;
    totals *parts;
    int64_t part_count;

    __device__ __noinline__ double element(int64_t i) const {
        return input.read<double>(count < whole ? scattered(i / RUN, whole - RUN) + i % RUN : i);
    }

    __device__ double centre() const {
        double first = count ? element(0) : 0;
        return fabs(first) < INFINITY ? first : 0;
    }

    // These add a thread's share of the PART that starts at `start`.
    __device__ void add_exactly(totals &found, int64_t start, double from) const {
#pragma unroll 1
        for (int64_t i = start + threadIdx.x; i < smaller(start + PART, count); i += THREADS)
            found.take(element(i), from);
    }

    // In floats, since doubles are very slow on most cards. False if the sums leave float's range.
    template <class T> __device__ bool add_quickly(totals &found, int64_t start, float from) const {
        const T *values = (const T *)input.data + start + threadIdx.x;
        T held[HELD];
        UNROLLED
        for (int i = 0; i < HELD; i++) held[i] = values[i * THREADS];
        auto run = totals_in<float, int>::none();
        UNROLLED
        for (int i = 0; i < HELD; i++) run.take(widened(held[i]), from);
        bool is_constant = run.minimum == from && run.maximum == from;
        if (!(run.squares + run.sizes < INFINITY && (run.squares > 1e-30f || is_constant))) return false;
        found = found + run;
        return true;
    }
};

static __global__ void add_up(const __grid_constant__ measure_job job) {
    double centre = job.centre();
    ib_dtype dtype = job.input.value.dtype;
    FOR_EACH_BLOCK (part, job.part_count) {
        totals found = totals::none();
        for (int64_t start = part * PART; start < job.count; start += job.part_count * PART) {
            bool is_added = false;
            if (job.is_dense && start + PART <= job.count) {
                if (dtype == IB_FLOAT32) is_added = job.add_quickly<float>(found, start, (float)centre);
                if (dtype == IB_FLOAT16) is_added = job.add_quickly<__half>(found, start, (float)centre);
                if (dtype == IB_BFLOAT16)
                    is_added = job.add_quickly<__nv_bfloat16>(found, start, (float)centre);
            }
            if (!is_added) job.add_exactly(found, start, centre);
        }
        found = merged_in_block(found);
        if (threadIdx.x == 0) job.parts[part] = found;
    }
}

DEVICE void write_figures(measurement *out, const measure_job &job, const totals &all) {
    double finite = (double)(job.count - all.nans - all.infinities), offset = all.sum / finite;
    double weight = job.count < job.whole ? (double)job.whole / (RUNS * RUN) : 1;
    out->nans = round((double)all.nans * weight), out->infinities = round((double)all.infinities * weight);
    out->zeros = round((double)all.zeros * weight);
    out->minimum = finite ? all.minimum : NAN, out->maximum = finite ? all.maximum : NAN;
    out->mean = job.centre() + offset, out->mean_size = all.sizes / finite;
    out->deviation = finite ? sqrt(fmax(0.0, all.squares / finite - offset * offset)) : NAN;
}

// One block.
static __global__ void conclude(const __grid_constant__ measure_job job, measurement *out) {
    __shared__ unsigned by_value[BINS], by_size[BINS];
    totals all = totals::none();
    if (!job.part_count) job.add_exactly(all, 0, job.centre());
    for (int64_t part = threadIdx.x; part < job.part_count; part += THREADS) all = all + job.parts[part];
    all = merged_in_block(all);
    if (threadIdx.x == 0) write_figures(out, job, all);
    if (threadIdx.x < BINS) by_value[threadIdx.x] = by_size[threadIdx.x] = 0;
    __syncthreads();

    double low = out->minimum, high = out->maximum, half_range = high / 2 - low / 2; // the whole may overflow
    double largest = fmax(high, -low);
    int top = largest > 0 ? ilogb(largest) : 0;
    for (int i = threadIdx.x; i < smaller(job.count, MOST_SAMPLED); i += THREADS) {
        double x = job.element(job.count > MOST_SAMPLED ? scattered(i, job.count) : i);
        if (job.count <= MOST_LISTED) out->listed[i] = x;
        if (!(fabs(x) < INFINITY)) continue;
        double along = half_range > 0 ? (x / 2 - low / 2) / half_range : 0.5;
        atomicAdd(&by_value[along > 0 ? along < 1 ? (int)(along * (int)BINS) : BINS - 1 : 0], 1u);
        if (x != 0) atomicAdd(&by_size[larger(0, smaller(BINS - 1, top - ilogb(x)))], 1u);
    }
    __syncthreads();
    if (int bin = threadIdx.x; bin < BINS)
        out->by_value[bin] = (uint16_t)by_value[bin], out->by_size[bin] = (uint16_t)by_size[bin];
}

KERNEL(measure) {
    int64_t whole = element_count(plan->layouts),
            count = plan->attributes[0] ? smaller(whole, RUNS * RUN) : whole;
    measure_job job = {
        stream_at(plan, operands, 0, plan->layouts), whole, count, is_flat(plan->layouts), nullptr, 0};
    if (count > PART) {
        job.part_count = smaller(divide_up(count, 4 * PART), MOST_PARTS);
        TRY(scratch(context, &job.parts, job.part_count));
        TRY(launch(context, add_up, {job.part_count}, job));
    }
    return launch(context, conclude, {1}, job, (measurement *)operands[1]);
}
