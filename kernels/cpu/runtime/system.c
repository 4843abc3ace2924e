#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "system.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "cpu/kernel.h"

static pthread_mutex_t locks[MONITOR_COUNT];
static pthread_cond_t conditions[MONITOR_COUNT];

void monitor_lock(monitor which) { pthread_mutex_lock(&locks[which]); }
void monitor_unlock(monitor which) { pthread_mutex_unlock(&locks[which]); }
void monitor_wait(monitor which) { pthread_cond_wait(&conditions[which], &locks[which]); }
void monitor_wake_all(monitor which) { pthread_cond_broadcast(&conditions[which]); }

static void reset_monitors(void) {
    for (int m = 0; m < MONITOR_COUNT; m++) {
        pthread_mutex_init(&locks[m], NULL);
        pthread_cond_init(&conditions[m], NULL);
    }
}

static void lock_heap(void) { monitor_lock(HEAP); }
static void unlock_heap(void) { monitor_unlock(HEAP); }

__attribute__((constructor)) static void prepare_monitors(void) {
    reset_monitors();
    // Holding the heap's lock across a fork leaves the child a heap that no thread was changing.
    pthread_atfork(lock_heap, unlock_heap, reset_monitors);
}

void call_in_forked_child(void (*callback)(void)) { pthread_atfork(NULL, NULL, callback); }

bool start_thread(void *(*run)(void *), void *argument) {
    // The thread inherits a full signal mask, so Ctrl-C always goes to one of Python's threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, argument) == 0;
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

// The number in the first line of a file that matches a scanf format, or `otherwise`.
static int64_t read_number(const char *path, const char *format, int64_t otherwise) {
    FILE *file = fopen(path, "r");
    if (!file) return otherwise;
    char line[256];
    long long value = otherwise;
    while (fgets(line, sizeof line, file) && sscanf(line, format, &value) != 1) continue;
    fclose(file);
    return value;
}

int usable_processors(void) {
    int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
    // A container's quota, under cgroup v2 and then v1.
    int64_t quota = read_number("/sys/fs/cgroup/cpu.max", "%lld",
                                read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "%lld", 0));
    int64_t period = read_number("/sys/fs/cgroup/cpu.max", "%*s %lld",
                                 read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "%lld", 0));
    if (quota > 0 && period > 0) count = smaller(count, divide_up(quota, period));
    return (int)larger(count, 1);
}

int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

void yield_processor(void) { sched_yield(); }

void *map_pages(int64_t bytes) {
    // Huge pages save most of the page faults and TLB misses, but must start on a multiple of their size.
    enum { HUGE_PAGE = 2 << 20 };
    int64_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *pages = mmap(NULL, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    if (!slack) return pages;
    int64_t skipped = -(uintptr_t)pages % HUGE_PAGE;
    if (skipped) munmap(pages, skipped);
    munmap(pages + skipped + bytes, slack - skipped);
#ifdef MADV_HUGEPAGE
    madvise(pages + skipped, bytes, MADV_HUGEPAGE);
#endif
    return pages + skipped;
}

void unmap_pages(void *pages, int64_t bytes) { munmap(pages, bytes); }

int64_t total_memory(void) {
    int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) +
                      1024 * read_number("/proc/meminfo", "SwapTotal: %lld", 0);
    int64_t container =
        read_number("/sys/fs/cgroup/memory.max", "%lld",
                    read_number("/sys/fs/cgroup/memory/memory.limit_in_bytes", "%lld", machine));
    return smaller(machine, container);
}

int64_t available_memory(void) {
    return 1024 * (read_number("/proc/meminfo", "MemAvailable: %lld", total_memory() / 1024) +
                   read_number("/proc/meminfo", "SwapFree: %lld", 0));
}

#if defined(__x86_64__)

void relax_processor(void) { __builtin_ia32_pause(); }
void restore_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }

uint64_t flush_denormals(void) {
    enum { FLUSH_RESULTS = 1 << 15, FLUSH_INPUTS = 1 << 6 };
    uint64_t mode = __builtin_ia32_stmxcsr();
    restore_float_mode(mode | FLUSH_RESULTS | FLUSH_INPUTS);
    return mode;
}

int ib_cpu_supports(const char *instruction_set) {
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (strcmp(instruction_set, "avx2") == 0 || strcmp(instruction_set, "wide") == 0) return avx2;
    if (strcmp(instruction_set, "avx512") == 0)
        return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    return strcmp(instruction_set, "baseline") == 0;
}

#elif defined(__aarch64__)

void relax_processor(void) { __asm__ volatile("yield"); }
void restore_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

uint64_t flush_denormals(void) {
    enum { FLUSH_TO_ZERO = 1 << 24 };
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    restore_float_mode(mode | FLUSH_TO_ZERO);
    return mode;
}

int ib_cpu_supports(const char *instruction_set) {
    return strcmp(instruction_set, "neon") == 0 || strcmp(instruction_set, "baseline") == 0;
}

#else

void relax_processor(void) {}
void restore_float_mode(MAYBE_UNUSED uint64_t mode) {}
uint64_t flush_denormals(void) { return 0; }
int ib_cpu_supports(const char *instruction_set) { return strcmp(instruction_set, "baseline") == 0; }

#endif
