// The position of the first largest or smallest value in each row; a NaN beats any number.
// Operands: input (rows, length), out (rows). Attribute: length.
#include "stream.h"

typedef struct {
    stream input;
    int64_t *out, rows, length, rows_per_task;
    bool largest;
} search_job;

#define SEARCH(name, Type)                                                                                   \
    static int64_t name(const search_job *job, int64_t row) {                                                \
        block_buffer buffer;                                                                                 \
        Type best = 0;                                                                                       \
        int64_t where = -1;                                                                                  \
        for (int64_t start = 0; start < job->length; start += BLOCK) {                                       \
            int64_t count = smaller(BLOCK, job->length - start);                                             \
            const Type *values = stream_read(&job->input, row * job->length + start, count, &buffer);        \
            for (int64_t i = 0; i < count; i++) {                                                            \
                Type value = values[i];                                                                      \
                if (!(value <= best || value >= best)) return start + i;                                     \
                if (where < 0 || (job->largest ? value > best : value < best))                               \
                    best = value, where = start + i;                                                         \
            }                                                                                                \
        }                                                                                                    \
        return where;                                                                                        \
    }

SEARCH(search_reals, double)
SEARCH(search_integers, int64_t)

static void search_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const search_job *job = opaque;
    for (int64_t row = task * job->rows_per_task; row < smaller((task + 1) * job->rows_per_task, job->rows);
         row++)
        job->out[row] = (job->input.type == IB_INT64 ? search_integers : search_reals)(job, row);
}

static ib_status search(ib_context *context, const ib_plan *plan, void *const *operands, bool largest) {
    ib_dtype type = plan->layouts[0].dtype <= IB_INT64 ? IB_INT64 : IB_FLOAT64;
    search_job job = {.input = {&plan->layouts[0], operands[0], type},
                      .out = operands[1],
                      .rows = element_count(&plan->layouts[1]),
                      .length = plan->attributes[0],
                      .rows_per_task = divide_up(TASK_ELEMENTS, plan->attributes[0]),
                      .largest = largest};
    return run_tasks(
        context, (tasks){.run = search_task, .job = &job, .count = divide_up(job.rows, job.rows_per_task)});
}

KERNEL(argmax) { return search(context, plan, operands, true); }
KERNEL(argmin) { return search(context, plan, operands, false); }
