// The element type `real` of the files in this folder, and vectors of it.
#pragma once
#include "cpu/chain.h"
#include "shared/scalar_math.h"

#if defined(REAL_F32)
typedef float real;
typedef int32_t lane_integer;
#define TYPED(name) name##_float32
#elif defined(REAL_F64)
typedef double real;
typedef int64_t lane_integer;
#define TYPED(name) name##_float64
#else
typedef int64_t real;
typedef int64_t lane_integer;
#define TYPED(name) name##_int64
#endif

enum { LANES = VECTOR_BYTES / sizeof(real), LINE = 64 / sizeof(real) };

// Rows a multiple of four cache lines apart would crowd into a few of the cache's sets.
INLINE int64_t uncrowded(int64_t step) { return step % (4 * LINE) ? step : step + LINE; }

typedef real vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
// What comparing two vectors gives: all ones or all zeros in each lane.
typedef lane_integer mask __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));

INLINE vector load(const void *from) { return *(const vector *)from; }
INLINE void store(void *to, vector value) { *(vector *)to = value; }
INLINE vector splat(real value) { return value - (vector){0}; }
// By way of the narrowest vectors, which compilers keep in registers.
INLINE real lane_sum(vector value) {
    enum { PARTS = VECTOR_BYTES / 16 };
    typedef real part __attribute__((vector_size(16)));
    part parts[PARTS];
    memcpy(parts, &value, sizeof parts);
    UNROLLED
    for (int half = PARTS / 2; half; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++) parts[i] += parts[i + half];
    }
    part sum = parts[0];
    return LANES / PARTS == 2 ? sum[0] + sum[1]
                              : (sum[0] + sum[LANES / PARTS - 2]) + (sum[1] + sum[LANES / PARTS - 1]);
}
INLINE mask differ(vector a, vector b) { return (mask)(a != b); }
INLINE mask is_nan(vector value) { return differ(value, value); }
INLINE vector choose(mask where, vector yes, vector no) {
    return (vector)((where & (mask)yes) | (~where & (mask)no));
}
// Gives `b` where `a` is NaN.
INLINE vector greater(vector a, vector b) { return choose((mask)(a > b), a, b); }
INLINE mask first_lanes(int64_t count) {
    static const lane_integer index[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (mask)(*(const mask *)index < (lane_integer)count);
}

// Asks for memory that is about to be used. Any address is safe.
INLINE void prefetch(const real *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LINE) __builtin_prefetch(from + i);
}

#if defined(REAL_F32) && defined(__AVX2__) && (VECTOR_BYTES == 32 || defined(__AVX512F__))
#include <immintrin.h>
#if VECTOR_BYTES == 64
#define LOAD_SOME(from, count) _mm512_maskz_loadu_ps((__mmask16)((1u << (count)) - 1), from)
#define STORE_SOME(to, value, count) _mm512_mask_storeu_ps(to, (__mmask16)((1u << (count)) - 1), value)
#else
#define LOAD_SOME(from, count) _mm256_maskload_ps(from, (__m256i)first_lanes(count))
#endif
#endif

// These touch only the first `count` lanes' memory, so they are safe at the end of an array.
INLINE vector load_first(const void *from, int64_t count) {
    if (count >= LANES) return load(from);
#ifdef LOAD_SOME
    return LOAD_SOME(from, count);
#else
    vector value = {0};
    memcpy(&value, from, count * sizeof(real));
    return value;
#endif
}

INLINE void store_first(void *to, vector value, int64_t count) {
    if (count >= LANES) {
        store(to, value);
        return;
    }
#ifdef STORE_SOME
    STORE_SOME(to, value, count);
#else
    // In pieces of fixed sizes: AVX2's masked store is very slow on AMD processors.
    const char *from = (const char *)&value;
    UNROLLED
    for (int64_t piece = LANES / 2; piece; piece /= 2)
        if (count & piece) {
            memcpy(to, from, piece * sizeof(real));
            to = (real *)to + piece;
            from += piece * sizeof(real);
        }
#endif
}

// For the short rows of a channels-last image, where a call to memcpy would cost more than the copy.
INLINE void copy_reals(real *to, const real *from, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES)
        store_first(to + i, load_first(from + i, count - i), count - i);
}

INLINE void fill_multiples(int64_t *table, int64_t count, int64_t step) {
    for (int64_t i = 0; i < count; i++) table[i] = i * step;
}
