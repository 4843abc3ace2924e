// The one multiplying loop. A block of 16 × 16 threads makes a tile of 64 × 64 sums, and each thread keeps
// 4 × 4 of them in registers. The factors pass through shared memory, 16 steps of depth at a time.
//
// A "line" is a row of the left factor or a column of the right. A thread's own lines are 16 apart, so that
// neighbouring threads read and write neighbouring elements.
#pragma once
#include <type_traits>

#include "operands.cuh"

enum { SIDE = 16, SPAN = 4, TILE = SIDE * SPAN };
static_assert(SIDE * SIDE == THREADS);

#define FOR_SPAN(i) _Pragma("unroll") for (int i = 0; i < SPAN; i++)

template <class T> using quad = pack<T, SPAN>;

template <class T> struct patch {
    T at[SPAN][SPAN];
};

DEVICE int own_row(int i) { return threadIdx.x / SIDE + SIDE * i; }
DEVICE int own_column(int j) { return threadIdx.x % SIDE + SIDE * j; }

// What a thread fetches of a factor in each round: four lines, at one depth.
struct seat {
    int line, depth;
};

DEVICE seat seat_for(bool depth_is_contiguous) {
    return depth_is_contiguous ? seat{own_row(0), own_column(0)} : seat{own_column(0), own_row(0)};
}

// Where an element lies. One that is absent reads as zero.
struct address {
    int64_t offset;
    bool is_present = true;
};

// Halves are multiplied as floats. The dtype is looked at once for four loads, which are then in flight
// together. `address_of(i)` tells where each is.
template <class T, class Where> DEVICE quad<T> load_quad(const void *data, ib_dtype dtype, Where address_of) {
    quad<T> found;
    address at[SPAN];
    FOR_SPAN (i) at[i] = address_of(i);
    if constexpr (std::is_same_v<T, float>)
        if (dtype != IB_FLOAT32) {
            uint16_t bits[SPAN];
            FOR_SPAN (i) bits[i] = at[i].is_present ? ((const uint16_t *)data)[at[i].offset] : 0;
            FOR_SPAN (i)
                found.at[i] = dtype == IB_FLOAT16 ? __half2float(__ushort_as_half(bits[i]))
                                                  : __uint_as_float((uint32_t)bits[i] << 16);
            return found;
        }
    FOR_SPAN (i) found.at[i] = at[i].is_present ? ((const T *)data)[at[i].offset] : 0;
    return found;
}

template <class T> DEVICE T load_one(const void *data, ib_dtype dtype, address at) {
    return load_quad<T>(data, dtype, [=](int) { return at; }).at[0];
}

template <class T> DEVICE void store_one(void *data, ib_dtype dtype, int64_t at, T value) {
    if (!std::is_same_v<T, float> || dtype == IB_FLOAT32)
        ((T *)data)[at] = value;
    else if (dtype == IB_FLOAT16)
        ((__half *)data)[at] = __float2half_rn((float)value);
    else
        ((__nv_bfloat16 *)data)[at] = __float2bfloat16_rn((float)value);
}

// By depth and then by line. The spare quad puts each depth in other banks than the last.
template <class T> struct staging {
    quad<T> left[SIDE][SIDE + 1], right[SIDE][SIDE + 1];
};

template <class T> DEVICE staging<T> &shared_staging() {
    __shared__ staging<T> staged;
    return staged;
}

// `left(k)` and `right(k)` give the thread's four lines at depth k, once a round while k is below `depth`.
// The next round's are fetched while this round's are multiplied. All the block's threads must call.
template <class T, class Left, class Right>
DEVICE void add_products(patch<T> &sums, int64_t depth, seat left_seat, Left left, seat right_seat,
                         Right right) {
    staging<T> &staged = shared_staging<T>();
#pragma unroll 1
    for (int64_t next = 0; next < depth + SIDE; next += SIDE) {
        quad<T> next_left = {}, next_right = {};
        if (next + left_seat.depth < depth) next_left = left(next + left_seat.depth);
        if (next + right_seat.depth < depth) next_right = right(next + right_seat.depth);
        if (next) {
#pragma unroll 4
            for (int k = 0; k < SIDE; k++) {
                quad<T> a = staged.left[k][own_row(0)], b = staged.right[k][own_column(0)];
                FOR_SPAN (i)
                    FOR_SPAN (j) sums.at[i][j] += a.at[i] * b.at[j];
            }
        }
        if (next >= depth) break;
        __syncthreads();
        staged.left[left_seat.depth][left_seat.line] = next_left;
        staged.right[right_seat.depth][right_seat.line] = next_right;
        __syncthreads();
    }
}
