// What every CUDA kernel needs: a way to be found, a launch, scratch memory and a way to report a fault.
//
// A kernel here has the name, the plan and the operands of its twin in cpu/. Its KERNEL runs on the host, and
// only queues work on the context's stream: it never waits, allocates or reads the device's memory, so that
// any of them can be captured in a graph. The plan lies on the host, so what the device needs of it goes by
// value.
#pragma once
#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

extern "C" {
#include "inbook.h"
}

#define DEVICE static __device__ __forceinline__
#define ANYWHERE static __host__ __device__ __forceinline__

enum { WARP = 32, THREADS = 256 }; // the usual block
constexpr unsigned ALL_LANES = 0xffffffffu;

ANYWHERE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
ANYWHERE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
ANYWHERE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
ANYWHERE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

ANYWHERE int64_t dtype_size(ib_dtype dtype) {
    return dtype <= IB_INT8                           ? 1
           : dtype == IB_INT32 || dtype == IB_FLOAT32 ? 4
           : dtype == IB_INT64 || dtype == IB_FLOAT64 ? 8
                                                      : 2;
}

static inline int64_t element_count(const ib_layout *layout) {
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++) count *= layout->shape[d];
    return count;
}

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        if (ib_status failure = (call)) return failure;                                                      \
    } while (0)

ib_status checked(ib_context *context, cudaError_t error);
static inline cudaStream_t stream_of(const ib_context *context) { return (cudaStream_t)context->stream; }

// A grid may be smaller than its work, so kernels stride: FOR_EACH_THREAD (i, count), or FOR_EACH_BLOCK.
#define FOR_EACH_THREAD(i, count)                                                                            \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count);                            \
         i += (int64_t)gridDim.x * blockDim.x)
#define FOR_EACH_BLOCK(i, count) for (int64_t i = blockIdx.x; i < (count); i += gridDim.x)

struct grid {
    int64_t blocks;
    int threads = THREADS;
};

static inline grid thread_each(int64_t count) { return {divide_up(count, THREADS)}; }

template <class... Parameters, class... Arguments>
ib_status launch(ib_context *context, void (*kernel)(Parameters...), grid size, const Arguments &...given) {
    if (size.blocks == 0) return IB_OK;
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((unsigned)smaller(size.blocks, INT32_MAX));
    config.blockDim = dim3(size.threads);
    config.stream = stream_of(context);
    return checked(context, cudaLaunchKernelEx(&config, kernel, given...));
}

// Device memory that is this kernel's until it returns. On IB_OUT_OF_MEMORY, Python finds more and calls the
// kernel again, so ask for all of it before launching anything that can't be done twice.
ib_status take_scratch(ib_context *context, void **memory, int64_t bytes);

template <class T> ib_status scratch(ib_context *context, T **memory, int64_t count) {
    return take_scratch(context, (void **)memory, count * (int64_t)sizeof(T));
}

// Lets the device report a bad index or a zero divisor, which is raised when the host next waits for it.
// The kernel must go on without touching memory that isn't its own.
struct reporter {
    ib_fault *fault;
    int64_t ticket;

    __device__ void report(ib_status status, int64_t value = 0, int64_t limit = 0) const {
        volatile ib_fault *to = fault;
        if (to->status) return; // threads that pass this together are of one kernel, and any may win
        to->ticket = ticket, to->value = value, to->limit = limit, to->status = status;
    }
};

reporter reporter_for(ib_context *context);

// Where Python found cuBLAS, or NULL.
const char *blas_path();

typedef ib_status kernel_body(ib_context *context, const ib_plan *plan, void *const *operands);
int run_body(kernel_body *body, ib_context *context, const ib_plan *plan, void *const *operands);

struct kernel_entry {
    kernel_entry(const char *name, ib_kernel kernel); // registers it
    const char *name;
    ib_kernel kernel;
    const kernel_entry *next;
};

template <kernel_body *body> int as_kernel(ib_context *context, const ib_plan *plan, void *const *operands) {
    return run_body(body, context, plan, operands);
}

#define REGISTER(name, ...) static const kernel_entry name##_entry(#name, as_kernel<__VA_ARGS__>);

#define KERNEL_SIGNATURE(function)                                                                           \
    static ib_status function([[maybe_unused]] ib_context *context, [[maybe_unused]] const ib_plan *plan,    \
                              void *const *operands)

// KERNEL(name) { ... } defines a kernel, and registers it when the library loads.
#define KERNEL(name)                                                                                         \
    static kernel_body name##_body;                                                                          \
    REGISTER(name, name##_body)                                                                              \
    KERNEL_SIGNATURE(name##_body)

// The same for float32 and float64, with `real` as the type.
#define FLOATING_KERNEL(name)                                                                                \
    template <class real> KERNEL_SIGNATURE(name##_body);                                                     \
    REGISTER(name##_float32, name##_body<float>)                                                             \
    REGISTER(name##_float64, name##_body<double>)                                                            \
    template <class real> KERNEL_SIGNATURE(name##_body)
