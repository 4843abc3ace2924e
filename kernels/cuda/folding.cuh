// What reductions and scans share: the ways to combine two values, and to cut rows up among threads.
#pragma once
#include "packs.cuh"
#include "shared/scalar_math.h"

enum fold_kind { SUM, PRODUCT, LARGEST, SMALLEST };

template <class T> DEVICE T identity_of(fold_kind kind) {
    if (kind == SUM || kind == PRODUCT) return kind == PRODUCT;
    if constexpr (std::is_integral_v<T>)
        return kind == LARGEST ? INT64_MIN : INT64_MAX;
    else
        return kind == LARGEST ? -INFINITY : INFINITY;
}

template <class T> DEVICE T combined(fold_kind kind, T a, T b) {
    return kind == SUM ? a + b : kind == PRODUCT ? a * b : kind == LARGEST ? NAN_MAX(a, b) : NAN_MIN(a, b);
}

// The lowest power of two that reaches `wanted`, but no more than `most`.
static inline int power_of_two_for(int64_t wanted, int most) {
    int power = 1;
    while (power < wanted && power < most) power *= 2;
    return power;
}

// Lines of `length` elements, each cut into pieces. A team of `lanes` threads takes a piece.
struct cutting {
    int64_t lines, length, piece_length, pieces;
    int lanes, teams; // in a block
    int64_t blocks;

    // Neighbouring teams take neighbouring lines. Those of the last block may be beyond the last piece.
    __device__ int64_t piece_of(int64_t team) const { return team < lines ? 0 : team / lines; }
};

// Few lines would leave the card idle, so they are cut, at the cost of another launch. A bound on each
// thread's steps also bounds the rounding error of its sum. The cuts depend on the shape alone.
static inline cutting cut(int64_t lines, int64_t length, int lanes, int width) {
    enum { FEWEST_STEPS = 8, MOST_STEPS = 128, THREADS_TO_FILL_A_CARD = 1 << 19 };
    int64_t stride = lanes * width, steps = larger(divide_up(length, stride), 1);
    int64_t wanted = smaller(steps / FEWEST_STEPS, THREADS_TO_FILL_A_CARD / (lines * lanes));
    int64_t piece_length = divide_up(steps, larger(wanted, divide_up(steps, MOST_STEPS))) * stride;
    int64_t pieces = larger(divide_up(length, piece_length), 1);
    return {lines,
            length,
            piece_length,
            pieces,
            lanes,
            THREADS / lanes,
            divide_up(lines * pieces, THREADS / lanes)};
}

// Whether neighbouring rows lie closer together than a row's own elements, so that each should have a thread.
static inline bool runs_across_memory(const ib_layout *rows) {
    int last = rows->rank - 1;
    return last > 0 && rows->strides[last] > 1 && rows->strides[last - 1] == 1 && rows->shape[last - 1] >= 8;
}

// Writes the running sums of `count` integers over them.
ib_status accumulate(ib_context *context, int64_t *values, int64_t count);
