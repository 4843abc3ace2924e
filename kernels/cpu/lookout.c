// Stands in a compiled step between backward and the update. For `watch`, it reports the loss, and stops
// the replay before a bad one can reach the weights. Operands: the orders, the loss, and the gradients.
// There is a layout for each but the first.
#include <math.h>

#include "stream.h"

typedef struct {
    double tensors; // how many to look at: none, the loss alone, or the gradients too
    double highest; // of the losses that may pass
    double loss;
} orders;

static bool is_finite(const stream *s) {
    block_buffer buffer;
    int spoilt = 0;
    for (int64_t start = 0, total = element_count(s->layout); start < total; start += BLOCK) {
        int64_t count = smaller(BLOCK, total - start);
        const void *values = stream_read(s, start, count, &buffer);
        if (s->type == IB_FLOAT32)
            for (int64_t i = 0; i < count; i++) spoilt |= !(fabsf(((const float *)values)[i]) < INFINITY);
        else
            for (int64_t i = 0; i < count; i++) spoilt |= !(fabs(((const double *)values)[i]) < INFINITY);
    }
    return !spoilt;
}

KERNEL(lookout) {
    orders *given = operands[0];
    if (!given->tensors) return IB_OK;
    double loss;
    given->loss =
        *(const double *)stream_read(&(stream){plan->layouts, operands[1], IB_FLOAT64}, 0, 1, &loss);
    if (!(given->loss <= given->highest)) return IB_STOPPED;
    for (int64_t i = 0; i < plan->layout_count && i < given->tensors; i++) {
        const ib_layout *layout = &plan->layouts[i];
        if (!is_finite(&(stream){layout, operands[1 + i], working_type(layout->dtype)})) return IB_STOPPED;
    }
    return IB_OK;
}
