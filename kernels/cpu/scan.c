// Running sums, products and extremes along rows.
// Operands: input (rows, length), out (rows, length). Attributes: length, the type to accumulate in.
#include "shared/scalar_math.h"
#include "stream.h"

typedef enum { SUM, PRODUCT, LARGEST, SMALLEST } scan_kind;

typedef struct scan_job {
    stream input, out;
    int64_t rows, length, rows_per_task;
    scan_kind kind;
    void (*scan_row)(const struct scan_job *job, int64_t first);
} scan_job;

#define COMBINED(kind, a, b)                                                                                 \
    (kind == SUM ? a + b : kind == PRODUCT ? a * b : kind == LARGEST ? NAN_MAX(a, b) : NAN_MIN(a, b))

#define SCAN_ROW(Type, field)                                                                                \
    static void scan_##field(const scan_job *job, int64_t first) {                                           \
        block_buffer buffer, totals;                                                                         \
        Type total = 0;                                                                                      \
        for (int64_t start = first, end = first + job->length; start < end; start += BLOCK) {                \
            int64_t count = smaller(BLOCK, end - start);                                                     \
            const Type *values = stream_read(&job->input, start, count, &buffer);                            \
            for (int64_t i = 0; i < count; i++)                                                              \
                totals.field[i] = total =                                                                    \
                    start + i == first ? values[i] : COMBINED(job->kind, total, values[i]);                  \
            stream_write(&job->out, start, count, &totals);                                                  \
        }                                                                                                    \
    }

SCAN_ROW(float, f32)
SCAN_ROW(double, f64)
SCAN_ROW(int64_t, i64)

static void scan_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const scan_job *job = opaque;
    int64_t end = smaller((task + 1) * job->rows_per_task, job->rows);
    for (int64_t row = task * job->rows_per_task; row < end; row++) job->scan_row(job, row * job->length);
}

static ib_status scan(ib_context *context, const ib_plan *plan, void *const *operands, scan_kind kind) {
    int64_t length = plan->attributes[0];
    ib_dtype type = (ib_dtype)plan->attributes[1];
    scan_job job = {.input = {&plan->layouts[0], operands[0], type},
                    .out = {&plan->layouts[1], operands[1], type},
                    .rows = element_count(&plan->layouts[1]) / length,
                    .length = length,
                    .rows_per_task = divide_up(TASK_ELEMENTS, length),
                    .kind = kind,
                    .scan_row = type == IB_INT64     ? scan_i64
                                : type == IB_FLOAT64 ? scan_f64
                                                     : scan_f32};
    return run_tasks(context,
                     (tasks){.run = scan_task, .job = &job, .count = divide_up(job.rows, job.rows_per_task)});
}

KERNEL(cumsum) { return scan(context, plan, operands, SUM); }
KERNEL(cumprod) { return scan(context, plan, operands, PRODUCT); }
KERNEL(cummax) { return scan(context, plan, operands, LARGEST); }
KERNEL(cummin) { return scan(context, plan, operands, SMALLEST); }
