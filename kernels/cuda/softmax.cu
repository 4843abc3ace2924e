// Softmax and cross-entropy along contiguous rows. See softmax.c and cross_entropy.c in cpu/typed for the
// plans.
#include <float.h>

#include "rows.cuh"

template <class real> struct exponentials {
    real top, sum;       // of exp(x - top)
    real weights, below; // for label smoothing, the sums of the classes' weights and of weight * (top - x)
    real others;         // the sum without the top's own 1, which would swamp them

    __device__ exponentials operator+(const exponentials &other) const {
        real high = fmax(top, other.top);
        real ours = sum * exp(top - high), theirs = other.sum * exp(other.top - high);
        return {high, ours + theirs, weights + other.weights,
                below + weights * (high - top) + other.below + other.weights * (high - other.top),
                (top < high ? ours : others) + (other.top < high ? theirs : other.others)};
    }

    __device__ real log_sum() const { return sum >= 1 && sum < (real)1.125 ? log1p(others) : log(sum); }
};

template <class real> using tiled_logits = tiled_rows<exponentials<real>>;

// The top ignores NaN, which shows in the sum. It is never -infinity, so a tile that is all masked sums to 0.
template <class real>
DEVICE exponentials<real> exponentiate(const tile<real> &at, const real (&x)[HELD<real>]) {
    real top = sizeof(real) == sizeof(float) ? (real)-FLT_MAX : (real)-DBL_MAX, sum = 0, others = 0;
    FOR_HELD (e) top = e < at.held ? fmax(top, x[e]) : top;
    top = at.across_team(top, greatest());
    FOR_HELD (e) {
        real term = exp(e < at.held ? x[e] - top : (real)-INFINITY);
        sum += term, others += term < (real)0.5 ? term : 0;
    }
    return {top, at.across_team(sum), 0, 0, at.across_team(others)};
}

template <class real> struct softmax_job {
    const real *input;
    real *out;
    bool takes_logs;
};

template <class real>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    softmax_rows(tiled_logits<real> rows, softmax_job<real> job) {
    FOR_EACH_BLOCK (block, rows.blocks) {
        tile<real> at(rows, block);
        real x[HELD<real>];
        at.load(x, job.input + at.start);
        exponentials<real> row;
        if (!at.summarise_row(rows, row, [&] { return exponentiate(at, x); })) continue;
        if (job.takes_logs) {
            real log_sum = row.log_sum();
            FOR_HELD (e) x[e] = (x[e] - row.top) - log_sum;
        } else {
            real scale = 1 / row.sum;
            FOR_HELD (e) x[e] = exp(x[e] - row.top) * scale;
        }
        at.store(job.out + at.start, x);
    }
}

template <class real>
static ib_status each_row(ib_context *context, const ib_plan *plan, void *const *operands, bool takes_logs) {
    softmax_job<real> job = {(const real *)operands[0], (real *)operands[1], takes_logs};
    int64_t length = plan->attributes[1];
    auto rows = tile_rows<exponentials<real>, real>(plan->attributes[0], length,
                                                    can_pack<real>(length, job.input, job.out));
    return run_rows(context, softmax_rows<real>, rows.whole(), rows, job);
}

FLOATING_KERNEL(softmax) { return each_row<real>(context, plan, operands, false); }
FLOATING_KERNEL(log_softmax) { return each_row<real>(context, plan, operands, true); }

enum reduction { NONE, MEAN, SUM };

// Of many rows: their losses, and the weights of their targets.
struct tally {
    double losses, weights;
    __device__ tally operator+(const tally &other) const {
        return {losses + other.losses, weights + other.weights};
    }
};

