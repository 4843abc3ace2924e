// Batch normalisation of a matrix (rows, channels). See cpu/typed/batch_norm.c for the plans.
// A block takes a band of the channels in a chunk of the rows, and each of its threads keeps to a few
// channels.
#include "few.cuh"
#include "merging.cuh"

enum { RUN = 4 }; // rows that a thread loads before it uses any

// The sums of v and of v * (input - centre), where v is the gradient, or else input - centre.
template <class Number> struct sums {
    Number first, second;
    __device__ sums operator+(const sums &other) const {
        return {first + other.first, second + other.second};
    }
};

template <class real> struct norm_job {
    int64_t rows, channels, chunk_rows, chunks, bands;
    int across, down; // a block's threads
    bool is_packed, is_measured, is_backward;
    const void *input, *gradient;
    void *out;
    const real *weight, *bias;
    real *running_mean, *running_variance, *means, *inverses, *weight_gradient, *bias_gradient;
    scalar momentum, eps;
    double share;      // 1 / rows
    sums<real> *parts; // (channels, chunks)

    // Measuring from each chunk's first row keeps a large mean from swamping a small variance.
    template <class T> __device__ real centre(int64_t chunk, int64_t c) const {
        return is_backward ? means[c] : widened(((const T *)input)[chunk * chunk_rows * channels + c]);
    }

    __device__ real inverse_of(real variance) const { return 1 / sqrt(variance + (real)number(eps)); }

    // Turns a channel's sums over the whole batch into its results.
    __device__ void settle(int64_t c, real centred_on, sums<double> all) const {
        if (is_backward) {
            bias_gradient[c] = (real)all.first, weight_gradient[c] = (real)(all.second * inverses[c]);
            return;
        }
        double offset = all.first * share;
        real mean = (real)(centred_on + offset), variance = (real)(all.second * share - offset * offset);
        variance = variance < 0 ? 0 : variance;
        means[c] = mean, inverses[c] = inverse_of(variance);
        real fresh = (real)number(momentum), kept = (real)(1 - number(momentum));
        if (running_mean) running_mean[c] = kept * running_mean[c] + fresh * mean;
        if (running_variance)
            running_variance[c] =
                kept * running_variance[c] + fresh * variance * ((real)rows / (real)(rows - 1));
    }
};

// A thread's share of its block's work: `count` channels of every `down`th row.
struct strip {
    int64_t chunk, band_start, channel, start, end, step; // the last three count elements
    int count;

    template <class real> __device__ strip(const norm_job<real> &job, int64_t block) {
        int row = threadIdx.x / job.across, column = threadIdx.x - row * job.across;
        chunk = block / job.bands, band_start = (block - chunk * job.bands) * job.across * FEW<real>;
        channel = band_start + column * FEW<real>;
        count = row < job.down ? (int)larger(0, smaller(FEW<real>, job.channels - channel)) : 0;
        start = (chunk * job.chunk_rows + row) * job.channels + channel, step = job.down * job.channels;
        end = count ? smaller((chunk + 1) * job.chunk_rows, job.rows) * job.channels : 0;
    }

    __device__ bool has_row(int64_t at, int r) const { return at + r * step < end; }

    // A run of the input's rows, and then any of the gradient's. Past the chunk's end, the first row repeats.
    template <class T, int several, class real>
    __device__ void load_run(few<T> (&run)[several], const norm_job<real> &job, int64_t at) const {
        load_several<T>(run, count, job.is_packed, [&](int n) {
            return (const T *)(n < RUN ? job.input : job.gradient) +
                   (has_row(at, n % RUN) ? at + n % RUN * step : at);
        });
    }
};

