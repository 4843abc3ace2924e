// Layer and RMS normalisation, along contiguous rows. See cpu/typed/layer_norm.c for the plans.
#include "rows.cuh"

// Of a row less its first element, which keeps a large mean from swamping a small variance.
template <class real> struct moments {
    real count, mean, squares; // the sum of (x - mean)^2
    real gradients, along;     // the sums of the weighted gradient, and of that times (x - mean)

    __device__ moments operator+(const moments &other) const {
        real both = count + other.count, gap = other.mean - mean;
        real ours = gap * (other.count / both), theirs = gap * (count / both); // how far each mean moves
        return {both, mean + ours, squares + other.squares + gap * ours * count, gradients + other.gradients,
                along + other.along - gradients * ours + other.gradients * theirs};
    }
};

template <class real> struct layer_job {
    const real *input, *gradient, *weight, *bias;
    real *out;
    scalar eps;
    bool centres;
    // The gradient's blocks each sum every `chunks`th group of rows into (chunks, length) of these.
    real *weight_sums, *bias_sums;
    int64_t chunks;

    __device__ void load_row(real (&x)[HELD<real>], const tile<real> &at) const {
        real first = centres && at.count ? input[at.start - at.column] : 0;
        at.load(x, input + at.start);
        FOR_HELD (e) x[e] = e < at.held ? x[e] - first : 0;
    }

    __device__ moments<real> measure(const real (&x)[HELD<real>], const tile<real> &at) const {
        real sum = 0, squares = 0;
        FOR_HELD (e) sum += x[e];
        real mean = centres ? at.across_team(sum) / (real)at.count : 0;
        FOR_HELD (e) squares += e < at.held ? (x[e] - mean) * (x[e] - mean) : 0;
        return {(real)at.count, mean, at.across_team(squares), 0, 0};
    }
};

template <class real>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    normalise_rows(tiled_rows<moments<real>> rows, layer_job<real> job) {
    real eps = (real)number(job.eps);
    FOR_EACH_BLOCK (block, rows.blocks) {
        tile<real> at(rows, block);
        real x[HELD<real>], given[HELD<real>];
        job.load_row(x, at);
        moments<real> row;
        if (!at.summarise_row(rows, row, [&] { return job.measure(x, at); })) continue;
        real inverse = 1 / sqrt(row.squares / row.count + eps);
        at.load_weights(given, job.weight);
        FOR_HELD (e) x[e] = (x[e] - row.mean) * inverse * given[e];
        if (job.bias) {
            at.load(given, job.bias + at.column);
            FOR_HELD (e) x[e] += given[e];
        }
        at.store(job.out + at.start, x);
    }
}

template <class real> static layer_job<real> read_job(const ib_plan *plan, void *const *operands) {
    layer_job<real> job = {};
    job.input = (const real *)operands[0], job.weight = (const real *)operands[1],
    job.out = (real *)operands[4];
    job.eps = scalar_at(plan, operands, 3), job.centres = plan->attributes[2];
    return job;
}

template <class real>
static tiled_rows<moments<real>> rows_of(const ib_plan *plan, const layer_job<real> &job) {
    int64_t length = plan->attributes[1];
    bool is_packed = can_pack<real>(length, job.input, job.gradient, job.out, job.weight, job.bias,
                                    job.weight_sums, job.bias_sums);
    return tile_rows<moments<real>, real>(plan->attributes[0], length, is_packed);
}

FLOATING_KERNEL(layer_norm) {
    layer_job<real> job = read_job<real>(plan, operands);
    job.bias = (const real *)operands[2];
    auto rows = rows_of(plan, job);
    return run_rows(context, normalise_rows<real>, rows.whole(), rows, job);
}

// Writes the sum over the block's teams, whose tiles all have the same columns.
template <class real>
DEVICE void store_sums(real *row, const real (&sums)[HELD<real>], tile<real> at, int64_t length) {
    if (at.team > WARP) return at.store(row + at.column, sums);
    __shared__ few<real> packs[THREADS * PACKS_HELD];
    real *of_teams = (real *)packs;
    at.held = HELD<real>; // a team with no rows has zeros to add
    __syncthreads();
    at.store(of_teams + (threadIdx.x - at.member) * HELD<real>, sums);
    __syncthreads();
    for (int column = threadIdx.x; column < length; column += THREADS) {
        real total = 0;
        for (int i = column; i < THREADS * HELD<real>; i += at.team * HELD<real>) total += of_teams[i];
        row[column] = total;
    }
}

