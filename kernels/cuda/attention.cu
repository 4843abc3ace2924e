// Scaled dot-product attention, a tile of scores at a time, so that memory grows with the length and not its
// square. The softmax is found on the way: what has been summed is scaled down whenever a higher score
// comes. See cpu/typed/attention.c for the plan; the mask is float32 if the rest are halves.
//
// A block makes one tile of a result, and nothing else adds to that, so the bits never vary. The price is
// that backward works out the scores for the queries' gradient, and again for the keys' and the values'.
#include "product.cuh"
#include "tile.cuh"

enum { QUERY, KEY, VALUE, MASK, OUT, QUERY_GRADIENT, KEY_GRADIENT, VALUE_GRADIENT, MATRICES };

struct head_matrices {
    void *data;
    ib_dtype dtype;
    int64_t rows, columns, row_step, column_step;
    walk heads;
};

// What backward's first kernel finds out about each query, for the second.
template <class T> struct summary {
    T top, share, mean; // the highest score, one over the weights' total, and their mean pull
};

struct attention {
    head_matrices of[MATRICES];
    int64_t heads, queries, keys;
    scalar scale;
    bool causal;
};

// A tile's worth of one head's rows, from `first` on.
struct rows_from {
    const head_matrices &all;
    int64_t start; // the head's offset
    int64_t first;

    __device__ int count() const { return (int)smaller(TILE, all.rows - first); }
    __device__ int64_t offset(int row, int64_t column) const {
        return start + (first + row) * all.row_step + column * all.column_step;
    }
    __device__ rows_from at(int64_t row) const { return {all, start, row}; }

    // From `offset`, the first `left` of the elements a step apart, and of those every 16th.
    template <class T> __device__ quad<T> fetch(int64_t offset, int64_t step, int left) const {
        return load_quad<T>(all.data, all.dtype,
                            [=](int i) { return address{offset + SIDE * i * step, SIDE * i < left}; });
    }
};

DEVICE rows_from head_of(const attention &job, int which, int64_t head, int64_t first = 0) {
    return {job.of[which], job.of[which].heads.offset(head), first};
}

// The dot product of each of a tile of rows with each of another.
template <class T> DEVICE patch<T> dot_products(rows_from left, rows_from right) {
    seat mine = seat_for(true);
    auto fetcher = [=](rows_from from) {
        return [=](int64_t k) {
            return from.fetch<T>(from.offset(mine.line, k), from.all.row_step, from.count() - mine.line);
        };
    };
    patch<T> sums = {};
    add_products(sums, left.all.columns, mine, fetcher(left), mine, fetcher(right));
    return sums;
}

// sums += weights × a tile of rows. Each column of weights that a thread holds is just what it would fetch in
// one round. Registers can't be indexed, so the columns move along.
template <class T>
DEVICE void add_mixtures(patch<T> &sums, patch<T> weights, rows_from from, int64_t column) {
    auto held = [&](int64_t) {
        quad<T> found;
        FOR_SPAN (i) {
            found.at[i] = weights.at[i][0];
            for (int j = 1; j < SPAN; j++) weights.at[i][j - 1] = weights.at[i][j];
        }
        return found;
    };
    column += own_column(0);
    int left = (int)larger(0, smaller(TILE, from.all.columns - column));
    auto fetched = [&](int64_t k) {
        return from.fetch<T>(from.offset((int)k, column), from.all.column_step, left);
    };
    add_products(sums, from.count(), seat_for(true), held, seat_for(false), fetched);
}

// What is written has contiguous columns.
template <class T> DEVICE void store_tile(rows_from to, int64_t column, const patch<T> &values) {
    FOR_SPAN (i)
        FOR_SPAN (j)
            if (own_row(i) < to.count() && column + own_column(j) < to.all.columns)
                store_one(to.all.data, to.all.dtype, to.offset(own_row(i), 0) + column + own_column(j),
                          values.at[i][j]);
}

// A tile of scores, with -inf for each that is hidden or past an end.
template <class T, bool has_keys_down = false>
DEVICE patch<T> scores_of(const attention &job, T scale, rows_from queries, rows_from keys, rows_from mask) {
    rows_from down = has_keys_down ? keys : queries, across = has_keys_down ? queries : keys;
    patch<T> scores = dot_products<T>(down, across);
    bool is_on_diagonal = job.causal && keys.first == queries.first; // tiles above it are never asked for
    int64_t down_step = has_keys_down ? mask.all.column_step : mask.all.row_step;
    int64_t across_step = has_keys_down ? mask.all.row_step : mask.all.column_step;
    int64_t corner =
        mask.start + (down.first + own_row(0)) * down_step + (across.first + own_column(0)) * across_step;
    FOR_SPAN (i)
        FOR_SPAN (j) {
            bool is_later = has_keys_down ? own_row(i) > own_column(j) : own_column(j) > own_row(i);
            bool is_seen =
                own_row(i) < down.count() && own_column(j) < across.count() && !(is_on_diagonal && is_later);
            T &score = scores.at[i][j];
            score = is_seen ? score * scale : -INFINITY;
            if (mask.all.data && is_seen)
                score += ((const T *)mask.all.data)[corner + SIDE * (i * down_step + j * across_step)];
        }
    return scores;
}

