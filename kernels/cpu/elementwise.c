// Elementwise ops with broadcasting, at any rank.
// Operands: up to four inputs, then out. Attribute: the dtype that they promote to.
#include "chain.h"
#include "shared/arithmetic.h"
#include "shared/special.h"
#include "stream.h"

typedef struct {
    flat_loop *loop;
    int input_count;
    stream inputs[MAX_INPUTS], out;
    int64_t count;
} map_job;

static bool map_in_place(const map_job *job, int64_t start, int64_t count) {
    const void *values[MAX_INPUTS] = {0};
    for (int i = 0; i < MAX_INPUTS; i++) {
        values[i] = i < job->input_count ? stream_in_place(&job->inputs[i], start, count) : values[0];
        if (!values[i]) return false;
    }
    void *out = stream_in_place(&job->out, start, count);
    if (out) job->loop(count, values, out);
    return out;
}

static void map_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const map_job *job = opaque;
    int64_t first = task * TASK_ELEMENTS, end = smaller(first + TASK_ELEMENTS, job->count);
    if (map_in_place(job, first, end - first)) return;
    block_buffer buffers[MAX_INPUTS], results;
    const void *values[MAX_INPUTS];
    for (int64_t start = first; start < end; start += BLOCK) {
        int64_t count = smaller(BLOCK, end - start);
        for (int i = 0; i < MAX_INPUTS; i++)
            if (i >= job->input_count)
                values[i] = values[0];
            else if (start == first || !is_one_value(&job->inputs[i]))
                values[i] = stream_read(&job->inputs[i], start, count, &buffers[i]);
        void *out = stream_in_place(&job->out, start, count);
        job->loop(count, values, out ? out : &results);
        if (!out) stream_write(&job->out, start, count, &results);
    }
}

static ib_status map(ib_context *context, const ib_plan *plan, void *const *operands, flat_loop *f32,
                     flat_loop *f64, flat_loop *i64) {
    ib_dtype type = working_type((ib_dtype)plan->attributes[0]);
    int last = (int)plan->layout_count - 1;
    map_job job = {.loop = type == IB_FLOAT32   ? f32
                           : type == IB_FLOAT64 ? f64
                                                : i64,
                   .input_count = last,
                   .out = {&plan->layouts[last], operands[last], type},
                   .count = element_count(&plan->layouts[last])};
    for (int i = 0; i < last; i++) job.inputs[i] = (stream){&plan->layouts[i], operands[i], type};
    return run_tasks(context,
                     (tasks){.run = map_task, .job = &job, .count = divide_up(job.count, TASK_ELEMENTS)});
}

// Looked at before anything is written, so that a failed in-place division changes nothing.
static bool has_integer_zero_divisor(const ib_plan *plan, void *const *operands) {
    if (working_type((ib_dtype)plan->attributes[0]) != IB_INT64) return false;
    stream divisors = {&plan->layouts[1], operands[1], IB_INT64};
    int64_t total = is_one_value(&divisors) ? 1 : element_count(divisors.layout);
    block_buffer buffer;
    for (int64_t start = 0; start < total; start += BLOCK) {
        int64_t count = smaller(BLOCK, total - start);
        const int64_t *values = stream_read(&divisors, start, count, &buffer);
        for (int64_t i = 0; i < count; i++)
            if (values[i] == 0) return true;
    }
    return false;
}

#define LOOP(name, Type, expression)                                                                         \
    static void name(int64_t count, const void *const inputs[MAX_INPUTS], void *out) {                       \
        const Type *as = inputs[0], *bs = inputs[1], *cs = inputs[2], *ds = inputs[3];                       \
        Type *results = out;                                                                                 \
        VECTORISED                                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                                \
            MAYBE_UNUSED Type a = as[i], b = bs[i], c = cs[i], d = ds[i];                                    \
            results[i] = (Type)(expression);                                                                 \
        }                                                                                                    \
    }

#define FLOAT_LOOPS(name, expression)                                                                        \
    LOOP(name##_floats, float, expression) LOOP(name##_doubles, double, expression)
#define INTEGER_LOOP(name, expression) LOOP(name##_integers, int64_t, expression)

#define FLOATING(name, expression)                                                                           \
    FLOAT_LOOPS(name, expression)                                                                            \
    KERNEL(name) { return map(context, plan, operands, name##_floats, name##_doubles, NULL); }

#define INTEGRAL(name, expression)                                                                           \
    INTEGER_LOOP(name, expression)                                                                           \
    KERNEL(name) { return map(context, plan, operands, NULL, NULL, name##_integers); }

#define CHECKED(name, divides, on_floats, on_integers)                                                       \
    FLOAT_LOOPS(name, on_floats)                                                                             \
    INTEGER_LOOP(name, on_integers)                                                                          \
    KERNEL(name) {                                                                                           \
        if (divides && has_integer_zero_divisor(plan, operands)) return IB_ZERO_DIVISOR;                     \
        return map(context, plan, operands, name##_floats, name##_doubles, name##_integers);                 \
    }

#define BY_TYPE(name, on_floats, on_integers) CHECKED(name, false, on_floats, on_integers)
#define DIVISION(name, on_floats, on_integers) CHECKED(name, true, on_floats, on_integers)
#define ANY_TYPE(name, expression) BY_TYPE(name, expression, expression)

#include "shared/elementwise_ops.h"

// The same list again, as a table of the loops that a chain can join.
#undef FLOATING
#undef INTEGRAL
#undef CHECKED
#define FLOATING(name, expression) {#name, name##_floats, name##_doubles},
#define INTEGRAL(name, expression)
#define CHECKED(name, divides, on_floats, on_integers) FLOATING(name, on_floats)

const named_loops elementwise_loops[] = {
#include "shared/elementwise_ops.h"
    {NULL, NULL, NULL}};