template <class real> struct loss_job {
    const real *logits, *weight, *gradient;
    const int64_t *targets;
    int64_t rows, classes, ignored;
    reduction reduce;
    scalar smoothing;
    reporter faults;
    real *out;
    real *losses;  // of each row; NULL for the gradient
    real *reduced; // from the tally: the loss, or for the gradient, a mean's divisor
    bool tallies;  // the rows' kernel is one block, so it can do without a launch for the tally

    // A bad target counts as ignored, so that no update is spoilt before the error is raised.
    __device__ bool counts(int64_t target) const {
        return target != ignored && target >= 0 && target < classes;
    }
    __device__ real weight_of(int64_t target) const { return weight ? weight[target] : 1; }

    // Or -1 if it doesn't count.
    __device__ int64_t target_of(const tile<real> &at) const {
        int64_t target = at.count ? targets[at.row] : ignored;
        if (counts(target)) return target;
        if (target != ignored && at.leads()) faults.report(IB_BAD_INDEX, target, classes);
        return -1;
    }

    __device__ tally tally_of(int64_t first, int64_t count) const {
        return total_in_block(count, [&](int64_t i) {
            int64_t target = targets[first + i];
            return tally{losses ? losses[first + i] : 0, counts(target) ? weight_of(target) : 0};
        });
    }

    __device__ void conclude(tally all) const {
        if (threadIdx.x == 0)
            *reduced = (real)(!losses ? all.weights : reduce == MEAN ? all.losses / all.weights : all.losses);
    }
};

enum { TALLIED_ROWS = 8 * THREADS }; // by one block

template <class real>
static __global__ void tally_rows(loss_job<real> job, tally *parts, int64_t count, stage now) {
    if (now == FINISHING) return job.conclude(total_in_block(count, [&](int64_t i) { return parts[i]; }));
    FOR_EACH_BLOCK (part, count) {
        tally found =
            job.tally_of(part * TALLIED_ROWS, smaller(TALLIED_ROWS, job.rows - part * TALLIED_ROWS));
        if (now == AT_ONCE) job.conclude(found);
        if (now == SUMMARISING && threadIdx.x == 0) parts[part] = found;
    }
}

template <class real> static ib_status run_tally(ib_context *context, const loss_job<real> &job) {
    int64_t count = larger(1, divide_up(job.rows, TALLIED_ROWS));
    tally *parts = nullptr;
    if (count == 1) return launch(context, tally_rows<real>, {1}, job, parts, count, AT_ONCE);
    TRY(scratch(context, &parts, count));
    TRY(launch(context, tally_rows<real>, {count}, job, parts, count, SUMMARISING));
    return launch(context, tally_rows<real>, {1}, job, parts, count, FINISHING);
}

template <class real>
DEVICE exponentials<real> summarise_logits(const tile<real> &at, const real (&x)[HELD<real>],
                                           const real *weight, real smoothing) {
    exponentials<real> found = exponentiate(at, x);
    if (!(smoothing > 0)) return found;
    real weights[HELD<real>];
    at.load_weights(weights, weight);
    FOR_HELD (e)
        if (e < at.held) found.weights += weights[e], found.below += weights[e] * (found.top - x[e]);
    found.weights = at.across_team(found.weights), found.below = at.across_team(found.below);
    return found;
}

template <class real>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    loss_rows(tiled_logits<real> rows, loss_job<real> job) {
    real smoothing = (real)number(job.smoothing);
    FOR_EACH_BLOCK (block, rows.blocks) {
        tile<real> at(rows, block);
        int64_t target = job.target_of(at);
        exponentials<real> row;
        bool is_ready = at.summarise_row(rows, row, [&] {
            real x[HELD<real>];
            at.load(x, job.logits + at.start);
            return summarise_logits(at, x, job.weight, smoothing);
        });
        if (!is_ready || !at.leads()) continue;
        real loss = 0, log_sum = row.log_sum();
        if (target >= 0) {
            real at_target =
                job.weight_of(target) * (log_sum - (job.logits[at.row * job.classes + target] - row.top));
            real everywhere = smoothing > 0 ? row.weights * log_sum + row.below : 0;
            loss = (1 - smoothing) * at_target + smoothing / (real)job.classes * everywhere;
        }
        job.losses[at.row] = loss;
    }
    if (!job.tallies) return;
    __syncthreads();
    job.conclude(job.tally_of(0, job.rows));
}

