// Reductions over one contiguous row, for the kernels that work a row at a time.
#pragma once
#include "real.h"

// Rows are taken by whole vectors, since most are short and scalar code for their ends would cost as much as
// the rest. PART is the vector at `i` of a row of `length`, with zeros after the row's end.
#define FOR_PARTS for (int64_t i = 0; i < length; i += LANES)
#define PART(row) load_first((row) + i, length - i)
#define SET_PART(row, value) store_first((row) + i, value, length - i)

INLINE vector padded(vector value, int64_t lanes, real rest) {
    return lanes >= LANES ? value : choose(first_lanes(lanes), value, splat(rest));
}

// The sum over a row of an expression of PARTs. It moves into a double before it grows long enough to drift.
#define ROW_SUM(value)                                                                                       \
    ({                                                                                                       \
        double row_total = 0;                                                                                \
        for (int64_t i = 0; i < length;) {                                                                   \
            vector run_total = splat(0);                                                                     \
            for (int64_t end = smaller(i + 64 * LANES, length); i < end; i += LANES)                         \
                run_total += padded(value, length - i, 0);                                                   \
            row_total += lane_sum(run_total);                                                                \
        }                                                                                                    \
        row_total;                                                                                           \
    })

INLINE double row_sum(const real *row, int64_t length) { return ROW_SUM(PART(row)); }

// Ignores NaN, which then shows in whatever is computed from the row.
INLINE real row_maximum(const real *row, int64_t length) {
    vector best = splat(-INFINITY);
    FOR_PARTS best = greater(padded(PART(row), length - i, -INFINITY), best);
    real top = -INFINITY;
    _Pragma("omp simd reduction(max : top)") for (int lane = 0; lane < LANES; lane++) top =
        best[lane] > top ? best[lane] : top;
    return top;
}

// Defines a function of vectors from one of scalar_math.h.
#define BY_LANES(name, function)                                                                             \
    INLINE vector name(vector value) {                                                                       \
        real lanes[LANES];                                                                                   \
        store(lanes, value);                                                                                 \
        VECTORISED                                                                                           \
        for (int lane = 0; lane < LANES; lane++) lanes[lane] = FAST(function, lanes[lane]);                  \
        return load(lanes);                                                                                  \
    }

BY_LANES(exponential, exp)

// Writes exp(row - top), and returns its sum.
INLINE double exponentiate(real *out, const real *row, int64_t length, real top) {
    FOR_PARTS SET_PART(out, exponential(PART(row) - top));
    return row_sum(out, length);
}

// The logarithm of that sum. Where the top's own 1 would swamp the others, they are summed without it.
INLINE double log_sum_exp(real *out, const real *row, int64_t length, real top) {
    double sum = exponentiate(out, row, length, top);
    if (!(sum < 1.125)) return log(sum);
    return log1p(ROW_SUM(choose((mask)(PART(out) < splat(0.5)), PART(out), splat(0))));
}

// Calls visit(job, row, workspace) for each row, several rows to a task.
typedef struct {
    void (*visit)(const void *job, int64_t row, void *workspace);
    const void *job;
    int64_t rows, length, workspace_bytes;
} row_work;

INLINE int64_t rows_per_task(const row_work *work) {
    return divide_up(TASK_ELEMENTS / 4, work->length + LANES);
}

static inline void rows_task(const void *opaque, int64_t task, void *workspace) {
    const row_work *work = opaque;
    int64_t first = task * rows_per_task(work), end = smaller(first + rows_per_task(work), work->rows);
    for (int64_t row = first; row < end; row++) work->visit(work->job, row, workspace);
}

INLINE ib_status run_rows(ib_context *context, row_work work) {
    return run_tasks(context, (tasks){.run = rows_task,
                                      .job = &work,
                                      .count = divide_up(work.rows, rows_per_task(&work)),
                                      .workspace_bytes = work.workspace_bytes,
                                      .flush_denormals = true});
}
