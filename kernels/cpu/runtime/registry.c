// Finds kernels by name, so that a new one needs no entry in any list.
#include "cpu/kernel.h"

static kernel_entry *entries;

void register_kernel(kernel_entry *entry) {
    entry->next = entries;
    entries = entry;
}

ib_kernel ib_find_kernel(const char *name) {
    for (kernel_entry *entry = entries; entry; entry = entry->next)
        if (strcmp(entry->name, name) == 0) return entry->kernel;
    return NULL;
}