// The gradient is p * sum(q) - q.
template <class real>
static __global__ void __launch_bounds__(LARGEST_TEAM)
    gradient_rows(tiled_logits<real> rows, loss_job<real> job) {
    if (job.tallies) {
        job.conclude(job.tally_of(0, job.rows));
        __syncthreads();
    }
    real smoothing = (real)number(job.smoothing);
    FOR_EACH_BLOCK (block, rows.blocks) {
        tile<real> at(rows, block);
        int64_t target = job.target_of(at);
        real x[HELD<real>];
        at.load(x, job.logits + at.start);
        exponentials<real> row;
        if (!at.summarise_row(rows, row, [&] { return summarise_logits(at, x, job.weight, smoothing); }))
            continue;
        if (target < 0) {
            FOR_HELD (e) x[e] = 0;
        } else {
            real gradient =
                job.gradient[job.reduce == NONE ? at.row : 0] / (job.reduce == MEAN ? *job.reduced : 1);
            real at_target = gradient * (1 - smoothing) * job.weight_of(target);
            real everywhere = gradient * smoothing / (real)job.classes;
            real scale = (at_target + everywhere * row.weights) / row.sum;
            FOR_HELD (e) x[e] = exp(x[e] - row.top) * scale;
            if (smoothing > 0) {
                real weights[HELD<real>];
                at.load_weights(weights, job.weight);
                FOR_HELD (e) x[e] -= everywhere * weights[e];
            }
            int marked = at.held_at(target);
            FOR_HELD (e) x[e] -= e == marked ? at_target : 0;
        }
        at.store(job.out + at.start, x);
    }
}

template <class real>
static tiled_logits<real> prepare(ib_context *context, const ib_plan *plan, void *const *operands,
                                  loss_job<real> &job) {
    const int64_t *given = plan->attributes;
    job.logits = (const real *)operands[0], job.targets = (const int64_t *)operands[1];
    job.weight = (const real *)operands[2], job.smoothing = scalar_at(plan, operands, 3);
    job.rows = given[0], job.classes = given[1], job.ignored = given[2], job.reduce = (reduction)given[3];
    job.faults = reporter_for(context);
    bool is_packed = can_pack<real>(job.classes, job.logits, job.weight, job.out);
    auto rows = tile_rows<exponentials<real>, real>(job.rows, job.classes, is_packed);
    job.tallies = rows.blocks == 1 && rows.team <= WARP;
    return rows;
}

FLOATING_KERNEL(cross_entropy) {
    loss_job<real> job = {};
    auto rows = prepare(context, plan, operands, job);
    job.losses = job.reduced = (real *)operands[4];
    job.tallies &= job.reduce != NONE;
    if (job.reduce != NONE) TRY(scratch(context, &job.losses, larger(job.rows, 1)));
    TRY(summarise_long_rows(context, loss_rows<real>, rows.whole(), rows, job));
    if (rows.now == FINISHING) { // all that is left of a row is one thread's work
        exponentials<real> *of_rows = rows.of_rows;
        rows = tile_rows<exponentials<real>, real>(job.rows, 1, false);
        rows.now = FINISHING, rows.of_rows = of_rows;
    }
    TRY(launch(context, loss_rows<real>, rows.whole(), rows, job));
    return job.reduce == NONE || job.tallies ? IB_OK : run_tally(context, job);
}

FLOATING_KERNEL(cross_entropy_gradient) {
    loss_job<real> job = {};
    job.gradient = (const real *)operands[4], job.out = (real *)operands[5];
    auto rows = prepare(context, plan, operands, job);
    job.tallies &= job.reduce == MEAN;
    if (job.reduce == MEAN) TRY(scratch(context, &job.reduced, 1));
    if (job.reduce == MEAN && !job.tallies) TRY(run_tally(context, job));
    return run_rows(context, gradient_rows<real>, rows.whole(), rows, job);
}
