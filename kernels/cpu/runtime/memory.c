// The caching allocator. Fresh pages fault on first touch, which costs several times the arithmetic
// done on them, so freed blocks wait in a list per size class for the next tensor of that size.
#include <stdlib.h>

#include "cpu/kernel.h"
#include "system.h"

enum {
    HEADER = 64, // also the alignment of what is handed out
    STEPS = 8,   // size classes per doubling
    CLASSES = 64 * STEPS,
    MAPPED_FROM = 128 << 10, // larger blocks come straight from the system, and go back to it
    PAGE = 64 << 10,         // a multiple of every system's page size
    CHECKED_FROM = 64 << 20, // larger blocks are checked against the memory that is free
    ALWAYS_CACHEABLE = 32 << 20,
};

typedef struct block {
    struct block *next; // in its class's free list, or in a context's scratch list
    int64_t capacity;
    int size_class;
} block;

static struct {
    block *free[CLASSES];
    int64_t last_used[CLASSES], clock;
    int64_t live, peak, cached, total;
} heap;

__attribute__((constructor)) static void measure_memory(void) { heap.total = total_memory(); }

int64_t ib_live_bytes(void) { return heap.live; }
int64_t ib_cached_bytes(void) { return heap.cached; }

static block *header_of(void *memory) { return (block *)((char *)memory - HEADER); }
static void *memory_of(block *header) { return (char *)header + HEADER; }

static int size_class_of(int64_t bytes, int64_t *capacity) {
    bytes = larger(bytes, HEADER);
    int doubling = 63 - __builtin_clzll(bytes - 1);
    int64_t step = (1LL << doubling) / STEPS;
    *capacity = round_up(bytes, step);
    return doubling * STEPS + (int)(*capacity / step) - STEPS - 1;
}

static block *obtain(int64_t capacity) {
    if (capacity >= MAPPED_FROM) return map_pages(round_up(HEADER + capacity, PAGE));
    return aligned_alloc(HEADER, round_up(HEADER + capacity, HEADER));
}

static void give_back(block *old) {
    if (old->capacity >= MAPPED_FROM)
        unmap_pages(old, round_up(HEADER + old->capacity, PAGE));
    else
        free(old);
}

static block *take_cached(int size_class) {
    block *found = heap.free[size_class];
    if (found) {
        heap.free[size_class] = found->next;
        heap.cached -= found->capacity;
    }
    return found;
}

// Gives back blocks of the sizes that were asked for longest ago.
static void shrink_cache(int64_t bytes) {
    while (heap.cached > larger(bytes, 0)) {
        int oldest = -1;
        for (int c = 0; c < CLASSES; c++)
            if (heap.free[c] && (oldest < 0 || heap.last_used[c] < heap.last_used[oldest])) oldest = c;
        give_back(take_cached(oldest));
    }
}

void ib_empty_cache(void) {
    monitor_lock(HEAP);
    shrink_cache(0);
    monitor_unlock(HEAP);
}

// Linux promises memory that it lacks, and kills the process that touches it. So refuse first.
static bool fits(int64_t bytes) {
    if (bytes > heap.total - heap.live) return false;
    if (bytes < CHECKED_FROM || bytes + heap.cached <= available_memory()) return true;
    shrink_cache(0);
    return bytes <= available_memory();
}

static block *new_block(int64_t bytes, int64_t capacity, int size_class) {
    // Changing shapes would fill every class, so hold at most half as much again as was ever in use.
    int64_t peak = larger(heap.peak, heap.live + capacity);
    shrink_cache(peak + peak / 2 + ALWAYS_CACHEABLE - heap.live - capacity);
    block *fresh = fits(bytes) ? obtain(capacity) : NULL;
    if (fresh) *fresh = (block){.capacity = capacity, .size_class = size_class};
    return fresh;
}

void *ib_allocate(int64_t bytes) {
    if (bytes < 0 || bytes > heap.total) return NULL;
    int64_t capacity;
    int size_class = size_class_of(bytes, &capacity);
    monitor_lock(HEAP);
#ifdef EXACT_BLOCKS
    // AddressSanitizer can only guard blocks that come from malloc, at their exact size.
    (void)new_block;
    block *found = fits(bytes) ? malloc(HEADER + bytes) : NULL;
    if (found) found->capacity = bytes;
#else
    block *found = take_cached(size_class);
    if (!found) found = new_block(bytes, capacity, size_class);
#endif
    if (found) {
        heap.last_used[size_class] = ++heap.clock;
        heap.live += found->capacity;
        heap.peak = larger(heap.peak, heap.live);
    }
    monitor_unlock(HEAP);
    return found ? memory_of(found) : NULL;
}

void ib_release(void *memory) {
    block *freed = header_of(memory);
    monitor_lock(HEAP);
    heap.live -= freed->capacity;
#ifdef EXACT_BLOCKS
    free(freed);
#else
    if (freed->capacity > heap.total / 8) {
        give_back(freed);
    } else {
        shrink_cache(heap.total / 4 - freed->capacity);
        freed->next = heap.free[freed->size_class];
        heap.free[freed->size_class] = freed;
        heap.cached += freed->capacity;
    }
#endif
    monitor_unlock(HEAP);
}

void *scratch(ib_context *context, int64_t bytes) {
    void *memory = ib_allocate(bytes);
    if (!memory) {
        context->fault_value = bytes;
        return NULL;
    }
    header_of(memory)->next = context->scratch;
    context->scratch = header_of(memory);
    return memory;
}

ib_kept *ib_new_kept(void) { return calloc(1, sizeof(ib_kept)); }

void ib_release_kept(ib_kept *kept) {
    if (kept && kept->memory) ib_release(kept->memory);
    free(kept);
}

void *packing_space(ib_context *context, int64_t bytes, bool *is_packed) {
    ib_kept *kept = context->kept;
    context->kept = NULL;
    *is_packed = kept && kept->packed_for == ib_thread_count();
    if (!kept) return scratch(context, bytes);
    if (*is_packed) return kept->memory;
    if (kept->memory) ib_release(kept->memory);
    kept->memory = ib_allocate(bytes);
    kept->packed_for = kept->memory ? ib_thread_count() : 0;
    context->fault_value = bytes;
    return kept->memory;
}

void release_scratch(ib_context *context) {
    for (block *used; (used = context->scratch);) {
        context->scratch = used->next;
        ib_release(memory_of(used));
    }
}
