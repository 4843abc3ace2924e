// Batched matrix products, with an optional bias.
// Operands: left (..., M, K), right (..., K, N), bias (N) or NULL, out (..., M, N) contiguous.
// The inputs have any strides; a broadcast batch dimension has stride 0.
#include "product.h"

enum {
    DEPTH_BLOCK = 256,
    MOST_ROWS = 22 * TILE_ROWS_MULTIPLE,
    MOST_COLUMNS = 320,
    ROW_UNIT = 4, // the shortest tile that keeps the processor busy
    STRIP_ROWS = TILE_ROWS_MULTIPLE,
    TASK_WORK = 1 << 17, // multiply-adds that are worth handing to another thread
    SMALL_BYTES = 16 << 10,
    DOT_ROWS = 3, // up to here, packing the right side would cost more than the product
};

typedef struct {
    const ib_layout *left_layout, *right_layout;
    const real *left, *right, *bias;
    real *out;
    int64_t batch, rows, columns, depth;
    int64_t left_row_step, left_depth_step, right_depth_step, right_column_step;
    int64_t task_batch, across, down;             // how many matrices a task has, and how many tasks a matrix
    int64_t task_rows, task_columns, depth_block; // at most
    bool as_dot_products;
    real *kept; // the whole right side, packed as the tasks would pack it; or NULL
    const chain *epilogue;
} matmul_job;

// One task's part of one matrix.
typedef struct {
    const real *left, *right, *bias;
    real *out;
    int64_t column, rows, columns;
} patch;

typedef struct {
    int64_t left_rows[MOST_ROWS], left_depths[DEPTH_BLOCK], out_rows[MOST_ROWS];
    real panels[]; // and after them, the left side's strips
} matmul_workspace;

// A transposed left side touches a new cache line at each step in depth. Copying it into strips pays if
// many panels need those lines, and sooner if the lines would crowd each other out.
static bool packs_left(const matmul_job *job) {
    int64_t panels = uncrowded(job->left_depth_step) == job->left_depth_step ? 8 : 3;
    return job->left_row_step == 1 && job->left_depth_step > STRIP_ROWS && job->task_columns > panels * PANEL;
}

static void pack_strips(real *strips, const real *left, int64_t rows, int64_t depth, const matmul_job *job) {
    for (int64_t k = 0; k < depth; k++)
        for (int64_t row = 0; row < rows; row += STRIP_ROWS) {
            real *to = strips + row * job->depth_block + k * STRIP_ROWS;
            const real *from = left + row + k * job->left_depth_step;
            prefetch(from + ROWS_AHEAD * job->left_depth_step, STRIP_ROWS);
            if (rows - row >= STRIP_ROWS)
                memcpy(to, from, STRIP_ROWS * sizeof(real));
            else
                copy_reals(to, from, rows - row);
        }
}

// Packing only keeps the right side in the first-level cache, where a small one stays anyway.
static bool reads_right_in_place(const matmul_job *job) {
    return job->right_column_step == 1 && job->columns % LANES == 0 && job->right_depth_step > 0 &&
           job->depth * job->right_depth_step * sizeof(real) <= SMALL_BYTES;
}

static real *kept_panels(const matmul_job *job, const patch *part, int64_t k) {
    return job->kept + part->column * job->depth + packed_size(k, part->columns);
}

static void pack_right(const matmul_job *job, const patch *part, int64_t k, real *panels) {
    pack_panels(panels, part->right + k * job->right_depth_step, smaller(job->depth_block, job->depth - k),
                part->columns, NULL, job->right_depth_step, job->right_column_step);
}

static void finish_rows(const matmul_job *job, const patch *part, int64_t row, int64_t rows) {
    finish(job->epilogue, part->out - job->out + row * job->columns, part->columns, rows, job->columns);
}

