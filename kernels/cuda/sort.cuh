#pragma once
#include "kernel.cuh"

struct alignas(16) entry {
    int64_t key, payload;
};

// Sorts each row by key, stably, as far as its first `kept` places. The result may lie in other scratch.
ib_status sort_entries(ib_context *context, entry **entries, int64_t rows, int64_t length, int64_t kept);

// How many of some sorted entries have a key below `key`, or with `or_equal` no higher.
template <class Count>
DEVICE Count count_below(const entry *sorted, Count count, int64_t key, bool or_equal) {
    Count low = 0, high = count;
    while (low < high) {
        Count middle = low + (high - low) / 2;
        if (int64_t other = sorted[middle].key; other < key || (or_equal && other == key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
