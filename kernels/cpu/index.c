// Reading and writing at positions given by tensors of indices. One pair of kernels serves advanced
// indexing, gather, scatter and index_select: they differ only in how Python lays the loop out.
//
// Every layout has the loop's shape. The indexed tensor has stride 0 along the dimensions that the
// indices supply, and each index adds its value times a stride.
// Attributes: whether negative indices count from the end, whether to accumulate, then for each
// index the size and the stride of its dimension.
#include "stream.h"

typedef struct {
    const ib_plan *plan;
    const ib_layout *indexed_layout, *flat_layout, *index_layouts;
    char *indexed, *flat; // `flat` is the side that is walked in order: the result, or the values
    void *const *indices;
    int64_t index_count, count, run; // `run` neighbouring elements share their indices
    int64_t runs_per_task;
    enum { READ, WRITE, ACCUMULATE } action;
} index_job;

static ib_status check_indices(ib_context *context, const index_job *job) {
    block_buffer buffer;
    for (int64_t i = 0; i < job->index_count; i++) {
        ib_layout distinct = job->index_layouts[i];
        int64_t shape[IB_MAX_RANK], size = job->plan->attributes[2 + 2 * i];
        for (int d = 0; d < distinct.rank; d++) shape[d] = distinct.strides[d] ? distinct.shape[d] : 1;
        distinct.shape = shape;
        stream indices = {&distinct, job->indices[i], IB_INT64};
        int64_t lowest = job->plan->attributes[0] ? -size : 0;
        for (int64_t start = 0, total = element_count(&distinct); start < total; start += BLOCK) {
            int64_t count = smaller(BLOCK, total - start);
            const int64_t *values = stream_read(&indices, start, count, &buffer);
            for (int64_t j = 0; j < count; j++)
                if (values[j] < lowest || values[j] >= size) {
                    context->fault_value = values[j];
                    context->fault_limit = size;
                    return IB_BAD_INDEX;
                }
        }
    }
    return IB_OK;
}

// The layout whose elements are the starts of the runs.
static ib_layout run_starts(const index_job *job, const ib_layout *layout) {
    ib_layout starts = *layout;
    starts.rank -= job->run > 1;
    return starts;
}

static void list_offsets(const index_job *job, const ib_layout *whole, int64_t first, int64_t count,
                         int64_t *offsets) {
    ib_layout layout = run_starts(job, whole);
    cursor at;
    for (cursor_seek(&at, &layout, first); count > 0; cursor_next_row(&at, &layout)) {
        int64_t row = smaller(count, cursor_left_in_row(&at, &layout));
        for (int64_t i = 0; i < row; i++) *offsets++ = at.offset + i * layout.strides[layout.rank - 1];
        count -= row;
    }
}

#define MOVE_RUNS(Type, statement)                                                                           \
    for (int64_t r = 0; r < count; r++) {                                                                    \
        Type *restrict to = (Type *)target + to_offsets[r];                                                  \
        const Type *restrict from = (const Type *)source + from_offsets[r];                                  \
        if (to_step == 1 && from_step == 1 && job->run > 1)                                                  \
            for (int64_t t = 0, f = 0; t < job->run; t++, f++) statement;                                    \
        else                                                                                                 \
            for (int64_t i = 0, t = 0, f = 0; i < job->run; i++, t += to_step, f += from_step) statement;    \
    }                                                                                                        \
    break

static void move_runs(const index_job *job, int64_t count, char *target, const int64_t *to_offsets,
                      int64_t to_step, const char *source, const int64_t *from_offsets, int64_t from_step) {
    ib_dtype dtype = job->flat_layout->dtype;
    // clang-format off
    if (job->action != ACCUMULATE) switch (dtype_size(dtype)) {
        case 1: MOVE_RUNS(uint8_t, to[t] = from[f]);
        case 2: MOVE_RUNS(uint16_t, to[t] = from[f]);
        case 4: MOVE_RUNS(uint32_t, to[t] = from[f]);
        default: MOVE_RUNS(uint64_t, to[t] = from[f]);
    } else switch (dtype) {
        case IB_BOOL: MOVE_RUNS(uint8_t, to[t] |= from[f]);
        case IB_UINT8: case IB_INT8: MOVE_RUNS(uint8_t, to[t] += from[f]);
        case IB_INT16: MOVE_RUNS(uint16_t, to[t] += from[f]);
        case IB_INT32: MOVE_RUNS(uint32_t, to[t] += from[f]);
        case IB_INT64: MOVE_RUNS(uint64_t, to[t] += from[f]);
        case IB_FLOAT64: MOVE_RUNS(double, to[t] += from[f]);
        default: MOVE_RUNS(float, to[t] += from[f]); // half precision is accumulated in float32
    }
    // clang-format on
}

