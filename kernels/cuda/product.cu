// Our own matrix product, for what the libraries don't serve.
//
// A product with few outputs and a great depth, such as a weight's gradient, would leave most of the card
// idle. Its depth is cut into shares, which a second kernel adds in order. They depend on the shape alone.
#include "product.cuh"
#include "tile.cuh"

template <class T> struct split {
    int64_t shares, depth; // of each share
    T *sums;               // (shares, matrices, rows, columns), if there are several
};

struct cell {
    int64_t matrix, row, column;
};

ANYWHERE int64_t output_count(const product &job) { return job.matrices * job.rows * job.columns; }

ANYWHERE int64_t tile_count(const product &job) {
    return job.matrices * divide_up(job.rows, TILE) * divide_up(job.columns, TILE);
}

DEVICE spot operator+(spot a, spot b) { return {a.offset + b.offset, a.y + b.y, a.x + b.x}; }

DEVICE address in_image(const product &job, spot at) {
    return {at.offset, (uint64_t)at.y < (uint64_t)job.height && (uint64_t)at.x < (uint64_t)job.width};
}

DEVICE spot left_row(const product &job, int64_t matrix, int64_t row) {
    return job.origin + spot{job.left.matrices.offset(matrix)} + job.left.lines.at(row);
}

DEVICE int64_t right_column(const product &job, int64_t matrix, int64_t column) {
    return job.right.matrices.offset(matrix) + column * job.right.lines.steps[0].offset;
}

template <class T> DEVICE void finish(const product &job, cell at, int64_t row_offset, T sum) {
    int64_t offset = at.matrix * job.out_matrix_step + row_offset + at.column * job.out_column_step;
    if (job.bias) sum += load_one<T>(job.bias, job.dtype, {at.matrix * job.bias_matrix_step + at.column});
    if (job.accumulates) sum += load_one<T>(job.out, job.dtype, {offset});
    store_one(job.out, job.dtype, offset, sum);
}

template <class T>
DEVICE void deliver(const product &job, split<T> cut, int64_t share, cell at, int64_t row_offset, T sum) {
    if (cut.shares == 1) return finish(job, at, row_offset, sum);
    cut.sums[((share * job.matrices + at.matrix) * job.rows + at.row) * job.columns + at.column] = sum;
}

template <class T>
static __global__ void __launch_bounds__(THREADS)
    multiply_tiles(const __grid_constant__ product job, split<T> cut) {
    int64_t across = divide_up(job.columns, TILE), down = divide_up(job.rows, TILE);
    seat left_seat = seat_for(job.left.depths.steps[0].offset == 1);
    seat right_seat = seat_for(job.right.lines.steps[0].offset != 1);
    FOR_EACH_BLOCK (task, tile_count(job) * cut.shares) {
        int64_t column = task % across * TILE, row = task / across % down * TILE, rest = task / across / down;
        int64_t matrix = rest % job.matrices, share = rest / job.matrices, start = share * cut.depth;
        // Lines past the end repeat the last, and their sums are dropped.
        spot rows[SPAN];
        int64_t columns[SPAN];
        FOR_SPAN (i) {
            rows[i] = left_row(job, matrix, smaller(row + left_seat.line + SIDE * i, job.rows - 1));
            columns[i] =
                right_column(job, matrix, smaller(column + right_seat.line + SIDE * i, job.columns - 1));
        }
        auto left = [&](int64_t k) {
            spot deep = job.left.depths.at(start + k);
            return load_quad<T>(job.left.data, job.dtype,
                                [&](int i) { return in_image(job, rows[i] + deep); });
        };
        auto right = [&](int64_t k) {
            int64_t deep = job.right.depths.at(start + k).offset;
            return load_quad<T>(job.right.data, job.dtype, [&](int i) { return address{columns[i] + deep}; });
        };
        patch<T> sums = {};
        add_products(sums, smaller(cut.depth, job.depth - start), left_seat, left, right_seat, right);
#pragma unroll 1
        for (int i = 0; i < SPAN && row + own_row(i) < job.rows; i++) {
            int64_t row_offset = job.out_rows.at(row + own_row(i)).offset;
            FOR_SPAN (j) {
                cell at = {matrix, row + own_row(i), column + own_column(j)};
                if (at.column < job.columns) deliver(job, cut, share, at, row_offset, sums.at[0][j]);
                // Registers can't be indexed, so the rows move up.
                for (int next = 1; next < SPAN; next++) sums.at[next - 1][j] = sums.at[next][j];
            }
        }
    }
}

