// Sums of squares: the squared error, clipping by norm, and distances. See cpu/typed/squared_error.c,
// cpu/typed/clipping.c and cpu/distances.c for the plans.
#include "batches.cuh"
#include "few.cuh"
#include "merging.cuh"

enum { PACKS = 4, PIECE = 16 * THREADS * PACKS }; // `PACKS` that a thread loads before it uses any

// Dense tensors. With no `fellow`, it is the distance from zero that counts.
struct pair_of {
    void *values;
    const void *fellow;
    int64_t size;
};

// Doubles are very slow on most cards, so floats are widened only if their squares leave float's range, as
// those of exploding gradients do.
template <class real> DEVICE double squared_gaps(const few<real> (&a)[PACKS], const few<real> (&b)[PACKS]) {
    real sum = 0;
    bool differ = false;
    UNROLLED
    for (int p = 0; p < PACKS; p++)
        FOR_FEW (i) {
            real gap = a[p].at[i] - b[p].at[i];
            sum += gap * gap, differ |= gap != 0;
        }
    if (sizeof(real) == sizeof(double) || !differ || (sum > (real)1e-30 && sum < INFINITY)) return sum;
    double wide = 0;
    UNROLLED
    for (int p = 0; p < PACKS; p++)
        FOR_FEW (i) {
            double gap = (double)a[p].at[i] - b[p].at[i];
            wide += gap * gap;
        }
    return wide;
}

// The first thread gets the sum.
template <class real> DEVICE double sum_piece(const pair_of &pair, int64_t start) {
    const real *values = (const real *)pair.values + start, *fellow = (const real *)pair.fellow + start;
    bool is_packed = ((uintptr_t)pair.values | (uintptr_t)pair.fellow) % sizeof(few<real>) == 0;
    int count = (int)smaller(PIECE, pair.size - start);
    double total = 0;
#pragma unroll 1
    for (int first = threadIdx.x * FEW<real>; first < count; first += PACKS * THREADS * FEW<real>) {
        few<real> a[PACKS], b[PACKS];
        UNROLLED
        for (int p = 0; p < PACKS; p++) {
            int at = first + p * THREADS * FEW<real>;
            a[p] = load_few(values + at, count - at, is_packed);
            b[p] = load_few(fellow + at, pair.fellow ? count - at : 0, is_packed);
        }
        total += squared_gaps(a, b);
    }
    return merged_in_block(total);
}

template <class real>
static __global__ void sum_pieces(const __grid_constant__ batch<pair_of> some, double *sums) {
    FOR_EACH_BLOCK (block, some.pieces()) {
        int64_t piece = some.starts[0] + block;
        int owner = some.owner_of(piece);
        if (!some.tensors[owner].values) continue;
        double sum = sum_piece<real>(some.tensors[owner], (piece - some.starts[owner]) * PIECE);
        if (threadIdx.x == 0) sums[piece] = sum;
    }
}

DEVICE double total_of(const double *sums, int64_t count) {
    return total_in_block(count, [&](int64_t i) { return sums[i]; });
}

template <class real>
static __global__ void squared_error(pair_of pair, double *sums, stage now, scalar scale, real *out) {
    int64_t pieces = larger(1, divide_up(pair.size, PIECE));
    FOR_EACH_BLOCK (piece, now == FINISHING ? 1 : pieces) {
        double sum = now == FINISHING ? total_of(sums, pieces) : sum_piece<real>(pair, piece * PIECE);
        if (threadIdx.x == 0 && now == SUMMARISING) sums[piece] = sum;
        if (threadIdx.x == 0 && now != SUMMARISING) *out = (real)(sum * number(scale));
    }
}

FLOATING_KERNEL(squared_error) {
    pair_of pair = {operands[0], operands[1], plan->attributes[0]};
    int64_t pieces = divide_up(pair.size, PIECE);
    double *sums = nullptr;
    auto run = [&](int64_t blocks, stage now) {
        return launch(context, squared_error<real>, {blocks}, pair, sums, now, scalar_at(plan, operands, 2),
                      (real *)operands[3]);
    };
    if (pieces <= 1) return run(1, AT_ONCE);
    TRY(scratch(context, &sums, pieces));
    TRY(run(pieces, SUMMARISING));
    return run(1, FINISHING);
}

template <class real>
static __global__ void find_factor(const double *sums, int64_t pieces, scalar limit, real *norm,
                                   real *factor) {
    double squares = total_of(sums, pieces);
    if (threadIdx.x) return;
    *norm = (real)sqrt(squares);
    *factor = (real)(number(limit) / (sqrt(squares) + 1e-6));
}

