// Dropout. Element i's fate is a pure function of the key and i, so backward draws the mask again
// instead of storing it. Operands: a contiguous input, key, probability of dropping, out.
#include "real.h"
#include "shared/philox.h"

enum { BATCH = 64 }; // counters at a time; each gives four words

typedef struct {
    const real *input;
    real *out, scale;
    int64_t count;
    uint64_t key;
    uint32_t threshold;
} dropout_job;

static void dropout_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const dropout_job job = *(const dropout_job *)opaque;
    int64_t end = smaller((task + 1) * TASK_ELEMENTS, job.count);
    for (int64_t start = task * TASK_ELEMENTS; start < end; start += 4 * BATCH) {
        uint32_t words[4 * BATCH], low = (uint32_t)(start / 4), high = (uint32_t)(start / 4 >> 32);
        for (int i = 0; i < BATCH; i++) {
            philox_words drawn = philox(job.key, low + (uint32_t)i, high);
            words[4 * i] = drawn.a, words[4 * i + 1] = drawn.b, words[4 * i + 2] = drawn.c,
                      words[4 * i + 3] = drawn.d;
        }
        int64_t count = smaller(4 * BATCH, end - start);
        VECTORISED
        for (int64_t i = 0; i < count; i++)
            job.out[start + i] = job.input[start + i] * (words[i] >= job.threshold ? job.scale : 0);
    }
}

KERNEL(TYPED(dropout)) {
    double probability = number(operands[2]);
    dropout_job job = {.input = operands[0],
                       .out = operands[3],
                       .scale = probability < 1 ? (real)(1 / (1 - probability)) : 0,
                       .count = element_count(&plan->layouts[0]),
                       .key = *(uint64_t *)operands[1],
                       .threshold = (uint32_t)(probability * UINT32_MAX)};
    return run_tasks(context,
                     (tasks){.run = dropout_task, .job = &job, .count = divide_up(job.count, TASK_ELEMENTS)});
}
