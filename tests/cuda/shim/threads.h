#pragma once
#include "cuda_runtime.h"

namespace emulator {
enum { MOST_THREADS = 1024 };
// False if some threads wait at a barrier or a shuffle that others never reach.
bool run_grid(dim3 blocks, dim3 threads, const std::function<void()> &thread);
} // namespace emulator
