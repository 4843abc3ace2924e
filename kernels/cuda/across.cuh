// Combines one value from each thread of a warp or a block. All of them must call, and all get the result.
#pragma once
#include "kernel.cuh"

struct plus {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

// NaN wins.
struct greatest {
    template <class T> __device__ T operator()(T a, T b) const { return a > b || a != a ? a : b; }
};

template <class T, class Combine = plus> DEVICE T across_warp(T value, Combine combine = {}) {
#pragma unroll
    for (int apart = WARP / 2; apart; apart /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, apart));
    return value;
}

// The block is whole warps.
template <class T, class Combine = plus> DEVICE T across_block(T value, Combine combine = {}) {
    __shared__ T of_warps[WARP];
    value = across_warp(value, combine);
    if (blockDim.x == WARP) return value;
    __syncthreads(); // the last call's values have been read
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warps[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, of_warps[warp]);
    return value;
}
