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
typedef enum {
    IB_OK,
    IB_OUT_OF_MEMORY,
    IB_BAD_INDEX,
    IB_ZERO_DIVISOR,
    IB_STOPPED,
    IB_UNMET,
    IB_GPU_ERROR, // see the context's `error_text`
    IB_MAY_FAULT, // it has been launched, and may yet report a fault under the context's `ticket`
} ib_status;

enum { IB_MAX_RANK = 64, IB_MAX_GPU_RANK = 12 };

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
    uint64_t on_host; // for a GPU's kernel, a bit for each operand that is one value in the host's memory
} ib_plan;

// Where a replayed kernel keeps its packed weights from call to call.
typedef struct {
    void *memory;   // from ib_allocate
    int packed_for; // the thread count that they were packed for; 0 when they are stale
} ib_kept;

ib_kept *ib_new_kept(void);
void ib_release_kept(ib_kept *kept);

// One per calling thread.
typedef struct {
    void *scratch;       // blocks that are released when the kernel returns
    int64_t fault_value; // the bad index, the bytes that could not be had, or `require`'s copies
    int64_t fault_limit; // the size that the bad index was meant for
    // Replay sets these for the length of one kernel; see cpu/chain.h and `packing_space`.
    const void *epilogue;
    ib_kept *kept;
    // These are for the GPU; see cuda/kernel.cuh.
    void *stream; // NULL, except while a graph is being captured
    char *gpu_scratch;
    int64_t gpu_scratch_bytes, gpu_scratch_used, ticket;
    const char *error_text;
    int has_gpu;
} ib_context;

// Operands are the inputs and then the outputs. An absent optional input is NULL.
typedef int (*ib_kernel)(ib_context *context, const ib_plan *plan, void *const *operands);

ib_kernel ib_find_kernel(const char *name);

// An operand of a replayed call: `offset` bytes into one of the blocks that the replay is given.
typedef struct {
    int64_t block, offset;
} ib_place;

typedef struct {
    ib_kernel kernel;
    const ib_plan *plan;
    const ib_plan *epilogue; // of a chain that follows on the kernel's first output, or NULL
    int64_t operand_count, epilogue_operand_count;
    const ib_place *places; // the kernel's, and then the chain's
    ib_kept *kept;          // or NULL, if the weights may change unannounced
} ib_instruction;

typedef struct {
    const ib_instruction *instructions;
    int64_t count;
    char **blocks; // block 0 is NULL, for absent operands; replay makes block 1, the arena
    int64_t arena_bytes;
    void **operands; // room for those of any one instruction
    int64_t *times;  // NULL, or room for the clock before each instruction and after the last
    int64_t done;    // how many instructions have succeeded
} ib_program;

int ib_replay(ib_context *context, ib_program *program);
// An elementwise op's number in a chain's plan, or -1.
int ib_find_elementwise(const char *name);
int64_t ib_clock(void); // in nanoseconds

// How a guard reads a Python object, and what it expects: a length, an address, or 0 for an absent item.
typedef enum { IB_LENGTH, IB_DICT_ITEM, IB_ATTRIBUTE, IB_CALL } ib_reading;

typedef struct {
    ib_reading reading;
    intptr_t holder, key, expected;
} ib_guard;

typedef struct {
    const ib_guard *guards;
    int64_t count;
    intptr_t (*length)(intptr_t);
    intptr_t (*borrow_item)(intptr_t, intptr_t);
    intptr_t (*get_attribute)(intptr_t, intptr_t);
    intptr_t (*call)(intptr_t, intptr_t);
    void (*release)(intptr_t);
} ib_guards;

int ib_guards_hold(const ib_guards *all); // with the interpreter's lock held

// A GPU's kernels leave the first fault that they find here.
typedef struct {
    int64_t status, ticket, value, limit;
} ib_fault;

// The CUDA library has only this, ib_find_kernel and ib_find_elementwise.
void ib_start_gpu(int device, ib_fault *pinned, const char *cublas_path);

void *ib_allocate(int64_t bytes);
void ib_release(void *memory);
int64_t ib_live_bytes(void);
int64_t ib_cached_bytes(void);
void ib_empty_cache(void);

int ib_thread_count(void);
void ib_set_thread_count(int count);

int ib_cpu_supports(const char *instruction_set);

#pragma GCC visibility pop
