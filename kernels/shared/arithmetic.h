// The parts of elementwise ops that don't fit on a line. Integer divisors have been checked for zero.
#pragma once
#include "scalar_math.h"

// The lowest integer divided by -1 would trap, so -1 never reaches the divider.
SCALAR int64_t truncated_quotient(int64_t a, int64_t b) { return b == -1 ? -a : a / b; }
SCALAR int64_t truncated_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }

#define SIGNS_DIFFER(rest, divisor) ((rest) != 0 && ((rest) < 0) != ((divisor) < 0))

SCALAR int64_t floored_quotient(int64_t a, int64_t b) {
    return truncated_quotient(a, b) - SIGNS_DIFFER(truncated_remainder(a, b), b);
}

SCALAR int64_t floored_remainder(int64_t a, int64_t b) {
    int64_t rest = truncated_remainder(a, b);
    return SIGNS_DIFFER(rest, b) ? rest + b : rest;
}

SCALAR double floored_remainder_real(double a, double b) {
    double rest = fmod(a, b);
    return SIGNS_DIFFER(rest, b) ? rest + b : rest;
}

// Not floor(a / b): the quotient may round up to a whole number, as 1 / 0.1 does.
SCALAR double floored_quotient_real(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b), quotient = rint((a - rest) / b) - SIGNS_DIFFER(rest, b);
    return quotient == 0 ? copysign(0., a / b) : quotient;
}

SCALAR int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0) return base == 1 ? 1 : base == -1 ? (exponent & 1 ? -1 : 1) : 0;
    int64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

// A constant in x's precision, so that float arithmetic is not widened.
#ifdef __cplusplus
#define LIKE(x, constant) ((decltype(+(x)))(constant))
#else
#define LIKE(x, constant) _Generic((x), float: (float)(constant), default: (constant))
#endif

// tanh(sqrt(2 / pi) (x + 0.044715 x^3)), and the slope of what is inside.
#define GELU_TANH(x)                                                                                         \
    FAST(tanh, (x) * (LIKE(x, 0.7978845608028654) + LIKE(x, 0.035677408136300125) * (x) * (x)))
#define GELU_SLOPE(x) (LIKE(x, 0.7978845608028654) + LIKE(x, 3 * 0.035677408136300125) * (x) * (x))