static void index_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const index_job *job = opaque;
    int last = job->flat_layout->rank - 1;
    int64_t indexed_step = job->indexed_layout->strides[last], flat_step = job->flat_layout->strides[last];
    int64_t indexed_offsets[BLOCK], flat_offsets[BLOCK];
    block_buffer buffer;
    int64_t end = smaller((task + 1) * job->runs_per_task, job->count / job->run);
    for (int64_t first = task * job->runs_per_task; first < end; first += BLOCK) {
        int64_t count = smaller(BLOCK, end - first);
        list_offsets(job, job->indexed_layout, first, count, indexed_offsets);
        list_offsets(job, job->flat_layout, first, count, flat_offsets);
        for (int64_t i = 0; i < job->index_count; i++) {
            ib_layout starts = run_starts(job, &job->index_layouts[i]);
            const int64_t *values =
                stream_read(&(stream){&starts, job->indices[i], IB_INT64}, first, count, &buffer);
            int64_t size = job->plan->attributes[2 + 2 * i], stride = job->plan->attributes[3 + 2 * i];
            for (int64_t r = 0; r < count; r++)
                indexed_offsets[r] += (values[r] + (values[r] < 0) * size) * stride;
        }
        if (job->action == READ)
            move_runs(job, count, job->flat, flat_offsets, flat_step, job->indexed, indexed_offsets,
                      indexed_step);
        else
            move_runs(job, count, job->indexed, indexed_offsets, indexed_step, job->flat, flat_offsets,
                      flat_step);
    }
}

static void measure_runs(index_job *job) {
    int last = job->flat_layout->rank - 1;
    job->count = element_count(job->flat_layout);
    job->run = last > 0 && job->count ? job->flat_layout->shape[last] : 1;
    for (int64_t i = 0; i < job->index_count; i++)
        if (job->index_layouts[i].strides[last]) job->run = 1;
    // Writes go in order on one thread: with repeated indices, the result depends on that order.
    job->runs_per_task = divide_up(job->action == READ ? TASK_ELEMENTS : larger(job->count, 1), job->run);
}

static ib_status run_index_job(ib_context *context, const index_job *job) {
    int64_t count = divide_up(job->count / job->run, job->runs_per_task);
    return run_tasks(context, (tasks){.run = index_task, .job = job, .count = count});
}

// Operands: input, indices..., out.
KERNEL(take) {
    int64_t last = plan->layout_count - 1;
    index_job job = {.plan = plan,
                     .indexed_layout = &plan->layouts[0],
                     .indexed = operands[0],
                     .flat_layout = &plan->layouts[last],
                     .flat = operands[last],
                     .index_layouts = &plan->layouts[1],
                     .indices = &operands[1],
                     .index_count = last - 1,
                     .action = READ};
    measure_runs(&job);
    ib_status status = check_indices(context, &job);
    return status ? status : run_index_job(context, &job);
}

// Operands: input, values, indices..., out. Out starts as a copy of the input, unless it is the input.
// Two more layouts at the end describe that copy.
KERNEL(put) {
    int64_t last = plan->layout_count - 3;
    index_job job = {.plan = plan,
                     .indexed_layout = &plan->layouts[last],
                     .indexed = operands[last],
                     .flat_layout = &plan->layouts[1],
                     .flat = operands[1],
                     .index_layouts = &plan->layouts[2],
                     .indices = &operands[2],
                     .index_count = last - 2,
                     .action = plan->attributes[1] ? ACCUMULATE : WRITE};
    measure_runs(&job);
    ib_status status = job.count ? check_indices(context, &job) : IB_OK;
    if (!status && operands[0] != operands[last])
        status = copy_elements(context, &plan->layouts[last + 1], operands[0], &plan->layouts[last + 2],
                               operands[last]);
    return status ? status : run_index_job(context, &job);
}

// Operands: a contiguous bool mask, and out (how many are true, rank).
KERNEL(nonzero) {
    const ib_layout *mask = &plan->layouts[0];
    const uint8_t *flags = operands[0];
    int64_t *out = operands[1], *end = out + element_count(&plan->layouts[1]);
    int64_t index[IB_MAX_RANK] = {0};
    for (int64_t i = 0, total = element_count(mask); i < total && out < end; i++) {
        if (flags[i])
            for (int d = 0; d < mask->rank; d++) *out++ = index[d];
        for (int d = mask->rank - 1; d >= 0 && ++index[d] == mask->shape[d]; d--) index[d] = 0;
    }
    return IB_OK;
}
