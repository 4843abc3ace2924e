// Copies: casts, fills, changes of memory order and concatenation.
#include "stream.h"
#include "transpose.h"

typedef struct {
    stream from, to;
    int64_t count;
} copy_job;

static void copy_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const copy_job *job = opaque;
    int64_t first = task * TASK_ELEMENTS, end = smaller(first + TASK_ELEMENTS, job->count);
    void *target = stream_in_place(&job->to, first, end - first);
    if (target) {
        const void *values = stream_read(&job->from, first, end - first, target);
        if (values != target) memmove(target, values, (end - first) * dtype_size(job->to.type));
        return;
    }
    block_buffer buffer;
    for (int64_t start = first; start < end; start += BLOCK) {
        int64_t count = smaller(BLOCK, end - start);
        const void *values = stream_read(&job->from, start, count, &buffer);
        // An operand may be copied onto itself, and the writer needs its two sides apart.
        if (values != &buffer) memcpy(&buffer, values, count * dtype_size(job->from.type));
        stream_write(&job->to, start, count, &buffer);
    }
}

// A batch of matrices that are read down their columns and written along their rows.
typedef struct {
    const char *from;
    char *to;
    int64_t size, rows, columns, from_step, from_batch_step, patch_rows, patch_columns;
} transpose_job;

static void transpose_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const transpose_job *job = opaque;
    int64_t across = divide_up(job->columns, job->patch_columns),
            down = divide_up(job->rows, job->patch_rows);
    int64_t c = task % across * job->patch_columns, r = task / across % down * job->patch_rows;
    int64_t matrix = task / across / down;
    transpose(job->to + ((matrix * job->columns + c) * job->rows + r) * job->size, job->rows,
              job->from + (matrix * job->from_batch_step + r * job->from_step + c) * job->size,
              job->from_step, smaller(job->patch_rows, job->rows - r),
              smaller(job->patch_columns, job->columns - c), job->size);
}

static bool is_transposition(const ib_layout *from, const ib_layout *to) {
    int rank = from->rank;
    return from->dtype == to->dtype && dtype_size(to->dtype) >= 4 && to->rank == 1 && to->strides[0] == 1 &&
           (rank == 2 || rank == 3) && from->strides[rank - 2] == 1 && from->strides[rank - 1] > 1 &&
           from->shape[rank - 2] * from->shape[rank - 1] >= 256;
}

static ib_status copy_transposed(ib_context *context, const ib_layout *from, void *source, void *target) {
    int rank = from->rank;
    transpose_job job = {.from = source,
                         .to = target,
                         .size = dtype_size(from->dtype),
                         .rows = from->shape[rank - 1],
                         .columns = from->shape[rank - 2],
                         .from_step = from->strides[rank - 1],
                         .from_batch_step = from->strides[0]};
    job.patch_columns = even_part(job.columns, larger(64, 4096 / job.rows));
    job.patch_rows = even_part(job.rows, larger(64, 4096 / job.patch_columns));
    int64_t patches = divide_up(job.columns, job.patch_columns) * divide_up(job.rows, job.patch_rows);
    return run_tasks(
        context,
        (tasks){.run = transpose_task, .job = &job, .count = (rank == 3 ? from->shape[0] : 1) * patches});
}

ib_status copy_elements(ib_context *context, const ib_layout *from, void *source, const ib_layout *to,
                        void *target) {
    int64_t count = element_count(to);
    if (count && is_transposition(from, to)) return copy_transposed(context, from, source, target);
    // Converting on the side of the floats rounds once, and lets 0.5 become true.
    ib_dtype type =
        from->dtype == to->dtype ? to->dtype : working_type(to->dtype > IB_INT64 ? to->dtype : from->dtype);
    copy_job job = {{from, source, type}, {to, target, type}, count};
    return run_tasks(context,
                     (tasks){.run = copy_task, .job = &job, .count = divide_up(count, TASK_ELEMENTS)});
}

// Copies each input in turn to its own region of the output.
// Layouts: an input and its region, for each. Attributes: where each region starts, in elements.
KERNEL(copy) {
    int64_t input_count = plan->layout_count / 2;
    ib_status status = IB_OK;
    for (int64_t i = 0; i < input_count && status == IB_OK; i++) {
        const ib_layout *from = &plan->layouts[2 * i], *to = from + 1;
        char *target = (char *)operands[input_count] + plan->attributes[i] * dtype_size(to->dtype);
        status = copy_elements(context, from, operands[i], to, target);
    }
    return status;
}

// Operands: the old value, which is not read; the new; out. Layouts: the last two.
KERNEL(assign) {
    return copy_elements(context, &plan->layouts[0], operands[1], &plan->layouts[1], operands[2]);
}

// Layout: that of the one output. Attribute: its place among the operands.
KERNEL(zero) {
    memset(operands[plan->attributes[0]], 0, element_count(plan->layouts) * dtype_size(plan->layouts->dtype));
    return IB_OK;
}

// Operands: start, step, out. Integer ranges are counted in integers.
KERNEL(arange) {
    bool whole = plan->layouts[0].dtype == IB_INT64;
    stream out = {&plan->layouts[2], operands[2], whole ? IB_INT64 : IB_FLOAT64};
    block_buffer values;
    for (int64_t start = 0, total = element_count(out.layout); start < total; start += BLOCK) {
        int64_t count = smaller(BLOCK, total - start);
        for (int64_t i = 0; i < count; i++)
            if (whole)
                values.i64[i] = *(int64_t *)operands[0] + (start + i) * *(int64_t *)operands[1];
            else
                values.f64[i] = number(operands[0]) + (double)(start + i) * number(operands[1]);
        stream_write(&out, start, count, &values);
    }
    return IB_OK;
}
