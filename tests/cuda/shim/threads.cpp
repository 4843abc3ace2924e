// A block's threads, as fibres that run one at a time until they wait or end. Launches take their blocks and
// threads in alternate directions, so a kernel that lacks a barrier gives wrong results.
#undef _FORTIFY_SOURCE // which forbids a jump to another stack
#include "threads.h"

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
enum { STACK_BYTES = 64 << 10, WARP = 32 };

enum activity { RUNNING, AT_BARRIER, IN_EXCHANGE, ENDED };

static struct fibre {
    activity state;
    unsigned lanes;
    int from_lane;
    uint64_t given, taken;
    bool exists;
    jmp_buf place;
} fibres[MOST_THREADS], *current;

static jmp_buf scheduler;
static const std::function<void()> *body;

static void pause_as(activity state) {
    current->state = state;
    if (!_setjmp(current->place)) _longjmp(scheduler, 1);
}

static void fibre_main() {
    for (;;) (*body)(), pause_as(ENDED);
}

static void resume(unsigned thread) {
    current = &fibres[thread], threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (current->exists) _longjmp(current->place, 1);
    current->exists = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = malloc(STACK_BYTES), start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&start, fibre_main, 0);
    setcontext(&start);
}

void wait_for_block() { pause_as(AT_BARRIER); }

uint64_t exchange(unsigned lanes, uint64_t value, int from_lane) {
    current->lanes = lanes, current->given = value, current->from_lane = from_lane;
    pause_as(IN_EXCHANGE);
    return current->taken;
}

// Ends an exchange that all of its lanes have reached.
static bool ends_exchange(fibre *warp, unsigned size) {
    for (unsigned first = 0; first < size; first++) {
        if (warp[first].state != IN_EXCHANGE) continue;
        unsigned lanes = warp[first].lanes, arrived = 0;
        for (unsigned lane = 0; lane < size; lane++)
            arrived |= (unsigned)(warp[lane].state == IN_EXCHANGE && warp[lane].lanes == lanes) << lane;
        if (arrived != lanes) continue;
        for (unsigned lane = 0; lane < size; lane++)
            if (lanes >> lane & 1) {
                int from = warp[lane].from_lane;
                warp[lane].taken = lanes >> from & 1 ? warp[from].given : ~0ull;
                warp[lane].state = RUNNING;
            }
        return true;
    }
    return false;
}

// Each warp goes as far ahead of the others as it can.
static bool run_block(bool backwards) {
    unsigned threads = blockDim.x, warps = (threads + WARP - 1) / WARP;
    for (;;) {
        for (unsigned t = 0; t < threads; t++) fibres[t].state = RUNNING;
        for (unsigned turn = 0; turn < warps; turn++) {
            unsigned first = (backwards ? warps - 1 - turn : turn) * WARP;
            unsigned size = threads - first < WARP ? threads - first : (unsigned)WARP;
            do {
                for (unsigned i = 0; i < size; i++) {
                    unsigned thread = first + (backwards ? size - 1 - i : i);
                    if (fibres[thread].state == RUNNING) resume(thread);
                }
            } while (ends_exchange(fibres + first, size));
        }
        unsigned ended = 0, waiting = 0;
        for (unsigned t = 0; t < threads; t++)
            ended += fibres[t].state == ENDED, waiting += fibres[t].state == AT_BARRIER;
        if (waiting != threads) return ended == threads;
    }
}

bool run_grid(dim3 blocks, dim3 threads, const std::function<void()> &thread) {
    static bool backwards;
    backwards = !backwards, body = &thread, gridDim = blocks, blockDim = threads;
    for (unsigned block = 0; block < blocks.x; block++) {
        blockIdx.x = backwards ? blocks.x - 1 - block : block;
        if (run_block(backwards)) continue;
        for (fibre &each : fibres) each.exists = false; // they are stuck, so start afresh
        return false;
    }
    return true;
}
} // namespace emulator
