// What every register tile is made of. A tile keeps `height` rows of `vectors` sums in registers, and at each
// step in depth adds the outer product of a column of numbers and a row of vectors.
#pragma once
#include "product.h"

enum { WIDEST = PANEL / LANES + 1 }; // vectors; a last lone vector joins the panel before it

INLINE int panel_vectors(int64_t columns_left) {
    int64_t vectors = divide_up(columns_left, LANES);
    return (int)(vectors <= WIDEST ? vectors : PANEL / LANES);
}

// The rows that the registers hold, beside one row of the panel and one broadcast value.
INLINE int rows_that_fit(int vectors) { return (VECTOR_REGISTERS - vectors - 1) / vectors; }

// With constant sizes the loops unroll, and the sums never touch memory.
#define FULLY_UNROLLED _Pragma("GCC unroll 16")
#define FOR_EACH_SUM                                                                                         \
    FULLY_UNROLLED                                                                                           \
    for (int r = 0; r < height; r++) UNROLLED                                                                \
    for (int v = 0; v < vectors; v++)

// Calls function(..., vectors) with a constant for `vectors`.
#define WITH_CONSTANT_WIDTH(vectors, function, ...)                                                          \
    ((vectors) == 1                  ? function(__VA_ARGS__, 1)                                              \
     : (vectors) == 2                ? function(__VA_ARGS__, 2)                                              \
     : (vectors) == 3 || WIDEST == 3 ? function(__VA_ARGS__, 3)                                              \
     : (vectors) == 4                ? function(__VA_ARGS__, 4)                                              \
                                     : function(__VA_ARGS__, 5))
