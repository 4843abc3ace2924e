// Prints the float32 multiply-adds a second that the given number of threads reach with nothing else to do.
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX2__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 24 };
#endif
enum { ROUNDS = 1000000, TRIES = 3 };

typedef float vector __attribute__((vector_size(4 * LANES)));

// Independent chains keep every unit busy, and the volatiles keep the compiler from working them out.
static void *spin(void *unused) {
    volatile float seed = 0.5f;
    vector sums[CHAINS], factor = (vector){0} + seed;
    for (int c = 0; c < CHAINS; c++) sums[c] = (vector){0} + seed;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * factor + factor;
    }
    for (int c = 0; c < CHAINS; c++)
        for (int lane = 0; lane < LANES; lane++) seed = sums[c][lane];
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void *spin_for_long(void *unused) {
    for (int i = 0; i < 10; i++) spin(unused);
    return unused;
}

int main(int count, char **arguments) {
    int thread_count = count > 1 ? atoi(arguments[1]) : 1;
    pthread_t threads[thread_count];
    double shortest = 1e9;
    for (int try = 0; try < TRIES; try++) {
        double start = now();
        for (int i = 0; i < thread_count; i++) pthread_create(&threads[i], NULL, spin_for_long, NULL);
        for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
        double took = now() - start;
        shortest = took < shortest ? took : shortest;
    }
    printf("%g\n", 10.0 * ROUNDS * CHAINS * LANES * thread_count / shortest);
}