// Each of the first threads gets the chunk's sums for one of the band's channels.
template <class T, bool backward, class real>
DEVICE sums<real> sum_chunk(const norm_job<real> &job, const strip &own) {
    real centres[FEW<real>];
    sums<real> totals[FEW<real>] = {};
    FOR_FEW (i) centres[i] = i < own.count ? job.template centre<T>(own.chunk, own.channel + i) : 0;
#pragma unroll 1
    for (int64_t at = own.start; at < own.end; at += RUN * own.step) {
        few<T> loaded[backward ? 2 * RUN : RUN];
        own.load_run<T>(loaded, job, at);
        FOR_FEW (i) {
            sums<real> run = {};
            UNROLLED
            for (int r = 0; r < RUN; r++) {
                real centred = widened(loaded[r].at[i]) - centres[i], value = centred;
                if constexpr (backward) value = widened(loaded[RUN + r].at[i]);
                if (own.has_row(at, r)) run.first += value, run.second += value * centred;
            }
            totals[i] = totals[i] + run;
        }
    }
    __shared__ sums<real> of_threads[THREADS * FEW<real>];
    __syncthreads();
    FOR_FEW (i) of_threads[threadIdx.x * FEW<real> + i] = totals[i];
    __syncthreads();
    sums<real> total = {};
    if (int width = job.across * FEW<real>; (int)threadIdx.x < width)
        for (int row = 0; row < job.down; row++) total = total + of_threads[row * width + threadIdx.x];
    return total;
}

// out = (input - centre) * scale + shift [+ gradient * gradient_scale]
template <class real> struct transform {
    real centre, scale, shift, gradient_scale;
};

template <class real>
DEVICE transform<real> forward_transform(const norm_job<real> &job, int64_t c, bool is_first) {
    real mean, inverse;
    if (job.is_measured) {
        mean = job.means[c], inverse = job.inverses[c];
    } else {
        mean = job.running_mean ? job.running_mean[c] : 0;
        inverse = job.inverse_of(job.running_variance ? job.running_variance[c] : 1);
        if (is_first) job.means[c] = mean, job.inverses[c] = inverse;
    }
    return {mean, inverse * (job.weight ? job.weight[c] : 1), job.bias ? job.bias[c] : 0, 0};
}

// Through the batch's own mean and variance, each input also moves every other output.
template <class real> DEVICE transform<real> backward_transform(const norm_job<real> &job, int64_t c) {
    real inverse = job.inverses[c], scale = inverse * (job.weight ? job.weight[c] : 1),
         share = (real)job.share;
    if (!job.is_measured) return {job.means[c], 0, 0, scale};
    return {job.means[c], -scale * share * job.weight_gradient[c] * inverse,
            -scale * share * job.bias_gradient[c], scale};
}

template <class T, bool backward, class real>
DEVICE void transform_chunk(const norm_job<real> &job, const strip &own) {
    transform<real> maps[FEW<real>] = {};
    FOR_FEW (i)
        if (int64_t c = own.channel + i; i < own.count)
            maps[i] =
                backward ? backward_transform(job, c) : forward_transform(job, c, own.start < job.channels);
#pragma unroll 1
    for (int64_t at = own.start; at < own.end; at += RUN * own.step) {
        few<T> values[backward ? 2 * RUN : RUN];
        own.load_run<T>(values, job, at);
        UNROLLED
        for (int r = 0; r < RUN; r++) {
            FOR_FEW (i) {
                real out = (widened(values[r].at[i]) - maps[i].centre) * maps[i].scale + maps[i].shift;
                if constexpr (backward) out += widened(values[RUN + r].at[i]) * maps[i].gradient_scale;
                values[r].at[i] = narrowed<T>(out);
            }
            if (own.has_row(at, r))
                store_few((T *)job.out + at + r * own.step, values[r], own.count, job.is_packed);
        }
    }
}

template <class T, bool backward, class real = working<T>>
static __global__ void normalise(norm_job<real> job, stage now) {
    int64_t blocks = job.chunks * job.bands;
    FOR_EACH_BLOCK (block, blocks) {
        // A second pass starts with what the first left in the cache.
        strip own(job, now == FINISHING ? blocks - 1 - block : block);
        if (now != FINISHING) {
            sums<real> found = sum_chunk<T, backward>(job, own);
            int64_t c = own.band_start + threadIdx.x;
            bool has_sums = (int)threadIdx.x < job.across * FEW<real> && c < job.channels;
            if (now == SUMMARISING) {
                if (has_sums) job.parts[c * job.chunks + own.chunk] = found;
                continue;
            }
            if (has_sums) job.settle(c, job.template centre<T>(0, c), {found.first, found.second});
            __syncthreads();
        }
        transform_chunk<T, backward>(job, own);
    }
}

