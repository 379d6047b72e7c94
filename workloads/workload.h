/* Shared by the C and C++ workloads. Each takes "slow" or "cured", and does the same work in both. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline, unused))

static inline int is_cured(int argc, char **argv) { return argc > 1 && !strcmp(argv[1], "cured"); }

static inline uint64_t mix(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9 >> 16;
}

/* A few nanoseconds a step of arithmetic that touches no memory. */
static OWN_FRAME uint64_t churn(uint64_t x, long steps) {
    for (long i = 0; i < steps; i++) x = mix(x + i);
    return x;
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Runs `body` on `count` new threads, each given its number, and waits for them. */
static inline void on_threads(long count, void *(*body)(void *)) {
    pthread_t threads[count];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, body, (void *)i);
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