// Over the 16 threads that share a row, which are half of a warp.
template <class T, class Combine> DEVICE T across_row(T value, Combine combine) {
#pragma unroll
    for (int apart = SIDE / 2; apart; apart /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, apart));
    return value;
}

template <class T> DEVICE T row_sum(T value) {
    return across_row(value, [](T a, T b) { return a + b; });
}

// A query that may see no key gets zeros.
template <class T> DEVICE T finite_top(T top) { return top == -INFINITY ? 0 : top; }
template <class T> DEVICE T share_of(T total) { return total == 0 ? 0 : 1 / total; }

// Raises a row's top to cover more scores, and returns the factor by which the earlier weights shrink.
template <class T> DEVICE T raise_top(T &top, const T (&scores)[SPAN]) {
    T old = top;
    FOR_SPAN (j) top = fmax(top, scores[j]);
    top = across_row(top, [](T a, T b) { return fmax(a, b); });
    return exp(old - finite_top(top));
}

// A block's work: a tile of a result.
struct tile_task {
    int64_t head, row, column;
};

ANYWHERE int64_t task_count(const attention &job, int64_t rows, int64_t columns) {
    return job.heads * divide_up(rows, TILE) * divide_up(columns, TILE);
}

DEVICE tile_task task_at(int64_t task, int64_t rows, int64_t columns) {
    int64_t down = divide_up(rows, TILE), across = divide_up(columns, TILE);
    return {task / across / down, task / across % down * TILE, task % across * TILE};
}

DEVICE int64_t keys_seen(const attention &job, int64_t first_query) {
    return job.causal ? smaller(job.keys, first_query + TILE) : job.keys;
}

template <class T>
static __global__ void __launch_bounds__(THREADS) attend(const __grid_constant__ attention job) {
    T scale = job.scale.as<T>();
    int64_t width = job.of[VALUE].columns, count = task_count(job, job.queries, width);
    FOR_EACH_BLOCK (turn, count) {
        // The last queries see the most keys, so they start first.
        auto [head, row, column] = task_at(count - 1 - turn, job.queries, width);
        rows_from queries = head_of(job, QUERY, head, row), keys = head_of(job, KEY, head);
        rows_from values = head_of(job, VALUE, head), mask = head_of(job, MASK, head);
        patch<T> out = {};
        T top[SPAN], total[SPAN] = {};
        FOR_SPAN (i) top[i] = -INFINITY;
        for (int64_t key = 0; key < keys_seen(job, row); key += TILE) {
            patch<T> weights = scores_of(job, scale, queries, keys.at(key), mask);
            FOR_SPAN (i) {
                T shrink = raise_top(top[i], weights.at[i]);
                total[i] *= shrink;
                FOR_SPAN (j) {
                    out.at[i][j] *= shrink;
                    total[i] += weights.at[i][j] = exp(weights.at[i][j] - finite_top(top[i]));
                }
            }
            add_mixtures(out, weights, values.at(key), column);
        }
        FOR_SPAN (i) {
            T share = share_of(row_sum(total[i]));
            FOR_SPAN (j) out.at[i][j] *= share;
        }
        store_tile(head_of(job, OUT, head, row), column, out);
    }
}

