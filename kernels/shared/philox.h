// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a key and a
// counter, so that any thread or device can produce any part of a stream.
#pragma once
#include "scalar_math.h"

typedef struct {
    uint32_t a, b, c, d;
} philox_words;

SCALAR philox_words philox(uint64_t key, uint32_t counter_low, uint32_t counter_high) {
    philox_words x = {counter_low, counter_high, 0, 0};
    uint32_t key_low = (uint32_t)key, key_high = (uint32_t)(key >> 32);
#ifdef __CUDACC__
#pragma unroll
#else
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)x.a * 0xD2511F53u, second = (uint64_t)x.c * 0xCD9E8D57u;
        philox_words next = {(uint32_t)(second >> 32) ^ x.b ^ key_low, (uint32_t)second,
                             (uint32_t)(first >> 32) ^ x.d ^ key_high, (uint32_t)first};
        x = next;
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    return x;
}
