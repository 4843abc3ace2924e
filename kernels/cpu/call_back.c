// Lets a compiled step call Python part of the way through. Its attribute is the address of another kernel.
#include "kernel.h"

KERNEL(call_back) { return ((ib_kernel)(intptr_t)plan->attributes[0])(context, plan, operands); }