// Moments move to the batch's first row as their centre.
template <class T, class real = working<T>> static __global__ void merge_chunks(norm_job<real> job) {
    FOR_EACH_BLOCK (c, job.channels) {
        real centre = job.template centre<T>(0, c);
        sums<double> all = total_in_block(job.chunks, [&](int64_t chunk) -> sums<double> {
            sums<real> part = job.parts[c * job.chunks + chunk];
            if (job.is_backward) return {part.first, part.second};
            double moved = (double)job.template centre<T>(chunk, c) - centre;
            double first =
                part.first + moved * (double)smaller(job.chunk_rows, job.rows - chunk * job.chunk_rows);
            return {first, part.second + moved * (part.first + first)};
        });
        if (threadIdx.x == 0) job.settle(c, centre, all);
    }
}

template <class T, bool backward, class real>
static ib_status run_norm(ib_context *context, const ib_plan *plan, norm_job<real> &job) {
    // A thread takes rows enough to pay for its setting up, but not so many that its sums drift.
    enum { BAND_PACKS = 8, ENOUGH_BLOCKS = 1024, FEWEST_ROWS = 4 * RUN, MOST_ROWS = 64 * RUN };
    job.rows = plan->attributes[0], job.channels = plan->attributes[1], job.is_backward = backward;
    job.is_measured = plan->attributes[2] && job.rows, job.share = 1 / (double)larger(job.rows, 1);
    job.is_packed = can_pack<T>(job.channels, job.input, job.gradient, job.out);
    int64_t packs = divide_up(job.channels, FEW<T>);
    job.across = packs > 2 * BAND_PACKS ? (int)BAND_PACKS : (int)packs, job.down = THREADS / job.across;
    job.bands = divide_up(packs, job.across);
    int64_t thread_rows = round_up(divide_up(job.rows * job.bands, ENOUGH_BLOCKS * job.down), RUN);
    job.chunk_rows = job.down * larger(FEWEST_ROWS, smaller(thread_rows, MOST_ROWS));
    job.chunks = larger(1, divide_up(job.rows, job.chunk_rows));

    auto kernel = normalise<T, backward>;
    grid size = {job.chunks * job.bands};
    if (backward || job.is_measured) {
        if (job.chunks == 1) return launch(context, kernel, size, job, AT_ONCE);
        TRY(scratch(context, &job.parts, job.channels * job.chunks));
        TRY(launch(context, kernel, size, job, SUMMARISING));
        TRY(launch(context, merge_chunks<T>, {job.channels, threads_to_total(job.chunks)}, job));
    }
    return launch(context, kernel, size, job, FINISHING);
}

ANY_FLOAT_KERNEL(batch_norm) {
    typedef working<T> real;
    norm_job<real> job = {};
    job.input = operands[0], job.weight = (real *)operands[1], job.bias = (real *)operands[2];
    job.running_mean = (real *)operands[3], job.running_variance = (real *)operands[4];
    job.momentum = scalar_at(plan, operands, 5), job.eps = scalar_at(plan, operands, 6);
    job.out = operands[7], job.means = (real *)operands[8], job.inverses = (real *)operands[9];
    return run_norm<T, false>(context, plan, job);
}

ANY_FLOAT_KERNEL(batch_norm_gradient) {
    typedef working<T> real;
    norm_job<real> job = {};
    job.gradient = operands[0], job.input = operands[1], job.weight = (real *)operands[2];
    job.means = (real *)operands[3], job.inverses = (real *)operands[4];
    job.out = operands[5], job.weight_gradient = (real *)operands[6], job.bias_gradient = (real *)operands[7];
    return run_norm<T, true>(context, plan, job);
}
