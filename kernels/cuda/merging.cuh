// Merges the results of a block's threads in a fixed order. Unlike a shuffle, it takes any type that has `+`.
#pragma once
#include "kernel.cuh"

// All threads must call, and the first `count` bring a value. Each of the first `groups` gets the total of
// every `groups`th thread from itself on. The block's size, up to THREADS, and `groups` are powers of two.
template <class T> DEVICE T merged_in_block(T value, int64_t count = THREADS, int groups = 1) {
    __shared__ T upper_half[THREADS / 2];
    int thread = threadIdx.x;
#pragma unroll 1
    for (int half = blockDim.x / 2; half >= groups; half /= 2) {
        if (half >= count) continue;
        __syncthreads();
        if (thread >= half && thread < 2 * half) upper_half[thread - half] = value;
        __syncthreads();
        if (thread < half && thread + half < count) value = value + upper_half[thread];
    }
    return value;
}

// The first thread gets the total of `part(i)` for each i below `count`.
template <class Part> DEVICE auto total_in_block(int64_t count, Part part) {
    decltype(part(0)) total = {};
    if (threadIdx.x < count) total = part(threadIdx.x);
#pragma unroll 1
    for (int64_t i = threadIdx.x + blockDim.x; i < count; i += blockDim.x) total = total + part(i);
    return merged_in_block(total, count);
}

// A block for `total_in_block`.
static inline int threads_to_total(int64_t count) { return count > 8 * WARP ? THREADS : WARP; }

// A kernel that needs a summary of its data before it can write does it all in one launch if a block holds
// all that a summary covers. Otherwise it is launched for each half of the job, with a merge between.
enum stage { AT_ONCE, SUMMARISING, FINISHING };
