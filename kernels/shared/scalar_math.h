// Scalar maths without branches or calls, so that a loop over it vectorises. Each float32 function
// is within a few units in the last place, and treats NaN and infinity as the C library does.
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

// These headers serve C and CUDA C++ alike. RARE marks a function that is too long to be worth inlining.
#ifdef __CUDACC__
#define RARE static __device__ inline
#else
#define RARE static inline
#endif
#ifndef SCALAR
#define SCALAR RARE __attribute__((always_inline))
#endif

SCALAR uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

SCALAR float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

SCALAR float power_of_two(int32_t exponent) { return float_of((uint32_t)(exponent + 127) << 23); }

// Splits x into n ln 2 + r with |r| <= ln 2 / 2, and returns exp(r) - 1.
SCALAR float reduced_expm1(float x, int32_t *n) {
    const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
    float shifted = x * 1.44269504f + rounder, whole = shifted - rounder;
    *n = (int32_t)(bits_of(shifted) - bits_of(rounder));
    float r = (x - whole * 0x1.62ep-1f) - whole * 0x1.0bfbe8p-15f; // ln 2 in two parts, the first exact
    float series =
        1.f / 2 + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)))));
    return r + r * r * series;
}

SCALAR float exp_f32(float x) {
    int32_t n;
    float near_one = 1 + reduced_expm1(x > 89 ? 89 : x < -104 ? 0 : x, &n);
    // Two factors reach infinity and the denormals, which one can't.
    float result = near_one * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
    return x < -104 ? 0 : result;
}

// Quicker than 1 / (1 + exp(-x)), since it gives 0 where that would be denormal.
SCALAR float logistic_f32(float x) {
    int32_t n;
    float negated = -x, bounded = negated > 88.5f ? 88.5f : negated;
    float part = reduced_expm1(bounded < -80 ? -80 : bounded, &n);
    return 1 / (1 + (1 + part) * power_of_two(n));
}

SCALAR double logistic(double x) { return 1 / (1 + exp(-x)); }

SCALAR float tanh_f32(float x) {
    int32_t n;
    float size = fabsf(x), part = reduced_expm1(size > 10 ? 20 : 2 * size, &n);
    float grown = part * power_of_two(n) + (power_of_two(n) - 1); // exp(2|x|) - 1, accurate near zero
    return copysignf(grown / (grown + 2), x);
}

SCALAR float log_f32(float x) {
    int denormal = x < 0x1p-126f;
    uint32_t bits = bits_of(denormal ? x * 0x1p24f : x);
    // x = m 2^e with m between 1/sqrt(2) and sqrt(2); then log m = 2 atanh((m - 1) / (m + 1)).
    int32_t exponent = (int32_t)(bits - bits_of(0.70710678f)) >> 23;
    float m = float_of(bits - ((uint32_t)exponent << 23)), e = (float)(exponent - (denormal ? 24 : 0));
    float s = (m - 1) / (m + 1), z = s * s;
    float series = z * (2.f / 3 + z * (2.f / 5 + z * (2.f / 7 + z * (2.f / 9))));
    float result = e * 0x1.62ep-1f + (2 * s + (s * series + e * 0x1.0bfbe8p-15f));
    return x > 0 ? (x < INFINITY ? result : x) : x == 0 ? -INFINITY : NAN;
}

// Least-squares fits at Chebyshev nodes: erf(x) / x in x^2 below 1, and log erfc(x) in x - 1 above.
SCALAR float erf_f32(float x) {
    float size = fabsf(x), z = x * x, t = (size > 4 ? 4 : size) - 1;
    float small = -0.0268543288f + z * (0.00518931194f + z * (-0.0008018855f + z * 7.88249712e-05f));
    small = 1.12837917f + z * (-0.376126269f + z * (0.112835975f + z * small));
    float tail = -0.0414192244f + t * (0.0097411331f + t * (-0.00170857261f + t * 0.000153278281f));
    tail = -1.84960553f + t * (-2.63896543f + t * (-0.84313674f + t * tail));
    int32_t n;
    float near_one = 1 + reduced_expm1(tail, &n);
    return size < 1 ? x * small : copysignf(1 - near_one * power_of_two(n), x);
}

// exp(-x^2 / 2), or 0 where that would be denormal.
SCALAR float bell_f32(float x) {
    int32_t n;
    float exponent = x * x * -0.5f, part = reduced_expm1(exponent < -88 ? -88 : exponent, &n);
    return (1 + part) * power_of_two(n);
}

// The tail beyond |x| is the bell times a slow curve, fitted as erf's are. GELU's gradient shares the bell.
SCALAR float normal_cdf_f32(float x) {
    float t = 1 / (1 + 0.3f * fabsf(x));
    float curve = -0.0587788224f + t * (0.212077385f + t * (-0.160632598f + t * 0.0365230485f));
    curve = t * (0.119621856f + t * (0.120871902f + t * (0.0991515082f + t * (0.131165723f + t * curve))));
    float tail = bell_f32(x) * curve;
    return x < 0 ? tail : 1 - tail;
}

SCALAR double bell(double x) { return exp(x * x * -0.5); }
SCALAR double normal_cdf(double x) { return erfc(x * -0.7071067811865476) / 2; }

#ifdef __cplusplus
// A GPU has no loops to vectorise, and its own library, which is overloaded for float, uses its hardware.
SCALAR float bell(float x) { return expf(x * x * -0.5f); }
SCALAR float normal_cdf(float x) { return (1 + erff(x * 0.70710678f)) / 2; }
#define FAST(function, x) function(x)
#define LIBM(function, x, ...) function(__VA_ARGS__)
#else
#define FAST(function, x) _Generic((x), float: function##_f32, default: function)(x)
#define LIBM(function, x, ...) _Generic((x), float: function##f, default: function)(__VA_ARGS__)
#endif

// The larger or smaller of two, or NaN if either is.
#define NAN_MAX(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define NAN_MIN(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))
