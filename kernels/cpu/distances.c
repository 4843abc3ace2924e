// The Euclidean distances of many tensors from their fellows, or from zero. NaN and infinity show in them.
// Operands: a double for each result, the tensors, and then any fellows. The attribute is their number.
#include <math.h>

#include "stream.h"

typedef struct {
    const ib_plan *plan;
    double *results;
    void *const *tensors;
} distances_job;

// Summed in double, so that only a value that is not finite gives a sum that is not.
#define ADD_SQUARES(type)                                                                                    \
    {                                                                                                        \
        const type *a = ours, *b = theirs;                                                                   \
        _Pragma("omp simd reduction(+ : sum) simdlen(32)") for (int64_t i = 0; i < count; i++) {             \
            double gap = (double)a[i] - (double)b[i];                                                        \
            sum += gap * gap;                                                                                \
        }                                                                                                    \
    }

static void one_distance(const void *opaque, int64_t index, MAYBE_UNUSED void *workspace) {
    static const block_buffer zeros;
    const distances_job *job = opaque;
    const ib_layout *layouts = job->plan->layouts;
    int64_t fellow = index + job->plan->attributes[0], length = element_count(&layouts[index]);
    ib_dtype type = layouts[index].dtype == IB_FLOAT64 ? IB_FLOAT64 : IB_FLOAT32;
    block_buffer first, second;
    double sum = 0;
    for (int64_t start = 0; start < length; start += BLOCK) {
        int64_t count = smaller(BLOCK, length - start);
        const void *ours =
            stream_read(&(stream){&layouts[index], job->tensors[index], type}, start, count, &first);
        const void *theirs = &zeros;
        if (fellow < job->plan->layout_count)
            theirs =
                stream_read(&(stream){&layouts[fellow], job->tensors[fellow], type}, start, count, &second);
        if (type == IB_FLOAT64) ADD_SQUARES(double) else ADD_SQUARES(float)
    }
    job->results[index] = sqrt(sum);
}

KERNEL(distances) {
    distances_job job = {plan, operands[0], operands + 1};
    int64_t count = plan->attributes[0], elements = 0;
    for (int64_t i = 0; i < count; i++) elements += element_count(&plan->layouts[i]);
    if (elements > 4 * TASK_ELEMENTS)
        return run_tasks(context, (tasks){.run = one_distance, .job = &job, .count = count});
    for (int64_t i = 0; i < count; i++) one_distance(&job, i, NULL);
    return IB_OK;
}
