// Everything that depends on the operating system or the processor. A port rewrites system.c alone.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// A monitor is a lock with a condition. All of them are usable again in the child of a fork.
typedef enum { WORK_POSTED, WORK_DONE, HEAP, MONITOR_COUNT } monitor;
void monitor_lock(monitor which);
void monitor_unlock(monitor which);
void monitor_wait(monitor which);
void monitor_wake_all(monitor which);

bool start_thread(void *(*run)(void *), void *argument);
void call_in_forked_child(void (*callback)(void));
int usable_processors(void);
int64_t clock_nanoseconds(void);
void relax_processor(void);
void yield_processor(void);

void *map_pages(int64_t bytes);
void unmap_pages(void *pages, int64_t bytes);
int64_t total_memory(void);
int64_t available_memory(void);

// Makes this thread treat denormals as zero, and returns the mode to restore.
uint64_t flush_denormals(void);
void restore_float_mode(uint64_t mode);
