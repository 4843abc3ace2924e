// Reductions. The input is seen as (outer, length, inner), and reduced along the middle.
// Floats accumulate in double and integers in int64_t, so long sums neither stall nor drift.
// Operands: input, out. Attributes: outer, length, inner.
#include "shared/scalar_math.h"
#include "stream.h"

typedef union {
    double real;
    int64_t whole;
} total;

typedef struct {
    total identity;
    // totals[i] takes in values[i].
    void (*merge)(total *totals, const void *values, int64_t count);
    // totals[r] takes in all of row r.
    void (*fold)(total *totals, const void *values, int64_t rows, int64_t length);
} reducer;

typedef struct {
    const reducer *of_values, *of_totals;
    stream input, out;
    int64_t outer, length, inner;
    double divisor;
    // A task covers `span` outputs over one piece of the length. Several pieces meet in `partials`.
    int64_t span, spans, piece_length, pieces;
    total *partials;
} reduce_job;

static void start_totals(const reduce_job *job, total *totals, int64_t count) {
    for (int64_t i = 0; i < count; i++) totals[i] = job->of_values->identity;
}

static void write_totals(const reduce_job *job, total *totals, int64_t first, int64_t count) {
    if (job->divisor != 1)
        for (int64_t i = 0; i < count; i++) totals[i].real /= job->divisor;
    stream_write(&job->out, first, count, totals);
}

// With inner == 1, each output's values follow one another.
static void reduce_rows(const reduce_job *job, total *totals, int64_t first, int64_t count, int64_t from,
                        int64_t to) {
    block_buffer buffer;
    int64_t rows_at_once = larger(1, BLOCK / larger(job->length, 1));
    for (int64_t row = 0; row < count; row += rows_at_once)
        for (int64_t at = from; at < to; at += BLOCK) {
            int64_t rows = smaller(rows_at_once, count - row), run = smaller(BLOCK, to - at);
            const void *values =
                stream_read(&job->input, (first + row) * job->length + at, rows * run, &buffer);
            job->of_values->fold(totals + row, values, rows, run);
        }
}

// Otherwise neighbouring outputs are reduced side by side; narrow rows several at once, to fill a block.
static void reduce_columns(const reduce_job *job, total *totals, int64_t first, int64_t count, int64_t from,
                           int64_t to) {
    block_buffer buffer;
    int64_t origin = first / job->inner * job->length * job->inner + first % job->inner;
    int64_t rows_at_once = count == job->inner ? larger(1, smaller(BLOCK / count, (to - from) / 8)) : 1;
    start_totals(job, totals, rows_at_once * count);
    for (int64_t at = from; at < to; at += rows_at_once) {
        int64_t run = smaller(rows_at_once, to - at) * count;
        const char *values = stream_read(&job->input, origin + at * job->inner, run, &buffer);
        // A processor doesn't foresee the jump from part of one row to the same part of the next.
        int64_t size = dtype_size(job->input.type);
        for (int64_t i = 0; count < job->inner && i < count * size; i += 64)
            __builtin_prefetch(values + 2 * job->inner * size + i);
        job->of_values->merge(totals, values, run);
    }
    for (int64_t row = 1; row < rows_at_once; row++)
        job->of_totals->merge(totals, totals + row * count, count);
}

static void reduce_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const reduce_job *job = opaque;
    int64_t piece = task % job->pieces, span = task / job->pieces;
    int64_t line = job->inner == 1 ? job->outer : job->inner; // outputs that spans are cut from
    int64_t spans_in_line = divide_up(line, job->span), place = span % spans_in_line * job->span;
    int64_t first = span / spans_in_line * line + place, count = smaller(job->span, line - place);
    int64_t from = piece * job->piece_length, to = smaller(from + job->piece_length, job->length);
    _Alignas(64) total totals[BLOCK];
    start_totals(job, totals, count);
    (job->inner == 1 ? reduce_rows : reduce_columns)(job, totals, first, count, from, to);
    if (job->pieces == 1)
        write_totals(job, totals, first, count);
    else
        memcpy(job->partials + piece * job->outer * job->inner + first, totals, count * sizeof(total));
}

