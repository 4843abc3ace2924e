// Scaled dot-product attention. Scores exist for one block of queries at a time, so memory grows
// with the length and not its square. Backward works them out again, and so saves nothing.
// Layouts, each (..., rows, columns) with the same batch shape: query, key, value, mask, out; and for
// backward the gradients of query, key and value. What is written has contiguous columns.
// Attribute: whether query i sees only the keys up to i.
#include "product.h"
#include "rows.h"

enum { QUERY, KEY, VALUE, MASK, OUT, QUERY_GRADIENT, KEY_GRADIENT, VALUE_GRADIENT, MATRICES };
enum { LONGEST_BLOCK = 4 * TILE_ROWS_MULTIPLE };

typedef struct {
    real *at;
    int64_t row_step, column_step;
} matrix;

typedef struct {
    const ib_layout *layouts;
    real *data[MATRICES];
    int64_t queries, keys, key_width, value_width, block, score_step, longest_side, panels_size;
    real scale;
    bool causal;
} attention_job;

typedef struct {
    int64_t *tables;
    real *panels, *weights, *weight_gradients;
} attention_space;

static int64_t space_bytes(const attention_job *job, int score_blocks) {
    return round_up(3 * job->longest_side, 8) * sizeof(int64_t) +
           (job->panels_size + score_blocks * job->block * job->score_step) * sizeof(real);
}

static attention_space carve(const attention_job *job, int64_t *workspace) {
    real *panels = (real *)(workspace + round_up(3 * job->longest_side, 8)),
         *weights = panels + job->panels_size;
    return (attention_space){workspace, panels, weights, weights + job->block * job->score_step};
}

static matrix matrix_at(const attention_job *job, int which, int64_t head, int64_t row) {
    const ib_layout *layout = &job->layouts[which];
    const int64_t *steps = layout->strides + layout->rank - 2;
    return (matrix){job->data[which] + matrix_offset(layout, head) + row * steps[0], steps[0], steps[1]};
}

INLINE matrix flipped(matrix m) { return (matrix){m.at, m.column_step, m.row_step}; }

static void product_into(const attention_space *space, matrix out, matrix left, matrix right, int64_t rows,
                         int64_t depth, int64_t columns, bool accumulate) {
    int64_t *left_rows = space->tables, *out_rows = left_rows + rows, *depths = out_rows + rows;
    fill_multiples(left_rows, rows, left.row_step);
    fill_multiples(out_rows, rows, out.row_step);
    fill_multiples(depths, depth, left.column_step);
    pack_panels(space->panels, right.at, depth, columns, NULL, right.row_step, right.column_step);
    multiply(&(product){.rows = rows,
                        .columns = columns,
                        .depth = depth,
                        .left = left.at,
                        .left_rows = left_rows,
                        .left_depths = depths,
                        .panels = space->panels,
                        .out = out.at,
                        .out_rows = out_rows,
                        .accumulate = accumulate});
}

// Turns one query's scores into weights. A query that may see no key gets zeros.
INLINE void weigh(const attention_job *job, real *scores, int64_t seen, int64_t keys, matrix bias) {
    real scale = job->scale;
    VECTORISED
    for (int64_t j = 0; j < seen; j++) scores[j] *= scale;
    if (bias.at)
        for (int64_t j = 0; j < seen; j++) scores[j] += bias.at[j * bias.column_step];
    real top = row_maximum(scores, seen);
    double sum = exponentiate(scores, scores, seen, top == -INFINITY ? 0 : top);
    real share = sum == 0 ? 0 : (real)(1 / sum);
    VECTORISED
    for (int64_t j = 0; j < seen; j++) scores[j] *= share;
    for (int64_t j = seen; j < keys; j++) scores[j] = 0;
}

