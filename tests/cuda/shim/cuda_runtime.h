// Stands in for CUDA's header, so that the real kernel sources compile for the host. See emulator.cpp.
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <functional>
#include <tuple>

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static // blocks run one at a time

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) : x(across), y(down), z(deep) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t {
    cudaSuccess,
    cudaErrorInvalidValue,
    cudaErrorInvalidConfiguration,
    cudaErrorIllegalAddress,
    cudaErrorLaunchFailure,
    cudaErrorStreamCaptureUnsupported,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice };
typedef struct emulated_stream *cudaStream_t;

struct cudaPointerAttributes {
    cudaMemoryType type;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetLastError();
const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *found, const void *address);
cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

namespace emulator {
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
cudaError_t launch(const cudaLaunchConfig_t &config, size_t parameter_bytes, std::function<void()> thread);
bool is_device_memory(const void *address);
bool points_to_host(const void *parameter, size_t bytes);
void wait_for_block();
uint64_t exchange(unsigned lanes, uint64_t value, int from_lane);

template <class T> __attribute__((noinline)) bool holds_host_pointer(T parameter) {
#ifndef __clang__
    asm volatile("" : : "r"(&parameter) : "memory"); // or the copy may be made after the clearing
    __builtin_clear_padding(&parameter);
#else
    return false; // padding may hold anything
#endif
    return points_to_host(&parameter, sizeof parameter);
}

template <class T> T shuffle(unsigned lanes, T value, int from_lane) {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4, "CUDA shuffles only these");
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = exchange(lanes, bits, from_lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class To, class From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

inline int lane() { return threadIdx.x % 32; }
} // namespace emulator

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...given) {
    if ((emulator::holds_host_pointer<Parameters>(given) || ...)) return cudaErrorIllegalAddress;
    std::tuple<Parameters...> copies(given...);
    return emulator::launch(*config, (sizeof(Parameters) + ...), [=] { std::apply(kernel, copies); });
}

inline void __syncthreads() { emulator::wait_for_block(); }
inline void __syncwarp(unsigned lanes = ~0u) { emulator::exchange(lanes, 0, emulator::lane()); }
inline void __threadfence() {}

template <class T> T __shfl_sync(unsigned lanes, T value, int from) {
    return emulator::shuffle(lanes, value, from % 32);
}
template <class T> T __shfl_xor_sync(unsigned lanes, T value, int flipped) {
    return emulator::shuffle(lanes, value, emulator::lane() ^ flipped);
}
template <class T> T __shfl_up_sync(unsigned lanes, T value, int apart) {
    return emulator::shuffle(lanes, value, emulator::lane() - (emulator::lane() >= apart ? apart : 0));
}
template <class T> T __shfl_down_sync(unsigned lanes, T value, int apart) {
    return emulator::shuffle(lanes, value, emulator::lane() + (emulator::lane() + apart < 32 ? apart : 0));
}

// A thread runs undisturbed until it waits, so any update is atomic.
template <class T> T atomicAdd(T *at, T value) {
    T old = *at;
    return *at = old + value, old;
}
template <class T> T atomicMax(T *at, T value) {
    T old = *at;
    return *at = old > value ? old : value, old;
}
template <class T> T atomicCAS(T *at, T expected, T value) {
    T old = *at;
    return *at = old == expected ? value : old, old;
}

inline float __uint_as_float(unsigned bits) { return emulator::same_bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return emulator::same_bits<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return emulator::same_bits<double>(bits); }
inline long long __double_as_longlong(double value) { return emulator::same_bits<long long>(value); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((uint64_t)a * b >> 32); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (uint64_t)((unsigned __int128)a * b >> 64); }
inline void sincospi(double x, double *sine, double *cosine) {
    *sine = sin(M_PI * x), *cosine = cos(M_PI * x);
}
inline void sincospif(float x, float *sine, float *cosine) { *sine = sin(M_PI * x), *cosine = cos(M_PI * x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
