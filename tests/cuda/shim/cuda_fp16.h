#pragma once
#include <stdint.h>

struct __half {
    uint16_t bits;
};

float __half2float(__half value);
__half __float2half_rn(float value);
inline __half __ushort_as_half(uint16_t bits) { return {bits}; }
