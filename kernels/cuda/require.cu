// A check of values that the host doesn't wait for. Operand: a bool. Unlike the CPU's, it keeps no evidence.
#include "kernel.cuh"

static __global__ void insist(const uint8_t *is_met, reporter faults) {
    if (!*is_met) faults.report(IB_UNMET);
}

KERNEL(require) {
    return launch(context, insist, {1, 1}, (const uint8_t *)operands[0], reporter_for(context));
}