static void multiply_patch(const matmul_job *job, const patch *part, matmul_workspace *space) {
    bool packed = packs_left(job), in_place = reads_right_in_place(job);
    real *strips = space->panels + packed_size(job->depth_block, job->task_columns);
    for (int64_t i = 0; i < part->rows; i++)
        space->left_rows[i] =
            packed ? (i - i % STRIP_ROWS) * job->depth_block + i % STRIP_ROWS : i * job->left_row_step;
    fill_multiples(space->left_depths, job->depth_block, packed ? STRIP_ROWS : job->left_depth_step);
    fill_multiples(space->out_rows, part->rows, job->columns);
    for (int64_t k = 0; k == 0 || k < job->depth; k += job->depth_block) {
        int64_t depth = smaller(job->depth_block, job->depth - k);
        const real *left = part->left + k * job->left_depth_step;
        if (packed) pack_strips(strips, left, part->rows, depth, job);
        const real *panels = in_place    ? part->right + k * job->right_depth_step
                             : job->kept ? kept_panels(job, part, k)
                                         : space->panels;
        if (panels == space->panels) pack_right(job, part, k, space->panels);
        for (int64_t row = 0; row < part->rows; row += ROW_BLOCK) {
            int64_t rows = smaller(ROW_BLOCK, part->rows - row);
            multiply(&(product){.rows = rows,
                                .columns = part->columns,
                                .depth = depth,
                                .left = packed ? strips : left,
                                .left_rows = space->left_rows + row,
                                .left_depths = space->left_depths,
                                .left_by_columns =
                                    !packed && job->left_row_step == 1 && job->left_depth_step >= LINE,
                                .panels = panels,
                                .unpacked_step = in_place ? job->right_depth_step : 0,
                                .out = part->out,
                                .out_rows = space->out_rows + row,
                                .bias = part->bias,
                                .accumulate = k > 0});
            if (k + depth == job->depth) finish_rows(job, part, row, rows);
        }
    }
}

static real dot(const real *a, const real *b, int64_t length) {
    enum { CHAINS = 4, STEP = CHAINS * LANES, RUN = 64 * STEP, AHEAD = 32 * LINE };
    real total = 0;
    for (int64_t start = 0; start < length; start += RUN) {
        vector sums[CHAINS] = {0};
        int64_t k = start, end = smaller(start + RUN, length);
        for (; k + STEP <= end; k += STEP) {
            prefetch(b + k + AHEAD, STEP); // processors stop their own prefetching at each page's end
            for (int c = 0; c < CHAINS; c++) sums[c] += load(a + k + c * LANES) * load(b + k + c * LANES);
        }
        vector sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (; k < end; k += LANES) sum += load_first(a + k, end - k) * load_first(b + k, end - k);
        total += lane_sum(sum);
    }
    return total;
}

static void dot_patch(const matmul_job *job, const patch *part) {
    for (int64_t j = 0; j < part->columns; j++)
        for (int64_t i = 0; i < part->rows; i++)
            part->out[i * job->columns + j] = dot(part->left + i * job->left_row_step,
                                                  part->right + j * job->right_column_step, job->depth) +
                                              (part->bias ? part->bias[j] : 0);
    finish_rows(job, part, 0, part->rows);
}

// Where a part starts, when `total` is cut as evenly as can be at multiples of `unit`.
static int64_t cut_at(int64_t part, int64_t parts, int64_t total, int64_t unit) {
    return smaller(total, divide_up(total, unit) * part / parts * unit);
}

static patch patch_at(const matmul_job *job, int64_t matrix, int64_t down, int64_t across) {
    int64_t row = cut_at(down, job->down, job->rows, ROW_UNIT),
            column = cut_at(across, job->across, job->columns, LANES);
    return (patch){.left = job->left + matrix_offset(job->left_layout, matrix) + row * job->left_row_step,
                   .right = job->right + matrix_offset(job->right_layout, matrix) +
                            column * job->right_column_step,
                   .bias = job->bias ? job->bias + column : NULL,
                   .out = job->out + (matrix * job->rows + row) * job->columns + column,
                   .column = column,
                   .rows = cut_at(down + 1, job->down, job->rows, ROW_UNIT) - row,
                   .columns = cut_at(across + 1, job->across, job->columns, LANES) - column};
}

