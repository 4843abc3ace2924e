// What every CPU kernel needs: a way to be found, scratch memory and threads.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "inbook.h"

#define INLINE static inline __attribute__((always_inline))
#define MAYBE_UNUSED __attribute__((unused))
// The iterations of the next loop are independent, even where an output is also an input.
#define VECTORISED _Pragma("omp simd")
#define UNROLLED _Pragma("GCC unroll 8")

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }
// The size of each part, when `total` is cut as evenly as can be into parts of at most `most`.
INLINE int64_t even_part(int64_t total, int64_t most) {
    return total ? divide_up(total, divide_up(total, most)) : 1;
}

INLINE int64_t dtype_size(ib_dtype dtype) { return (int64_t[]){1, 1, 1, 2, 4, 8, 2, 2, 4, 8}[dtype]; }

INLINE int64_t element_count(const ib_layout *layout) {
    int64_t count = 1;
    for (int d = 0; d < layout->rank; d++) count *= layout->shape[d];
    return count;
}

// A Python number arrives as one double.
INLINE double number(const void *operand) { return *(const double *)operand; }

// Memory that lasts until the kernel returns. On NULL, return IB_OUT_OF_MEMORY.
void *scratch(ib_context *context, int64_t bytes);
void release_scratch(ib_context *context);
// Like scratch, for a kernel's packed weights. In a replay they may be there still, from the last call.
void *packing_space(ib_context *context, int64_t bytes, bool *is_packed);

// Work for the thread pool: run(job, index, workspace) for each index below count, in any order.
// Results must not depend on which thread runs a task, so that any thread count gives the same bits.
typedef struct {
    void (*run)(const void *job, int64_t index, void *workspace);
    const void *job;
    int64_t count;
    int64_t workspace_bytes; // private to the running thread
    bool flush_denormals;    // for the length of each task; a denormal can cost a hundred cycles
} tasks;

ib_status run_tasks(ib_context *context, tasks work);

// Elements in a task of a memory-bound kernel: enough to be worth handing to another thread.
enum { TASK_ELEMENTS = 16384 };

typedef struct kernel_entry {
    const char *name;
    ib_kernel kernel;
    struct kernel_entry *next;
} kernel_entry;

void register_kernel(kernel_entry *entry);

// KERNEL(name) { ... } defines a kernel, and registers it when the library loads.
#define KERNEL(name) DEFINE_KERNEL(name)
#define DEFINE_KERNEL(name)                                                                                  \
    static ib_status name##_body(ib_context *, const ib_plan *, void *const *);                              \
    static int name##_kernel(ib_context *context, const ib_plan *plan, void *const *operands) {              \
        ib_status status = name##_body(context, plan, operands);                                             \
        release_scratch(context);                                                                            \
        return status;                                                                                       \
    }                                                                                                        \
    __attribute__((constructor)) static void name##_register(void) {                                         \
        static kernel_entry listing = {#name, name##_kernel, NULL};                                          \
        register_kernel(&listing);                                                                           \
    }                                                                                                        \
    static ib_status name##_body(MAYBE_UNUSED ib_context *context, const ib_plan *plan, void *const *operands)