// Fills in the weights for a block of queries, and returns how many keys any of them sees.
static int64_t block_weights(const attention_job *job, const attention_space *space, int64_t head,
                             int64_t first, int64_t rows) {
    int64_t keys = job->causal ? smaller(job->keys, first + rows) : job->keys;
    product_into(space, (matrix){space->weights, job->score_step, 1}, matrix_at(job, QUERY, head, first),
                 flipped(matrix_at(job, KEY, head, 0)), rows, job->key_width, keys, false);
    for (int64_t i = 0; i < rows; i++)
        weigh(job, space->weights + i * job->score_step, job->causal ? smaller(keys, first + i + 1) : keys,
              keys, job->data[MASK] ? matrix_at(job, MASK, head, first + i) : (matrix){0});
    return keys;
}

static void forward_task(const void *opaque, int64_t task, void *workspace) {
    const attention_job *job = opaque;
    attention_space space = carve(job, workspace);
    int64_t blocks = divide_up(job->queries, job->block), head = task / blocks,
            first = task % blocks * job->block;
    int64_t rows = smaller(job->block, job->queries - first),
            keys = block_weights(job, &space, head, first, rows);
    product_into(&space, matrix_at(job, OUT, head, first), (matrix){space.weights, job->score_step, 1},
                 matrix_at(job, VALUE, head, 0), rows, keys, job->value_width, false);
}

static void clear(matrix m, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++) memset(m.at + i * m.row_step, 0, columns * sizeof(real));
}

static void backward_task(const void *opaque, int64_t head, void *workspace) {
    const attention_job *job = opaque;
    attention_space space = carve(job, workspace);
    matrix weights = {space.weights, job->score_step, 1},
           pulls = {space.weight_gradients, job->score_step, 1};
    matrix to_keys = matrix_at(job, KEY_GRADIENT, head, 0),
           to_values = matrix_at(job, VALUE_GRADIENT, head, 0);
    clear(to_keys, job->keys, job->key_width);
    clear(to_values, job->keys, job->value_width);
    for (int64_t first = 0; first < job->queries; first += job->block) {
        int64_t rows = smaller(job->block, job->queries - first),
                keys = block_weights(job, &space, head, first, rows);
        matrix gradient = matrix_at(job, OUT, head, first);
        product_into(&space, to_values, flipped(weights), gradient, keys, rows, job->value_width, true);
        product_into(&space, pulls, gradient, flipped(matrix_at(job, VALUE, head, 0)), rows, job->value_width,
                     keys, false);
        for (int64_t i = 0; i < rows; i++) { // back through the softmax and the scale
            real *weight = weights.at + i * weights.row_step, *pull = pulls.at + i * pulls.row_step;
            real mean = (real)row_dot(weight, pull, keys), scale = job->scale;
            VECTORISED
            for (int64_t j = 0; j < keys; j++) pull[j] = weight[j] * (pull[j] - mean) * scale;
        }
        product_into(&space, matrix_at(job, QUERY_GRADIENT, head, first), pulls, matrix_at(job, KEY, head, 0),
                     rows, keys, job->key_width, false);
        product_into(&space, to_keys, flipped(pulls), matrix_at(job, QUERY, head, first), keys, rows,
                     job->key_width, true);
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
    job.block = smaller(job.queries,
                        job.causal && job.queries < 4 * LONGEST_BLOCK ? TILE_ROWS_MULTIPLE : LONGEST_BLOCK);
    job.score_step = uncrowded(round_up(job.keys, LINE));
    int64_t width = larger(job.key_width, job.value_width), length = larger(job.keys, job.block);
    job.longest_side = larger(width, length);
    job.panels_size = round_up(width, LINE) * round_up(length, LINE);
    int64_t heads = element_count(query) / (job.queries * job.key_width);
    return run_tasks(context, (tasks){.run = backward ? backward_task : forward_task,
                                      .job = &job,
                                      .count = heads * (backward ? 1 : divide_up(job.queries, job.block)),
                                      .workspace_bytes = space_bytes(&job, backward ? 2 : 1),
                                      .flush_denormals = true});
}

// Operands: scale, query, key, value, a mask to add or NULL, out.
KERNEL(TYPED(attention)) { return attend(context, plan, operands, false); }
// Operands: the same with the output's gradient for out, and then the three gradients.
KERNEL(TYPED(attention_gradient)) { return attend(context, plan, operands, true); }