static ib_status reduce(ib_context *context, const ib_plan *plan, void *const *operands,
                        const reducer by_type[3], bool average) {
    ib_dtype type = working_type(plan->layouts[0].dtype);
    bool whole = type == IB_INT64;
    reduce_job job = {.of_values = &by_type[whole ? 2 : type == IB_FLOAT64],
                      .of_totals = &by_type[whole ? 2 : 1],
                      .input = {&plan->layouts[0], operands[0], type},
                      .out = {&plan->layouts[1], operands[1], whole ? IB_INT64 : IB_FLOAT64},
                      .outer = plan->attributes[0],
                      .length = plan->attributes[1],
                      .inner = plan->attributes[2],
                      .divisor = average ? (double)plan->attributes[1] : 1};
    int64_t outputs = job.outer * job.inner, length = larger(job.length, 1);
    if (job.inner == 1) {
        job.span = smaller(BLOCK, divide_up(TASK_ELEMENTS, length));
        job.spans = divide_up(job.outer, job.span);
    } else {
        job.span = even_part(job.inner, BLOCK);
        job.spans = job.outer * divide_up(job.inner, job.span);
    }
    // Few outputs would leave threads idle, so cut their length too. The cuts depend on the shape alone.
    int64_t wanted = smaller(divide_up(64, job.spans), length * job.span / (2 * TASK_ELEMENTS));
    job.piece_length = divide_up(length, larger(wanted, 1));
    job.pieces = divide_up(length, job.piece_length);
    if (job.pieces > 1 && !(job.partials = scratch(context, job.pieces * outputs * sizeof(total))))
        return IB_OUT_OF_MEMORY;
    ib_status status =
        run_tasks(context, (tasks){.run = reduce_task, .job = &job, .count = job.spans * job.pieces});
    for (int64_t piece = 1; piece < job.pieces; piece++)
        job.of_totals->merge(job.partials, job.partials + piece * outputs, outputs);
    if (job.pieces > 1) write_totals(&job, job.partials, 0, outputs);
    return status;
}

enum { CHAINS = 16 }; // independent running totals, which hide the latency of each step

#define REDUCER(name, Value, Total, field, start, combine)                                                   \
    static void name##_merge(total *totals, const void *opaque, int64_t count) {                             \
        const Value *values = opaque;                                                                        \
        VECTORISED                                                                                           \
        for (int64_t i = 0; i < count; i++) totals[i].field = combine(totals[i].field, (Total)values[i]);    \
    }                                                                                                        \
    static void name##_fold(total *totals, const void *opaque, int64_t rows, int64_t length) {               \
        const Value *values = opaque;                                                                        \
        for (int64_t row = 0; row < rows; row++, values += length) {                                         \
            Total result = start;                                                                            \
            int64_t i = 0;                                                                                   \
            if (length >= 2 * CHAINS) {                                                                      \
                Total chains[CHAINS];                                                                        \
                for (int c = 0; c < CHAINS; c++) chains[c] = start;                                          \
                for (; i + CHAINS <= length; i += CHAINS) {                                                  \
                    VECTORISED                                                                               \
                    for (int c = 0; c < CHAINS; c++) chains[c] = combine(chains[c], (Total)values[i + c]);   \
                }                                                                                            \
                for (int c = 0; c < CHAINS; c++) result = combine(result, chains[c]);                        \
            }                                                                                                \
            for (; i < length; i++) result = combine(result, (Total)values[i]);                              \
            totals[row].field = combine(totals[row].field, result);                                          \
        }                                                                                                    \
    }

#define REDUCTION(name, combine, real_start, whole_start)                                                    \
    REDUCER(name##_f32, float, double, real, real_start, combine)                                            \
    REDUCER(name##_f64, double, double, real, real_start, combine)                                           \
    REDUCER(name##_i64, int64_t, int64_t, whole, whole_start, combine)                                       \
    static const reducer name##_reducers[] = {{{.real = real_start}, name##_f32_merge, name##_f32_fold},     \
                                              {{.real = real_start}, name##_f64_merge, name##_f64_fold},     \
                                              {{.whole = whole_start}, name##_i64_merge, name##_i64_fold}};  \
    KERNEL(name) { return reduce(context, plan, operands, name##_reducers, false); }

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))

REDUCTION(sum, PLUS, 0, 0)
REDUCTION(prod, TIMES, 1, 1)
REDUCTION(amax, NAN_MAX, -INFINITY, INT64_MIN)
REDUCTION(amin, NAN_MIN, INFINITY, INT64_MAX)
KERNEL(mean) { return reduce(context, plan, operands, sum_reducers, true); }
