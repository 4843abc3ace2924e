// A chain is several elementwise ops in one pass: each block of elements goes through all of them
// while it is in the first-level cache. It runs the same loops as the ops do, and gives the same bits.
//
// Its values lie in numbered registers: the operands that it reads, those that it writes, and then
// the values that never reach memory. There is a layout for each operand.
// Attributes: the working dtype, how many operands are read, the number of links, and then the links.
#pragma once
#include "kernel.h"

enum { MAX_INPUTS = 4, MAX_REGISTERS = 24 };

typedef void flat_loop(int64_t count, const void *const inputs[MAX_INPUTS], void *out);

typedef struct {
    const char *name;
    flat_loop *floats, *doubles;
} named_loops;

extern const named_loops elementwise_loops[];

typedef struct {
    int64_t op, inputs[MAX_INPUTS], result;
} chain_link;

typedef struct {
    const ib_plan *plan;
    void *const *operands;
} chain;

// Runs the chain over `rows` runs of `count` elements, the first at `start`, and each `step` after the last.
void run_chain(const chain *whole, int64_t start, int64_t count, int64_t rows, int64_t step);
ib_status run_whole_chain(ib_context *context, const chain *whole);

// An epilogue is a chain that follows a kernel. A kernel that takes it must pass every element of its
// first output to `finish`, once, as soon as that is final.
INLINE const chain *take_epilogue(ib_context *context) {
    const chain *taken = context->epilogue;
    context->epilogue = NULL;
    return taken;
}

INLINE void finish(const chain *epilogue, int64_t start, int64_t count, int64_t rows, int64_t step) {
    if (!epilogue) return;
    if (count == step) count *= rows, rows = 1;
    run_chain(epilogue, start, count, rows, step);
}
