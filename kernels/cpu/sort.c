// A stable sort of rows, and binary search in sorted ones. NaN counts as the largest value.
#include "stream.h"

typedef struct {
    int64_t key, position;
} entry;

typedef struct {
    stream input, out;
    int64_t rows, length, kept, rows_per_task;
    bool descending;
} sort_job;

// An integer that orders as the number does, so that one sort serves every dtype.
INLINE int64_t key_of(double value) {
    if (value != value) return INT64_MAX;
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? -(bits & INT64_MAX) : bits;
}

// Merges neighbouring sorted runs of `width` entries. Ties go to the earlier run.
static void merge_runs(const entry *from, entry *to, int64_t count, int64_t width) {
    for (int64_t start = 0; start < count; start += 2 * width) {
        int64_t middle = smaller(start + width, count), end = smaller(middle + width, count);
        int64_t left = start, right = middle, next = start;
        while (left < middle && right < end) {
            bool takes_right = from[right].key < from[left].key;
            to[next++] = from[takes_right ? right : left];
            right += takes_right, left += !takes_right;
        }
        while (left < middle) to[next++] = from[left++];
        while (right < end) to[next++] = from[right++];
    }
}

static void sort_entries(entry *entries, entry *spare, int64_t count) {
    entry *from = entries, *to = spare;
    for (int64_t width = 1; width < count; width *= 2) {
        merge_runs(from, to, count, width);
        entry *merged = to;
        to = from, from = merged;
    }
    if (from != entries) memcpy(entries, from, (size_t)count * sizeof(entry));
}

// Entries are gathered until there are twice as many as are wanted, and the worse half is then dropped.
// After that most values lose to the last one kept, so a top-k costs little more than reading the row.
INLINE int64_t most_entries(const sort_job *job) { return smaller(2 * job->kept, job->length); }

static void sort_row(const sort_job *job, int64_t row, entry *entries) {
    block_buffer buffer;
    int64_t room = most_entries(job), held = 0;
    bool has_dropped = false;
    for (int64_t start = 0; start < job->length; start += BLOCK) {
        int64_t count = smaller(BLOCK, job->length - start);
        const void *values = stream_read(&job->input, row * job->length + start, count, &buffer);
        for (int64_t i = 0; i < count; i++) {
            int64_t key = job->input.type == IB_INT64 ? ((const int64_t *)values)[i]
                                                      : key_of(((const double *)values)[i]);
            if (job->descending) key = ~key;
            if (held == room) {
                sort_entries(entries, entries + room, held);
                held = job->kept, has_dropped = true;
            }
            if (!has_dropped || key < entries[job->kept - 1].key) entries[held++] = (entry){key, start + i};
        }
    }
    sort_entries(entries, entries + room, held);
    for (int64_t start = 0; start < job->kept; start += BLOCK) {
        int64_t count = smaller(BLOCK, job->kept - start);
        for (int64_t i = 0; i < count; i++) buffer.i64[i] = entries[start + i].position;
        stream_write(&job->out, row * job->kept + start, count, &buffer);
    }
}

static void sort_task(const void *opaque, int64_t task, void *workspace) {
    const sort_job *job = opaque;
    int64_t end = smaller((task + 1) * job->rows_per_task, job->rows);
    for (int64_t row = task * job->rows_per_task; row < end; row++) sort_row(job, row, workspace);
}

// The positions of each row's first values in sorted order.
// Operands: input (rows, length), out (rows, kept). Attributes: length, kept, descending.
KERNEL(argsort) {
    ib_dtype type = plan->layouts[0].dtype <= IB_INT64 ? IB_INT64 : IB_FLOAT64;
    sort_job job = {.input = {&plan->layouts[0], operands[0], type},
                    .out = {&plan->layouts[1], operands[1], IB_INT64},
                    .rows = element_count(&plan->layouts[1]) / plan->attributes[1],
                    .length = plan->attributes[0],
                    .kept = plan->attributes[1],
                    .rows_per_task = divide_up(TASK_ELEMENTS, plan->attributes[0]),
                    .descending = plan->attributes[2]};
    return run_tasks(context, (tasks){.run = sort_task,
                                      .job = &job,
                                      .count = divide_up(job.rows, job.rows_per_task),
                                      .workspace_bytes = 2 * most_entries(&job) * (int64_t)sizeof(entry)});
}

typedef struct {
    const void *sorted, *values;
    int64_t *out, count, length, values_per_row;
    bool right;
} search_job;

#define SEARCH_TASK(name, Type)                                                                              \
    static void name(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {                       \
        const search_job *job = opaque;                                                                      \
        for (int64_t i = task * TASK_ELEMENTS; i < smaller((task + 1) * TASK_ELEMENTS, job->count); i++) {   \
            const Type *row = (const Type *)job->sorted + i / job->values_per_row * job->length;             \
            Type value = ((const Type *)job->values)[i];                                                     \
            int64_t low = 0, high = job->length;                                                             \
            while (low < high) {                                                                             \
                int64_t middle = low + (high - low) / 2;                                                     \
                if (job->right ? row[middle] > value : row[middle] >= value)                                 \
                    high = middle;                                                                           \
                else                                                                                         \
                    low = middle + 1;                                                                        \
            }                                                                                                \
            job->out[i] = low;                                                                               \
        }                                                                                                    \
    }

SEARCH_TASK(search_floats, float)
SEARCH_TASK(search_doubles, double)
SEARCH_TASK(search_integers, int64_t)

// Operands, all contiguous: sorted (rows, length), values (rows, values per row), out like values.
// Layout: values. Attributes: length, values per row, whether a value goes after its equals.
KERNEL(searchsorted) {
    ib_dtype type = plan->layouts[0].dtype;
    search_job job = {.sorted = operands[0],
                      .values = operands[1],
                      .out = operands[2],
                      .count = element_count(&plan->layouts[0]),
                      .length = plan->attributes[0],
                      .values_per_row = plan->attributes[1],
                      .right = plan->attributes[2]};
    tasks work = {.run = search_floats, .job = &job, .count = divide_up(job.count, TASK_ELEMENTS)};
    if (type != IB_FLOAT32) work.run = type == IB_INT64 ? search_integers : search_doubles;
    return run_tasks(context, work);
}
