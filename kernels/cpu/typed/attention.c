// Scaled dot-product attention. Scores exist for one block of queries at a time, so memory grows
// with the length and not its square. Backward works them out again, and so saves nothing.
// A block's scores have a row for each key and a lane for each query. So the softmax never sums
// across lanes, and only the block's own queries are ever transposed.
//
// Layouts, each (..., rows, columns) with the same batch shape: query, key, value, mask, out; and for
// backward the gradients of query, key and value. What is written has contiguous columns.
// Attribute: whether query i sees only the keys up to i.
#include "cpu/transpose.h"
#include "product.h"
#include "rows.h"

enum { QUERY, KEY, VALUE, MASK, OUT, QUERY_GRADIENT, KEY_GRADIENT, VALUE_GRADIENT, MATRICES };
enum { LONGEST_BLOCK = 64, RUN = 64 }; // queries in a block; keys in a partial sum

typedef struct {
    real *at;
    int64_t row_step, column_step;
} matrix;

typedef struct {
    const ib_layout *layouts;
    real *data[MATRICES];
    int64_t queries, keys, key_width, value_width, block, longest_side, panels_size;
    real scale;
    bool causal;
} attention_job;

// Some of one head's queries, and the memory to work on them.
typedef struct {
    const attention_job *job;
    int64_t head, first, queries, keys; // `keys` are those that any of the queries sees
    int64_t lanes;                      // the queries, in whole vectors
    int64_t *tables;
    real *panels;
    matrix weights, pulls; // (keys, lanes); pulls are the gradients of the weights, and then of the scores
} block;

static int64_t table_size(const attention_job *job) { return round_up(3 * job->longest_side, 8); }
static int64_t scores_size(const attention_job *job) { return job->keys * round_up(job->block, LANES); }

static block block_at(const attention_job *job, int64_t head, int64_t index, int64_t *workspace) {
    int64_t first = index * job->block, queries = smaller(job->block, job->queries - first);
    int64_t lanes = round_up(queries, LANES);
    real *panels = (real *)(workspace + table_size(job)), *weights = panels + job->panels_size;
    return (block){.job = job,
                   .head = head,
                   .first = first,
                   .queries = queries,
                   .keys = job->causal ? smaller(job->keys, first + queries) : job->keys,
                   .lanes = lanes,
                   .tables = workspace,
                   .panels = panels,
                   .weights = {weights, lanes, 1},
                   .pulls = {weights + scores_size(job), lanes, 1}};
}

static matrix matrix_at(const block *b, int which, int64_t row) {
    const ib_layout *layout = &b->job->layouts[which];
    const int64_t *steps = layout->strides + layout->rank - 2;
    return (matrix){b->job->data[which] + matrix_offset(layout, b->head) + row * steps[0], steps[0],
                    steps[1]};
}

INLINE matrix flipped(matrix m) { return (matrix){m.at, m.column_step, m.row_step}; }

// Copies the block's rows of an operand, so that each query has a lane. Spare lanes are zero.
static matrix into_lanes(const block *b, real *to, int which, int64_t columns) {
    matrix from = matrix_at(b, which, b->first);
    if (b->queries < b->lanes) memset(to, 0, columns * b->lanes * sizeof(real));
    if (from.column_step == 1)
        transpose(to, b->lanes, from.at, from.row_step, b->queries, columns, sizeof(real));
    else
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = 0; i < b->queries; i++)
                to[j * b->lanes + i] = from.at[i * from.row_step + j * from.column_step];
    return (matrix){to, b->lanes, 1};
}

static void product_into(const block *b, matrix out, matrix left, matrix right, int64_t rows, int64_t depth,
                         int64_t columns, bool accumulate) {
    int64_t *left_rows = b->tables, *out_rows = left_rows + rows, *depths = out_rows + rows;
    fill_multiples(left_rows, rows, left.row_step);
    fill_multiples(out_rows, rows, out.row_step);
    fill_multiples(depths, depth, left.column_step);
    bool is_ready = right.column_step == 1 && columns % LANES == 0 && right.row_step &&
                    (right.row_step == columns || depth <= LONGEST_BLOCK);
    if (!is_ready) pack_panels(b->panels, right.at, depth, columns, NULL, right.row_step, right.column_step);
    multiply(&(product){.rows = rows,
                        .columns = columns,
                        .depth = depth,
                        .left = left.at,
                        .left_rows = left_rows,
                        .left_depths = depths,
                        .panels = is_ready ? right.at : b->panels,
                        .unpacked_step = is_ready ? right.row_step : 0,
                        .out = out.at,
                        .out_rows = out_rows,
                        .accumulate = accumulate});
}

// The softmax of one vector of queries, from `lane` on. A query that may see no key gets zeros.
static void weigh(const block *b, int64_t lane) {
    real *scores = b->weights.at + lane;
    int64_t step = b->lanes, query = b->first + lane, keys = b->keys;
    int64_t seen = b->job->causal ? smaller(keys, query + LANES) : keys;
    if (b->job->causal)
        for (int64_t j = query + 1; j < seen; j++)
            store(scores + j * step,
                  choose(first_lanes(j - query), splat(-INFINITY), load(scores + j * step)));
    vector top = splat(-INFINITY), total = splat(0);
    for (int64_t j = 0; j < seen; j++) top = greater(load(scores + j * step), top);
    top = choose(differ(top, splat(-INFINITY)), top, splat(0));
    for (int64_t start = 0; start < seen; start += RUN) {
        vector sum = splat(0);
        for (int64_t j = start; j < smaller(start + RUN, seen); j++) {
            vector weight = exponential(load(scores + j * step) - top);
            store(scores + j * step, weight);
            sum += weight;
        }
        total += sum;
    }
    vector share = choose(differ(total, splat(0)), 1 / total, splat(0));
    for (int64_t j = 0; j < seen; j++) store(scores + j * step, load(scores + j * step) * share);
    for (int64_t j = seen; j < keys; j++) store(scores + j * step, splat(0));
}

