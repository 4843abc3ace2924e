// Reductions over one contiguous row, for the kernels that work a row at a time.
#pragma once
#include "real.h"

// Ignores NaN, which then shows in whatever is computed from the row.
INLINE real row_maximum(const real *row, int64_t length) {
    vector best = splat(-INFINITY);
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) best = greater(load(row + i), best);
    real top = -INFINITY;
    for (int lane = 0; lane < LANES; lane++) top = best[lane] > top ? best[lane] : top;
    for (; i < length; i++) top = row[i] > top ? row[i] : top;
    return top;
}

INLINE double row_sum(const real *row, int64_t length) {
    enum { RUN = 64 * LANES };
    double total = 0;
    for (int64_t start = 0; start < length; start += RUN) {
        vector sum = splat(0);
        for (int64_t i = start; i < smaller(start + RUN, length); i += LANES)
            sum += load_first(row + i, length - i);
        total += lane_sum(sum);
    }
    return total;
}

INLINE double row_dot(const real *a, const real *b, int64_t length) {
    enum { RUN = 64 * LANES };
    double total = 0;
    for (int64_t start = 0; start < length; start += RUN) {
        vector sum = splat(0);
        for (int64_t i = start; i < smaller(start + RUN, length); i += LANES)
            sum += load_first(a + i, length - i) * load_first(b + i, length - i);
        total += lane_sum(sum);
    }
    return total;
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
    for (int64_t i = 0; i < length; i += LANES) // by whole vectors, since most rows are short
        store_first(out + i, exponential(load_first(row + i, length - i) - top), length - i);
    return row_sum(out, length);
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