// A thread for each sum, where a tile would be almost empty. Neighbours take neighbouring matrices, which
// in a depthwise convolution are neighbouring channels.
template <class T> static __global__ void multiply_narrow(const __grid_constant__ product job, split<T> cut) {
    FOR_EACH_THREAD (task, output_count(job) * cut.shares) {
        int64_t rest = task / job.columns / job.matrices, share = rest / job.rows;
        cell at = {task / job.columns % job.matrices, rest % job.rows, task % job.columns};
        spot row = left_row(job, at.matrix, at.row);
        int64_t column = right_column(job, at.matrix, at.column);
        T sum = 0;
#pragma unroll 1
        for (int64_t k = share * cut.depth; k < smaller((share + 1) * cut.depth, job.depth); k++)
            sum += load_one<T>(job.left.data, job.dtype, in_image(job, row + job.left.depths.at(k))) *
                   load_one<T>(job.right.data, job.dtype, {column + job.right.depths.at(k).offset});
        deliver(job, cut, share, at, job.out_rows.at(at.row).offset, sum);
    }
}

template <class T> static __global__ void add_shares(const __grid_constant__ product job, split<T> cut) {
    FOR_EACH_THREAD (i, output_count(job)) {
        T sum = 0;
#pragma unroll 8
        for (int64_t share = 0; share < cut.shares; share++) sum += cut.sums[share * output_count(job) + i];
        cell at = {i / job.columns / job.rows, i / job.columns % job.rows, i % job.columns};
        finish(job, at, job.out_rows.at(at.row).offset, sum);
    }
}

template <class T> static ib_status multiply_as(ib_context *context, const product &job) {
    enum { BUSY_BLOCKS = 256, LEAST_SHARE = 8 * SIDE, MOST_SHARES = 256, NARROW = 2 };
    bool is_narrow = job.columns <= NARROW;
    int64_t wanted = is_narrow ? BUSY_BLOCKS * THREADS / output_count(job) : BUSY_BLOCKS / tile_count(job);
    wanted = larger(1, smaller(smaller(wanted, MOST_SHARES), job.depth / LEAST_SHARE));
    int64_t depth = round_up(divide_up(job.depth, wanted), SIDE);
    split<T> cut = {depth ? divide_up(job.depth, depth) : 1, depth, nullptr};
    if (cut.shares > 1) TRY(scratch(context, &cut.sums, cut.shares * output_count(job)));
    if (is_narrow)
        TRY(launch(context, multiply_narrow<T>, thread_each(output_count(job) * cut.shares), job, cut));
    else
        TRY(launch(context, multiply_tiles<T>, {tile_count(job) * cut.shares}, job, cut));
    return cut.shares > 1 ? launch(context, add_shares<T>, thread_each(output_count(job)), job, cut) : IB_OK;
}

ib_status multiply_by_tiles(ib_context *context, const product &job) {
    if (!output_count(job)) return IB_OK;
    int64_t used = context->gpu_scratch_used;
    TRY(job.dtype == IB_INT64     ? multiply_as<int64_t>(context, job)
        : job.dtype == IB_FLOAT64 ? multiply_as<double>(context, job)
                                  : multiply_as<float>(context, job));
    context->gpu_scratch_used = used; // the stream's order makes it safe to use again
    return IB_OK;
}

// `columns` counts packs.
template <class Stored, int count>
static __global__ void bias_rows(pack<Stored, count> *out, const pack<Stored, count> *bias, int64_t rows,
                                 int64_t columns, bool adds) {
    using T = std::conditional_t<sizeof(Stored) == 8, double, float>;
    constexpr ib_dtype dtype = std::is_same_v<Stored, __half> ? IB_FLOAT16
                               : sizeof(Stored) == 2          ? IB_BFLOAT16
                               : sizeof(Stored) == 4          ? IB_FLOAT32
                                                              : IB_FLOAT64;
    FOR_EACH_THREAD (i, rows * columns) {
        pack<Stored, count> result = bias[i % columns];
        if (adds) {
            pack<Stored, count> old = out[i];
#pragma unroll
            for (int n = 0; n < count; n++)
                store_as(result.at, dtype, n, load_as<T>(old.at, dtype, n) + load_as<T>(result.at, dtype, n));
        }
        out[i] = result;
    }
}

template <class Stored, int count = 16 / sizeof(Stored)>
static ib_status spread_as(ib_context *context, void *out, const void *bias, int64_t rows, int64_t columns,
                           bool adds) {
    if (count > 1 && (columns % count || !is_aligned(out) || !is_aligned(bias)))
        return spread_as<Stored, 1>(context, out, bias, rows, columns, adds);
    return launch(context, bias_rows<Stored, count>, thread_each(rows * columns / count),
                  (pack<Stored, count> *)out, (const pack<Stored, count> *)bias, rows, columns / count, adds);
}

ib_status spread_bias(ib_context *context, ib_dtype dtype, void *out, const void *bias, int64_t rows,
                      int64_t columns, bool adds) {
    auto spread = dtype == IB_FLOAT16    ? spread_as<__half>
                  : dtype == IB_BFLOAT16 ? spread_as<__nv_bfloat16>
                  : dtype == IB_FLOAT32  ? spread_as<float>
                                         : spread_as<double>;
    return spread(context, out, bias, rows, columns, adds);
}