// Back through the softmax and the scale, for one vector of queries.
static void unweigh(const block *b, int64_t lane) {
    real *weights = b->weights.at + lane, *pulls = b->pulls.at + lane, scale = b->job->scale;
    int64_t step = b->lanes, end = b->keys * step;
    vector mean = splat(0);
    for (int64_t start = 0; start < end; start += RUN * step) {
        vector sum = splat(0);
        for (int64_t j = start; j < smaller(start + RUN * step, end); j += step)
            sum += load(weights + j) * load(pulls + j);
        mean += sum;
    }
    for (int64_t j = 0; j < end; j += step)
        store(pulls + j, load(weights + j) * (load(pulls + j) - mean) * scale);
}

static void find_weights(const block *b) {
    const attention_job *job = b->job;
    matrix queries = into_lanes(b, b->panels, QUERY, job->key_width);
    for (int64_t i = 0; i < job->key_width * b->lanes; i += LANES)
        store(queries.at + i, load(queries.at + i) * job->scale);
    if (job->data[MASK]) into_lanes(b, b->weights.at, MASK, b->keys);
    product_into(b, b->weights, matrix_at(b, KEY, 0), queries, b->keys, job->key_width, b->lanes,
                 job->data[MASK]);
    for (int64_t lane = 0; lane < b->lanes; lane += LANES) weigh(b, lane);
}

static void forward_task(const void *opaque, int64_t task, void *workspace) {
    const attention_job *job = opaque;
    int64_t blocks = divide_up(job->queries, job->block);
    block b = block_at(job, task / blocks, task % blocks, workspace);
    find_weights(&b);
    product_into(&b, matrix_at(&b, OUT, b.first), flipped(b.weights), matrix_at(&b, VALUE, 0), b.queries,
                 b.keys, job->value_width, false);
}

static void clear_unseen(const block *b, int which, int64_t columns) {
    for (int64_t j = b->keys; j < b->job->keys; j++)
        memset(matrix_at(b, which, j).at, 0, columns * sizeof(real));
}

// The last block sees the most keys, so it goes first and starts their sums.
static void backward_task(const void *opaque, int64_t head, void *workspace) {
    const attention_job *job = opaque;
    int64_t last = (job->queries - 1) / job->block, key_width = job->key_width,
            value_width = job->value_width;
    for (int64_t index = last; index >= 0; index--) {
        block b = block_at(job, head, index, workspace);
        if (index == last) {
            clear_unseen(&b, KEY_GRADIENT, key_width);
            clear_unseen(&b, VALUE_GRADIENT, value_width);
        }
        find_weights(&b);
        product_into(&b, b.pulls, matrix_at(&b, VALUE, 0), into_lanes(&b, b.panels, OUT, value_width), b.keys,
                     value_width, b.lanes, false);
        for (int64_t lane = 0; lane < b.lanes; lane += LANES) unweigh(&b, lane);
        product_into(&b, matrix_at(&b, VALUE_GRADIENT, 0), b.weights, matrix_at(&b, OUT, b.first), b.keys,
                     b.queries, value_width, index < last);
        product_into(&b, matrix_at(&b, KEY_GRADIENT, 0), b.pulls, matrix_at(&b, QUERY, b.first), b.keys,
                     b.queries, key_width, index < last);
        product_into(&b, matrix_at(&b, QUERY_GRADIENT, b.first), flipped(b.pulls), matrix_at(&b, KEY, 0),
                     b.queries, b.keys, key_width, false);
    }
}

static ib_status attend(ib_context *context, const ib_plan *plan, void *const *operands, bool backward) {
    const ib_layout *query = &plan->layouts[QUERY];
    const int64_t *value_shape = plan->layouts[VALUE].shape + query->rank - 2;
    attention_job job = {.layouts = plan->layouts,
                         .queries = query->shape[query->rank - 2],
                         .keys = value_shape[0],
                         .key_width = query->shape[query->rank - 1],
                         .value_width = value_shape[1],
                         .scale = (real)number(operands[0]),
                         .causal = plan->attributes[0]};
    memcpy(job.data, operands + 1, plan->layout_count * sizeof(real *));
    // Shorter blocks skip more of a causal mask's upper triangle.
    job.block = smaller(job.queries, LONGEST_BLOCK / (job.causal && job.queries < 4 * LONGEST_BLOCK ? 2 : 1));
    int64_t width = larger(job.key_width, job.value_width), length = larger(job.keys, job.block);
    job.longest_side = larger(width, length);
    job.panels_size = round_up(width, LINE) * round_up(length, LINE);
    int64_t heads = element_count(query) / (job.queries * job.key_width);
    int64_t reals = job.panels_size + (backward ? 2 : 1) * scores_size(&job);
    return run_tasks(context,
                     (tasks){.run = backward ? backward_task : forward_task,
                             .job = &job,
                             .count = heads * (backward ? 1 : divide_up(job.queries, job.block)),
                             .workspace_bytes = table_size(&job) * sizeof(int64_t) + reals * sizeof(real),
                             .flush_denormals = true});
}

// Operands: scale, query, key, value, a mask to add or NULL, out.
KERNEL(TYPED(attention)) { return attend(context, plan, operands, false); }
// Operands: the same with the output's gradient for out, and then the three gradients.
KERNEL(TYPED(attention_gradient)) { return attend(context, plan, operands, true); }
