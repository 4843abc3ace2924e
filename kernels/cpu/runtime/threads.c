// The thread pool. The caller works too and never waits for a worker to wake, so a busy machine
// costs at most the workers' help.
#include <stdatomic.h>

#include "cpu/kernel.h"
#include "system.h"

enum {
    MAX_THREADS = 256,
    // Long enough to bridge the Python between two kernels, short enough not to starve other programs.
    WORKER_SPIN_NS = 600000,
    CALLER_SPIN_NS = 150000,
    OPEN = 1 << 30,
#ifdef EXACT_BLOCKS
    STACK_WORKSPACES = 0,
#else
    STACK_WORKSPACES = 32 << 10, // bytes; the allocator's lock would be a tenth of a small kernel's time
#endif
};

// Each thread starts on its own run of tasks, which tends to be the data already in its cache.
typedef struct {
    _Alignas(128) _Atomic int64_t next;
    int64_t end;
} share;

static struct {
    atomic_int thread_count; // 0 until first asked for
    atomic_bool in_use;      // while set, other Python threads run their tasks alone
    int workers;
    tasks work;
    char *workspaces;
    int share_count;
    share shares[MAX_THREADS];
    _Alignas(128) atomic_uint posted; // counts jobs
    atomic_int sleeping_workers;
    _Alignas(128) atomic_int gate; // OPEN while workers may join, plus the number that are inside
    atomic_int sleeping_callers;
} pool;

int ib_thread_count(void) {
    if (!pool.thread_count) ib_set_thread_count(usable_processors());
    return pool.thread_count;
}

void ib_set_thread_count(int count) { pool.thread_count = (int)smaller(count, MAX_THREADS); }

static void forget_workers(void) {
    pool.workers = 0;
    pool.sleeping_workers = 0;
    pool.sleeping_callers = 0;
    pool.gate = 0;
    pool.in_use = false;
}

__attribute__((constructor)) static void survive_forks(void) { call_in_forked_child(forget_workers); }

static void run_shares(const tasks *work, share *shares, int share_count, int first, void *workspace) {
    uint64_t mode = work->flush_denormals ? flush_denormals() : 0;
    for (int turn = 0; turn < share_count; turn++) {
        share *from = &shares[(first + turn) % share_count];
        for (int64_t index; (index = from->next++) < from->end;) work->run(work->job, index, workspace);
    }
    if (work->flush_denormals) restore_float_mode(mode);
}

static void wait_until(bool (*ready)(unsigned), unsigned argument, int64_t spin_ns, monitor signal,
                       atomic_int *sleepers) {
    for (int64_t deadline = clock_nanoseconds() + spin_ns; clock_nanoseconds() < deadline;) {
        for (int i = 0; i < 32; i++) {
            if (ready(argument)) return;
            relax_processor();
        }
        // An idle worker gives way now, so that it is not preempted later with a task in hand.
        if (signal == WORK_POSTED) yield_processor();
    }
    monitor_lock(signal);
    ++*sleepers;
    while (!ready(argument)) monitor_wait(signal);
    --*sleepers;
    monitor_unlock(signal);
}

static void wake(monitor signal, atomic_int *sleepers) {
    if (!*sleepers) return;
    // Once we have had the lock, a thread that counted itself as sleeping is really waiting.
    monitor_lock(signal);
    monitor_unlock(signal);
    monitor_wake_all(signal);
}

static bool is_posted_after(unsigned seen) { return pool.posted != seen; }
static bool is_empty(MAYBE_UNUSED unsigned nothing) { return pool.gate == 0; }

static bool enter_gate(void) {
    int gate = pool.gate;
    while (gate & OPEN)
        if (atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1)) return true;
    return false;
}

static void *worker_main(void *argument) {
    int self = (int)(intptr_t)argument;
    for (;;) {
        unsigned seen = pool.posted;
        bool needed = self < pool.thread_count;
        if (enter_gate()) {
            if (self < pool.share_count)
                run_shares(&pool.work, pool.shares, pool.share_count, self,
                           pool.workspaces + self * pool.work.workspace_bytes);
            if (atomic_fetch_sub(&pool.gate, 1) == 1) wake(WORK_DONE, &pool.sleeping_callers);
        }
        wait_until(is_posted_after, seen, needed ? WORKER_SPIN_NS : 0, WORK_POSTED, &pool.sleeping_workers);
    }
    return NULL;
}

static void run_on_pool(const tasks *work, int threads, char *workspaces) {
    while (pool.workers + 1 < threads && start_thread(worker_main, (void *)(intptr_t)(pool.workers + 1)))
        pool.workers++;
    pool.work = *work;
    pool.workspaces = workspaces;
    pool.share_count = threads;
    for (int t = 0; t < threads; t++) {
        pool.shares[t].next = work->count * t / threads;
        pool.shares[t].end = work->count * (t + 1) / threads;
    }
    pool.gate = OPEN;
    pool.posted++;
    wake(WORK_POSTED, &pool.sleeping_workers);
    run_shares(work, pool.shares, threads, 0, workspaces);
    // Sleeping here frees this core for a worker that was preempted in the middle of a task.
    if (atomic_fetch_sub(&pool.gate, OPEN) != OPEN)
        wait_until(is_empty, 0, CALLER_SPIN_NS, WORK_DONE, &pool.sleeping_callers);
}

ib_status run_tasks(ib_context *context, tasks work) {
    if (work.count == 0) return IB_OK;
    int threads = (int)smaller(ib_thread_count(), work.count);
    work.workspace_bytes = round_up(work.workspace_bytes, 128);
    _Alignas(128) char on_stack[STACK_WORKSPACES + 1];
    int64_t bytes = threads * work.workspace_bytes;
    char *workspaces = bytes > STACK_WORKSPACES ? scratch(context, bytes) : on_stack;
    if (!workspaces) return IB_OUT_OF_MEMORY;
    if (threads > 1 && !atomic_exchange(&pool.in_use, true)) {
        run_on_pool(&work, threads, workspaces);
        pool.in_use = false;
    } else {
        run_shares(&work, &(share){.end = work.count}, 1, 0, workspaces);
    }
    return IB_OK;
}
