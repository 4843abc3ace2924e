// A check of values in a compiled step. Operands: a bool, and the tensors that its error would describe.
// Attributes: how many those are, and the bytes of each.
#include "kernel.h"

enum { ALIGNMENT = 8 };

KERNEL(require) {
    if (*(const uint8_t *)operands[0]) return IB_OK;
    // The arena is gone by the time that Python words the error, so it is given copies, end to end.
    const int64_t count = plan->attributes[0], *sizes = plan->attributes + 1;
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++) total += round_up(sizes[i], ALIGNMENT);
    char *copies = ib_allocate(total);
    context->fault_value = copies ? (int64_t)(intptr_t)copies : total;
    if (!copies) return IB_OUT_OF_MEMORY;
    for (int64_t i = 0; i < count; copies += round_up(sizes[i++], ALIGNMENT))
        if (sizes[i]) memcpy(copies, operands[1 + i], (size_t)sizes[i]);
    return IB_UNMET;
}
