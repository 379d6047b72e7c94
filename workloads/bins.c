/* Threads count into interleaved bins with plain stores. Cured: each thread's bins lie together. */
#include "workload.h"

static volatile long *bins;
static long bin_step, thread_step;

static void *count(void *thread) {
    volatile long *mine = bins + (long)thread * thread_step;
    for (long i = 0, step = bin_step; i < 150000000; i++) mine[mix(i) % 64 * step]++;
    return NULL;
}

int main(int argc, char **argv) {
    bins = memset(aligned_alloc(4096, 16384), 0, 16384);
    bin_step = is_cured(argc, argv) ? 1 : 2, thread_step = is_cured(argc, argv) ? 1024 : 1;
    on_threads(2, count);
    printf("%ld\n", bins[0]);
}
