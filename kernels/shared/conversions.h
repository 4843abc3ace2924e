// Conversions between dtypes that C lacks, or leaves undefined.
#pragma once
#include "scalar_math.h"

SCALAR float from_bfloat16(uint16_t bits) { return float_of((uint32_t)bits << 16); }

SCALAR uint16_t to_bfloat16(float x) {
    uint32_t bits = bits_of(x), nearest_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    return (uint16_t)(x != x ? 0x7fc0 : nearest_even);
}

SCALAR float from_float16(uint16_t bits) {
    uint32_t size = bits & 0x7fffu, sign = (uint32_t)(bits & 0x8000u) << 16;
    uint32_t rebiased = (size << 13) + ((size >= 0x7c00 ? 255u - 31 : 127u - 15) << 23);
    return float_of(sign | (size < 0x400 ? bits_of((float)(int32_t)size * 0x1p-24f) : rebiased));
}

SCALAR uint16_t to_float16(float x) {
    uint32_t size = bits_of(x) & 0x7fffffffu, sign = (bits_of(x) >> 16) & 0x8000u;
    uint32_t normal = (size - ((127u - 15) << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    // Beside a half, float32's last place is worth float16's smallest step, so the adder does the rounding.
    uint32_t denormal = bits_of(float_of(size) + 0.5f) - bits_of(0.5f);
    uint32_t finite = size < bits_of(0x1p-14f) ? denormal : size < bits_of(65520.f) ? normal : 0x7c00;
    return (uint16_t)(sign | (x != x ? 0x7e00 : finite));
}

// NaN and values out of range give the lowest integer, on every processor.
SCALAR int64_t truncate_to_int64(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }
