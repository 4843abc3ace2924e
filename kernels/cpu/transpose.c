#include "transpose.h"

#ifdef __clang__
#define SHUFFLE(Indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Indices, a, b, ...) __builtin_shuffle(a, b, (Indices){__VA_ARGS__})
#endif

enum { SIDE = VECTOR_BYTES >= 32 ? 8 : 4 };
typedef float square_row __attribute__((vector_size(4 * SIDE), aligned(4), may_alias));
typedef int32_t square_indices __attribute__((vector_size(4 * SIDE)));
typedef uint32_t word __attribute__((may_alias));
typedef uint64_t double_word __attribute__((may_alias));

// Shuffles are cheap within each group of four lanes, so these work on such groups side by side.
#if VECTOR_BYTES >= 32
#define BY_FOURS(a, b, i, j, k, l)                                                                           \
    SHUFFLE(square_indices, a, b, LANE(i), LANE(j), LANE(k), LANE(l), LANE(i) + 4, LANE(j) + 4, LANE(k) + 4, \
            LANE(l) + 4)
#define LANE(i) ((i) < 4 ? (i) : (i) + 4)
#else
#define BY_FOURS(...) SHUFFLE(square_indices, __VA_ARGS__)
#endif

INLINE void transpose_fours(square_row *out, const word *from, int64_t step) {
    square_row r[4];
    for (int i = 0; i < 4; i++) r[i] = *(const square_row *)(from + i * step);
    square_row low01 = BY_FOURS(r[0], r[1], 0, 4, 1, 5), high01 = BY_FOURS(r[0], r[1], 2, 6, 3, 7);
    square_row low23 = BY_FOURS(r[2], r[3], 0, 4, 1, 5), high23 = BY_FOURS(r[2], r[3], 2, 6, 3, 7);
    out[0] = BY_FOURS(low01, low23, 0, 1, 4, 5);
    out[1] = BY_FOURS(low01, low23, 2, 3, 6, 7);
    out[2] = BY_FOURS(high01, high23, 0, 1, 4, 5);
    out[3] = BY_FOURS(high01, high23, 2, 3, 6, 7);
}

INLINE void transpose_square(word *to, int64_t to_step, const word *from, int64_t from_step) {
    square_row top[4];
    transpose_fours(top, from, from_step);
#if VECTOR_BYTES >= 32
    square_row bottom[4];
    transpose_fours(bottom, from + 4 * from_step, from_step);
    for (int i = 0; i < 4; i++) {
        *(square_row *)(to + i * to_step) =
            SHUFFLE(square_indices, top[i], bottom[i], 0, 1, 2, 3, 8, 9, 10, 11);
        *(square_row *)(to + (i + 4) * to_step) =
            SHUFFLE(square_indices, top[i], bottom[i], 4, 5, 6, 7, 12, 13, 14, 15);
    }
#else
    for (int i = 0; i < 4; i++) *(square_row *)(to + i * to_step) = top[i];
#endif
}

#if VECTOR_BYTES == 64
enum { LARGE_SIDE = 16 };
typedef float large_row __attribute__((vector_size(64), aligned(4), may_alias));
typedef int32_t large_indices __attribute__((vector_size(64)));
#define ZIP(a, b, i)                                                                                         \
    SHUFFLE(large_indices, a, b, i, i + 16, i + 1, i + 17, i + 2, i + 18, i + 3, i + 19, i + 4, i + 20,      \
            i + 5, i + 21, i + 6, i + 22, i + 7, i + 23)

// Here any shuffle of two vectors is one instruction. Interleaving the two halves of a square moves each
// element's index round by one bit, so four rounds swap its row and its column.
INLINE void transpose_large_square(word *to, int64_t to_step, const word *from, int64_t from_step) {
    large_row rows[LARGE_SIDE], zipped[LARGE_SIDE];
    for (int i = 0; i < LARGE_SIDE; i++) {
        rows[i] = *(const large_row *)(from + i * from_step);
        __builtin_prefetch(from + (i + LARGE_SIDE) * from_step);
    }
    UNROLLED
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 8; i++)
            zipped[2 * i] = ZIP(rows[i], rows[i + 8], 0), zipped[2 * i + 1] = ZIP(rows[i], rows[i + 8], 8);
        for (int i = 0; i < LARGE_SIDE; i++) rows[i] = zipped[i];
    }
    for (int i = 0; i < LARGE_SIDE; i++) *(large_row *)(to + i * to_step) = rows[i];
}
#endif

// The last square each way steps back to fit, and moves a few elements twice.
#define BY_SQUARES(move_square, side)                                                                        \
    for (int64_t next_row = 0; next_row < rows; next_row += side)                                            \
        for (int64_t next_column = 0; next_column < columns; next_column += side) {                          \
            int64_t r = smaller(next_row, rows - side), c = smaller(next_column, columns - side);            \
            move_square((word *)to + c * to_step + r, to_step, (const word *)from + r * from_step + c,       \
                        from_step);                                                                          \
        }

#define ONE_BY_ONE(Type)                                                                                     \
    for (int64_t r = 0; r < rows; r++)                                                                       \
        for (int64_t c = 0; c < columns; c++)                                                                \
            ((Type *)to)[c * to_step + r] = ((const Type *)from)[r * from_step + c];

void transpose(void *to, int64_t to_step, const void *from, int64_t from_step, int64_t rows, int64_t columns,
               int64_t element_size) {
    if (element_size == 8) {
        ONE_BY_ONE(double_word)
    } else if (rows < SIDE || columns < SIDE) {
        ONE_BY_ONE(word)
#if VECTOR_BYTES == 64
    } else if (rows >= LARGE_SIDE && columns >= LARGE_SIDE) {
        BY_SQUARES(transpose_large_square, LARGE_SIDE)
#endif
    } else {
        BY_SQUARES(transpose_square, SIDE)
    }
}