static void matmul_task(const void *opaque, int64_t task, void *workspace) {
    const matmul_job *job = opaque;
    int64_t first = task / job->down / job->across * job->task_batch;
    for (int64_t matrix = first; matrix < smaller(first + job->task_batch, job->batch); matrix++) {
        patch part = patch_at(job, matrix, task / job->across % job->down, task % job->across);
        if (job->as_dot_products)
            dot_patch(job, &part);
        else
            multiply_patch(job, &part, workspace);
    }
}

static void keep_task(const void *opaque, int64_t across, MAYBE_UNUSED void *workspace) {
    const matmul_job *job = opaque;
    patch part = patch_at(job, 0, 0, across);
    for (int64_t k = 0; k < job->depth; k += job->depth_block)
        pack_right(job, &part, k, kept_panels(job, &part, k));
}

static ib_status keep_right(ib_context *context, matmul_job *job) {
    bool is_packed;
    job->kept = packing_space(context, packed_size(job->depth, job->columns) * sizeof(real), &is_packed);
    if (!job->kept) return IB_OUT_OF_MEMORY;
    return is_packed ? IB_OK
                     : run_tasks(context, (tasks){.run = keep_task, .job = job, .count = job->across});
}

// How the output is cut up changes no element's order of summation, so it may follow the thread count.
static int64_t cut_into_tasks(matmul_job *job) {
    int64_t threads = ib_thread_count(),
            work = job->rows * round_up(job->columns, LANES) * larger(job->depth, 8);
    int64_t across = divide_up(job->columns, MOST_COLUMNS), down = divide_up(job->rows, MOST_ROWS);
    // Each further cut packs one side again. Among many cores some are slower, and spare tasks repay that.
    int64_t wanted = smaller(divide_up(threads > 2 ? 2 * threads : threads, job->batch), work / TASK_WORK);
    while (across * down < wanted || (wanted > 1 && across * down < 4 * threads && across * down % threads))
        if (job->columns / across > larger(job->rows / down / 2, PANEL))
            across++;
        else
            down++;
    job->across = across;
    job->down = smaller(down, divide_up(job->rows, ROW_UNIT));
    job->task_columns = round_up(divide_up(job->columns, job->across), LANES);
    job->task_rows = round_up(divide_up(job->rows, job->down), ROW_UNIT);
    job->task_batch = divide_up(TASK_WORK, work);
    return divide_up(job->batch, job->task_batch) * job->across * job->down;
}

KERNEL(TYPED(matmul)) {
    const ib_layout *left = &plan->layouts[0], *right = &plan->layouts[1];
    int last = left->rank - 1;
    matmul_job job = {.left_layout = left,
                      .right_layout = right,
                      .left = operands[0],
                      .right = operands[1],
                      .bias = operands[2],
                      .out = operands[3],
                      .rows = left->shape[last - 1],
                      .depth = left->shape[last],
                      .columns = right->shape[last],
                      .left_row_step = left->strides[last - 1],
                      .left_depth_step = left->strides[last],
                      .right_depth_step = right->strides[last - 1],
                      .right_column_step = right->strides[last],
                      .epilogue = take_epilogue(context)};
    job.batch = element_count(&plan->layouts[3]) / (job.rows * job.columns);
    job.depth_block = even_part(job.depth, DEPTH_BLOCK);
    job.as_dot_products = job.left_depth_step == 1 && job.right_depth_step == 1 && job.depth >= 4 * LANES &&
                          (job.rows <= DOT_ROWS || job.columns == 1);
    int64_t count = cut_into_tasks(&job);
    if (context->kept && job.batch == 1 && !job.as_dot_products && keep_right(context, &job))
        return IB_OUT_OF_MEMORY;
    int64_t reals = packed_size(job.depth_block, job.task_columns) +
                    job.depth_block * round_up(job.task_rows, STRIP_ROWS);
    return run_tasks(context, (tasks){.run = matmul_task,
                                      .job = &job,
                                      .count = count,
                                      .workspace_bytes = sizeof(matmul_workspace) + reals * sizeof(real),
                                      .flush_denormals = true});
}
