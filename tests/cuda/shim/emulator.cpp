// A GPU made of the host, as strict as a real one where that is cheap:
//  - Work waits in a queue until the host asks for a result, so a missing wait gives wrong values.
//  - The host can't touch the device's memory, and a launch refuses a pointer to the host's.
//  - New memory holds NaNs, and a write just past a block's end is found when the block is freed.
//  - A stream that is being captured runs nothing, and refuses to wait.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "threads.h"

typedef std::vector<std::function<void()>> work_list;

struct emulated_stream {
    work_list captured;
    bool is_capturing;
};

enum : size_t {
    CAPACITY = 1ull << 30,
    ALIGNMENT = 512,
    GUARD = 64,
    LONGEST_QUEUE = 512,
    PINNED_BYTES = 4096
};
enum { POISON = 0xff, MOST_PARAMETER_BYTES = 4096 };
// A grid is cut to this many blocks, so that a kernel that doesn't stride gives wrong results.
enum { MOST_BLOCKS = 7 };

static char *const memory = (char *)mmap(nullptr, CAPACITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
static size_t top;
static std::map<size_t, std::vector<char *>> spare; // by size
alignas(64) static char pinned[PINNED_BYTES];
static work_list queue;
static cudaError_t late_error;
static int64_t launches, waits;
static std::recursive_mutex mutex;
#define LOCKED std::lock_guard<std::recursive_mutex> lock(mutex)

static void drain() {
    static bool is_draining; // work that is written in Python may free memory, which queues more
    if (queue.empty() || std::exchange(is_draining, true)) return;
    mprotect(memory, top, PROT_READ | PROT_WRITE);
    for (auto &work : std::exchange(queue, {})) work();
    mprotect(memory, top, PROT_NONE);
    is_draining = false;
}

namespace emulator {
bool is_device_memory(const void *address) { return address >= memory && address <= memory + CAPACITY; }

bool points_to_host(const void *parameter, size_t bytes) {
    static const uintptr_t page = getpagesize();
    for (size_t at = 0; at + sizeof(char *) <= bytes; at += sizeof(char *)) {
        char *word;
        memcpy(&word, (const char *)parameter + at, sizeof word);
        bool may_be_address =
            (uintptr_t)word >> 40 && !((uintptr_t)word >> 48); // a size can pass for a low one
        bool is_shared = is_device_memory(word) || (word >= pinned && word < pinned + PINNED_BYTES);
        if (may_be_address && !is_shared && msync(word - (uintptr_t)word % page, 1, MS_ASYNC) == 0)
            return true;
    }
    return false;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
    LOCKED;
    if (stream && !stream->is_capturing) return cudaErrorInvalidValue; // nothing orders it with the first
    (stream ? stream->captured : queue).push_back(std::move(work));
    if (queue.size() >= LONGEST_QUEUE) drain();
    return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t &config, size_t parameter_bytes, std::function<void()> thread) {
    dim3 blocks = config.gridDim, threads = config.blockDim;
    if (!blocks.x || !threads.x || threads.x > MOST_THREADS || parameter_bytes > MOST_PARAMETER_BYTES)
        return cudaErrorInvalidConfiguration;
    blocks.x = std::min<unsigned>(blocks.x, MOST_BLOCKS);
    launches++;
    return enqueue(config.stream, [=] {
        if (!run_grid(blocks, threads, thread)) late_error = cudaErrorLaunchFailure;
    });
}
} // namespace emulator

using emulator::enqueue, emulator::is_device_memory;

cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidValue : cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char *cudaGetErrorString(cudaError_t error) {
    static const char *const texts[] = {"no error",
                                        "invalid argument",
                                        "invalid configuration argument",
                                        "a pointer to the host's memory, or a write past a block's end",
                                        "threads wait for others that never come",
                                        "operation not permitted when stream is capturing"};
    return texts[error];
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    LOCKED;
    if (stream && stream->is_capturing) return cudaErrorStreamCaptureUnsupported;
    drain(), waits++;
    return std::exchange(late_error, cudaSuccess);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *found, const void *address) {
    bool is_pinned = address >= pinned && address < pinned + PINNED_BYTES;
    found->type = is_pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    if (is_device_memory(address)) found->type = cudaMemoryTypeDevice;
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    if (!bytes) return cudaSuccess;
    return is_device_memory(to) ? enqueue(stream, [=] { memset(to, value, bytes); }) : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    if (!bytes) return cudaSuccess;
    if (is_device_memory(to) != (kind != cudaMemcpyDeviceToHost) ||
        is_device_memory(from) != (kind != cudaMemcpyHostToDevice))
        return cudaErrorInvalidValue;
    if (stream && kind != cudaMemcpyDeviceToDevice) return cudaErrorStreamCaptureUnsupported;
    if (kind != cudaMemcpyHostToDevice || (from >= pinned && from < pinned + PINNED_BYTES))
        return enqueue(stream, [=] { memmove(to, from, bytes); });
    std::vector<char> staged((const char *)from, (const char *)from + bytes);
    return enqueue(stream, [=] { memcpy(to, staged.data(), bytes); });
}

// What the stand-in for CuPy is made of.
#pragma GCC visibility push(default)
extern "C" {
static size_t room_for(size_t bytes) {
    size_t room = ALIGNMENT;
    while (room < bytes + GUARD) room *= 2;
    return room;
}

char *emulated_allocate(size_t bytes) {
    LOCKED;
    if (bytes > CAPACITY) return nullptr;
    size_t room = room_for(bytes);
    char *block = memory + top;
    if (!spare[room].empty())
        block = spare[room].back(), spare[room].pop_back();
    else if (top + room <= CAPACITY)
        top += room;
    else
        return nullptr;
    enqueue(nullptr, [=] { memset(block, POISON, bytes + GUARD); });
    return block;
}

void emulated_free(char *block, size_t bytes) {
    LOCKED;
    enqueue(nullptr, [=] {
        for (size_t i = 0; i < GUARD; i++)
            if ((unsigned char)block[bytes + i] != POISON) late_error = cudaErrorIllegalAddress;
    });
    spare[room_for(bytes)].push_back(block);
}

char *emulated_pinned() { return pinned; }
int emulated_is_on_device(void *address) { return is_device_memory(address); }
int64_t emulated_launches() { return launches; }
int64_t emulated_waits() { return waits; }
int emulated_wait() { return cudaStreamSynchronize(nullptr); }

int emulated_copy(void *to, const void *from, size_t bytes) {
    cudaMemcpyKind kind = is_device_memory(to) ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
    return error ? error : emulated_wait();
}

cudaStream_t emulated_new_stream() { return new emulated_stream(); }
void emulated_begin_capture(cudaStream_t stream) { stream->is_capturing = true; }

work_list *emulated_end_capture(cudaStream_t stream) {
    stream->is_capturing = false;
    return new work_list(std::exchange(stream->captured, {}));
}

void emulated_launch_graph(work_list *graph) {
    for (auto &work : *graph) enqueue(nullptr, work);
}
}
#pragma GCC visibility pop
