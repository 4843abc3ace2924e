// The whole interface between Python and the kernels. cffi reads this file without its # lines.
#pragma once
#include <stdint.h>
#pragma GCC visibility push(default)

typedef enum {
    IB_BOOL,
    IB_UINT8,
    IB_INT8,
    IB_INT16,
    IB_INT32,
    IB_INT64,
    IB_FLOAT16,
    IB_BFLOAT16,
    IB_FLOAT32,
    IB_FLOAT64,
} ib_dtype;

// A kernel never aborts: it returns one of these, and Python raises.
typedef enum { IB_OK, IB_OUT_OF_MEMORY, IB_BAD_INDEX, IB_ZERO_DIVISOR } ib_status;

enum { IB_MAX_RANK = 64 };

// How a kernel sees an operand. Strides count elements.
typedef struct {
    ib_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides;
} ib_layout;

// All that is fixed about a call. Python checks it and builds it once, so kernels trust it.
// Values that change between calls (a learning rate, a random key) are operands instead.
typedef struct {
    int64_t layout_count;
    const ib_layout *layouts;
    const int64_t *attributes;
} ib_plan;

// One per calling thread.
typedef struct {
    void *scratch;       // blocks that are released when the kernel returns
    int64_t fault_value; // the bad index, or the bytes that could not be had
    int64_t fault_limit; // the size that the bad index was meant for
} ib_context;

// Operands are the inputs and then the outputs. An absent optional input is NULL.
typedef int (*ib_kernel)(ib_context *context, const ib_plan *plan, void *const *operands);

ib_kernel ib_find_kernel(const char *name);

void *ib_allocate(int64_t bytes);
void ib_release(void *memory);
int64_t ib_live_bytes(void);
int64_t ib_cached_bytes(void);

int ib_thread_count(void);
void ib_set_thread_count(int count);

int ib_cpu_supports(const char *instruction_set);

#pragma GCC visibility pop