// A thread keeps to the same columns from row to row, so the weight's gradient takes no pass of its own.
template <class real>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    gradient_rows(tiled_rows<moments<real>> rows, layer_job<real> job) {
    real eps = (real)number(job.eps);
    int64_t stride = job.chunks * rows.tiles;
    FOR_EACH_BLOCK (first, stride) {
        real weight_sums[HELD<real>] = {}, bias_sums[HELD<real>] = {};
        for (int64_t block = first; block < rows.blocks; block += stride) {
            tile<real> at(rows, block);
            real x[HELD<real>], incoming[HELD<real>], weights[HELD<real>];
            at.load(incoming, job.gradient + at.start);
            job.load_row(x, at);
            at.load_weights(weights, job.weight);
            moments<real> row;
            bool is_ready = at.summarise_row(rows, row, [&] {
                moments<real> found = job.measure(x, at);
                FOR_HELD (e) {
                    found.gradients += weights[e] * incoming[e];
                    found.along += weights[e] * incoming[e] * (x[e] - found.mean);
                }
                found.gradients = at.across_team(found.gradients), found.along = at.across_team(found.along);
                return found;
            });
            if (!is_ready || !at.count) continue;
            real share = 1 / row.count, inverse = 1 / sqrt(row.squares * share + eps);
            real mean = job.centres ? row.gradients * share : 0, along = row.along * share * inverse;
            FOR_HELD (e) {
                real standard = (x[e] - row.mean) * inverse;
                weight_sums[e] += incoming[e] * standard, bias_sums[e] += incoming[e];
                x[e] = (weights[e] * incoming[e] - mean - standard * along) * inverse;
            }
            at.store(job.out + at.start, x);
        }
        if (rows.now == SUMMARISING) continue;
        tile<real> at(rows, first);
        int64_t start = first / rows.tiles * rows.length;
        store_sums(job.weight_sums + start, weight_sums, at, rows.length);
        store_sums(job.bias_sums + start, bias_sums, at, rows.length);
    }
}

// A block takes a band of `width` columns, and its threads share out the chunks.
template <class real>
static __global__ void sum_chunks(const real *sums, int64_t chunks, int64_t length, int width, real *weight,
                                  real *bias) {
    int64_t bands = divide_up(length, width);
    int thread = threadIdx.x;
    FOR_EACH_BLOCK (block, 2 * bands) {
        bool is_bias = block >= bands;
        int64_t column = (block - is_bias * bands) * width + thread % width;
        real total = 0;
        if (column < length) {
#pragma unroll 8
            for (int chunk = thread / width; chunk < chunks; chunk += THREADS / width)
                total += sums[(is_bias * chunks + chunk) * length + column];
        }
        total = merged_in_block(total, THREADS, width);
        if (thread < width && column < length) (is_bias ? bias : weight)[column] = total;
    }
}

FLOATING_KERNEL(layer_norm_gradient) {
    enum { MOST_THREADS = 1 << 16 }; // about what a large card holds; more would only lengthen the sums
    layer_job<real> job = read_job<real>(plan, operands);
    job.gradient = (const real *)operands[2];
    real *weight = job.weight_sums = (real *)operands[5], *bias = job.bias_sums = (real *)operands[6];
    auto rows = rows_of(plan, job);
    int threads = rows.whole().threads;
    job.chunks =
        smaller(divide_up(rows.blocks / rows.tiles, 2), larger(1, MOST_THREADS / threads / rows.tiles));
    if (job.chunks != 1) {
        TRY(scratch(context, &job.weight_sums, 2 * job.chunks * rows.length));
        job.bias_sums = job.weight_sums + job.chunks * rows.length;
    }
    TRY(run_rows(context, gradient_rows<real>, {job.chunks * rows.tiles, threads}, rows, job));
    if (job.chunks == 1) return IB_OK;
    int width = THREADS; // narrower for many chunks, down to a sector of memory
    while (width > 8 && job.chunks * width > 8 * THREADS) width /= 2;
    return launch(context, sum_chunks<real>, {2 * divide_up(rows.length, width)}, job.weight_sums, job.chunks,
                  rows.length, width, weight, bias);
}