// A pull is the gradient of a weight. The block goes out along the keys to sum the weights and their pulls,
// and comes back to make the gradient. The tile at the turn serves both. Left to itself, the compiler would
// spill registers here to fit a second block.
template <class T>
static __global__ void __launch_bounds__(THREADS, 1)
    pull_queries(const __grid_constant__ attention job, summary<T> *summaries) {
    T scale = job.scale.as<T>();
    int64_t width = job.of[QUERY].columns, count = task_count(job, job.queries, width);
    FOR_EACH_BLOCK (turn, count) {
        auto [head, row, column] = task_at(count - 1 - turn, job.queries, width);
        rows_from queries = head_of(job, QUERY, head, row), incoming = head_of(job, OUT, head, row);
        rows_from keys = head_of(job, KEY, head), values = head_of(job, VALUE, head);
        rows_from mask = head_of(job, MASK, head);
        patch<T> gradient = {};
        T top[SPAN], total[SPAN] = {}, mean[SPAN] = {};
        FOR_SPAN (i) top[i] = -INFINITY;
        int64_t last = (keys_seen(job, row) - 1) / TILE * TILE;
        for (int64_t past = -last; past <= last; past += TILE) {
            int64_t key = past < 0 ? last + past : last - past;
            patch<T> scores = scores_of(job, scale, queries, keys.at(key), mask);
            patch<T> pulls = dot_products<T>(incoming, values.at(key));
            if (past <= 0)
                FOR_SPAN (i) {
                    T shrink = raise_top(top[i], scores.at[i]);
                    total[i] *= shrink, mean[i] *= shrink;
                    FOR_SPAN (j) {
                        T weight = exp(scores.at[i][j] - finite_top(top[i]));
                        total[i] += weight, mean[i] += weight * pulls.at[i][j];
                    }
                }
            if (past < 0) continue;
            T(&share)[SPAN] = total; // from the turn on
            if (past == 0)
                FOR_SPAN (i) {
                    top[i] = finite_top(top[i]), share[i] = share_of(row_sum(total[i]));
                    mean[i] = row_sum(mean[i]) * share[i];
                    if (column + own_column(0) == 0 && row + own_row(i) < job.queries)
                        summaries[head * job.queries + row + own_row(i)] = {top[i], share[i], mean[i]};
                }
            FOR_SPAN (i)
                FOR_SPAN (j) {
                    T weight = exp(scores.at[i][j] - top[i]) * share[i];
                    pulls.at[i][j] = weight * (pulls.at[i][j] - mean[i]) * scale;
                }
            add_mixtures(gradient, pulls, keys.at(key), column);
        }
        store_tile(head_of(job, QUERY_GRADIENT, head, row), column, gradient);
    }
}

template <class T>
static __global__ void __launch_bounds__(THREADS, 1)
    pull_keys_and_values(const __grid_constant__ attention job, const summary<T> *summaries) {
    T scale = job.scale.as<T>();
    int64_t width = larger(job.of[KEY].columns, job.of[VALUE].columns);
    FOR_EACH_BLOCK (task, task_count(job, job.keys, width)) {
        auto [head, row, column] = task_at(task, job.keys, width);
        rows_from keys = head_of(job, KEY, head, row), values = head_of(job, VALUE, head, row);
        rows_from queries = head_of(job, QUERY, head), incoming = head_of(job, OUT, head);
        rows_from mask = head_of(job, MASK, head);
        patch<T> to_keys = {}, to_values = {};
        for (int64_t query = job.causal ? row : 0; query < job.queries; query += TILE) {
            patch<T> weights = scores_of<T, true>(job, scale, queries.at(query), keys, mask);
            patch<T> pulls = dot_products<T>(values, incoming.at(query));
            FOR_SPAN (j) {
                summary<T> of =
                    summaries[head * job.queries + smaller(query + own_column(j), job.queries - 1)];
                FOR_SPAN (i) {
                    weights.at[i][j] = exp(weights.at[i][j] - of.top) * of.share;
                    pulls.at[i][j] = weights.at[i][j] * (pulls.at[i][j] - of.mean) * scale;
                }
            }
            add_mixtures(to_values, weights, incoming.at(query), column);
            add_mixtures(to_keys, pulls, queries.at(query), column);
        }
        store_tile(head_of(job, KEY_GRADIENT, head, row), column, to_keys);
        store_tile(head_of(job, VALUE_GRADIENT, head, row), column, to_values);
    }
}

static attention read_attention(const ib_plan *plan, void *const *operands) {
    attention job = {};
    for (int which = 0; which < plan->layout_count; which++) {
        ib_layout batch = plan->layouts[which];
        batch.rank -= 2;
        const int64_t *sides = batch.shape + batch.rank, *steps = batch.strides + batch.rank;
        job.of[which] = {operands[1 + which], batch.dtype, sides[0], sides[1], steps[0], steps[1],
                         walk_of(&batch)};
        job.heads = element_count(&batch);
    }
    job.queries = job.of[QUERY].rows, job.keys = job.of[KEY].rows;
    job.scale = scalar_at(plan, operands, 0), job.causal = plan->attributes[0];
    return job;
}

PRODUCT_KERNEL(attention) {
    attention job = read_attention(plan, operands);
    return launch(context, job.of[QUERY].dtype == IB_FLOAT64 ? attend<double> : attend<float>,
                  {task_count(job, job.queries, job.of[VALUE].columns)}, job);
}

template <class T> static ib_status pull(ib_context *context, const attention &job) {
    int64_t key_width = job.of[KEY].columns, widest = larger(key_width, job.of[VALUE].columns);
    summary<T> *summaries;
    TRY(scratch(context, &summaries, job.heads * job.queries));
    TRY(launch(context, pull_queries<T>, {task_count(job, job.queries, key_width)}, job, summaries));
    return launch(context, pull_keys_and_values<T>, {task_count(job, job.keys, widest)}, job, summaries);
}

PRODUCT_KERNEL(attention_gradient) {
    attention job = read_attention(plan, operands);
    return job.of[QUERY].dtype == IB_FLOAT64 ? pull<double>(context, job) : pull<float>(context, job);
}