template <class real>
static __global__ void scale_down(const __grid_constant__ batch<pair_of> some, const real *found) {
    real factor = *found;
    if (factor >= 1) return;
    FOR_EACH_BLOCK (block, some.pieces()) {
        int owner = some.owner_of(some.starts[0] + block);
        int64_t start = (some.starts[0] + block - some.starts[owner]) * PIECE;
        real *values = (real *)some.tensors[owner].values + start;
        bool is_packed = (uintptr_t)values % sizeof(few<real>) == 0;
        int count = (int)smaller(PIECE, some.tensors[owner].size - start);
#pragma unroll 1
        for (int first = threadIdx.x * FEW<real>; first < count; first += PACKS * THREADS * FEW<real>) {
            few<real> held[PACKS];
            UNROLLED
            for (int p = 0, at = first; p < PACKS; p++, at += THREADS * FEW<real>)
                held[p] = load_few(values + at, count - at, is_packed);
            UNROLLED
            for (int p = 0, at = first; p < PACKS; p++, at += THREADS * FEW<real>) {
                FOR_FEW (i) held[p].at[i] *= factor;
                store_few(values + at, held[p], count - at, is_packed);
            }
        }
    }
}

FLOATING_KERNEL(clip_norm) {
    int64_t count = plan->attributes[0], pieces = 0;
    const int64_t *sizes = plan->attributes + 1;
    for (int64_t t = 0; t < count; t++) pieces += divide_up(sizes[t], PIECE);
    double *sums;
    real *factor;
    TRY(scratch(context, &sums, pieces));
    TRY(scratch(context, &factor, 1));
    auto tensor_at = [&](int64_t t) { return pair_of{operands[1 + t], nullptr, sizes[t]}; };
    TRY(in_batches<pair_of>(count, PIECE, tensor_at, [&](const batch<pair_of> &some) {
        return launch(context, sum_pieces<real>, {some.pieces()}, some, sums);
    }));
    TRY(launch(context, find_factor<real>, {1}, sums, pieces, scalar_at(plan, operands, 0),
               (real *)operands[1 + count], factor));
    return in_batches<pair_of>(count, PIECE, tensor_at, [&](const batch<pair_of> &some) {
        return launch(context, scale_down<real>, {some.pieces()}, some, factor);
    });
}

// For a tensor of any dtype and strides.
static __global__ void sum_strided_pieces(const __grid_constant__ stream values,
                                          const __grid_constant__ stream fellow, int64_t size, double *sums) {
    FOR_EACH_BLOCK (piece, divide_up(size, PIECE)) {
        double sum = total_in_block(smaller(PIECE, size - piece * PIECE), [&](int64_t i) {
            double gap = values.read<double>(piece * PIECE + i) - fellow.read<double>(piece * PIECE + i);
            return gap * gap;
        });
        if (threadIdx.x == 0) sums[piece] = sum;
    }
}

static __global__ void find_distances(const __grid_constant__ batch<pair_of> some, const double *sums,
                                      double *results) {
    FOR_EACH_BLOCK (t, some.count) {
        double squares = total_of(sums + some.starts[t], some.starts[t + 1] - some.starts[t]);
        if (threadIdx.x == 0) results[some.first + t] = sqrt(squares);
    }
}

static bool is_dense_float32(const ib_layout *layout) {
    return layout->dtype == IB_FLOAT32 && (is_flat(layout) || element_count(layout) == 1);
}

KERNEL(distances) {
    int64_t count = plan->attributes[0], pieces = 0;
    const ib_layout *layouts = plan->layouts,
                    *fellows = plan->layout_count > count ? layouts + count : nullptr;
    for (int64_t t = 0; t < count; t++) pieces += divide_up(element_count(layouts + t), PIECE);
    double *sums;
    TRY(scratch(context, &sums, pieces));
    auto tensor_at = [&](int64_t t) { // one with no values is left to a launch of its own
        bool is_plain = is_dense_float32(layouts + t) && (!fellows || is_dense_float32(fellows + t));
        return pair_of{is_plain ? operands[1 + t] : nullptr, fellows ? operands[1 + count + t] : nullptr,
                       element_count(layouts + t)};
    };
    return in_batches<pair_of>(count, PIECE, tensor_at, [&](const batch<pair_of> &some) {
        TRY(launch(context, sum_pieces<float>, {some.pieces()}, some, sums));
        for (int64_t i = 0, t = some.first; i < some.count; i++, t++) {
            if (some.tensors[i].values) continue;
            stream fellow = fellows ? stream_at(plan, operands, 1 + count + t, fellows + t) : stream{};
            TRY(launch(context, sum_strided_pieces, {some.starts[i + 1] - some.starts[i]},
                       stream_at(plan, operands, 1 + t, layouts + t), fellow, some.tensors[i].size,
                       sums + some.starts[i]));
        }
        return launch(context, find_distances, {some.count}, some, sums, (double *)operands[0]);
    });
}
