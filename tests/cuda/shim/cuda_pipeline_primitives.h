// Copies to shared memory that a thread needn't wait for. Here they happen only when it does wait.
#pragma once
#include <vector>

#include "cuda_runtime.h"

namespace emulator {
struct late_copy {
    void *to;
    const void *from;
    size_t bytes;
};
inline std::vector<late_copy> late_copies;
} // namespace emulator

inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes) {
    if ((uintptr_t)to % bytes || (uintptr_t)from % bytes) __builtin_trap();
    emulator::late_copies.push_back({to, from, bytes});
}

inline void __pipeline_commit() {}

inline void __pipeline_wait_prior(size_t) {
    for (auto &copy : emulator::late_copies) memcpy(copy.to, copy.from, copy.bytes);
    emulator::late_copies.clear();
}
