/* Threads write one cache line, but one after the other. "Cured": a line each. */
#include "workload.h"

static _Alignas(128) long counters[64];
static long *counter;

static void *count(void *thread) {
    for (long i = 0; i < 30000000; i++) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
    return thread;
}

int main(int argc, char **argv) {
    for (int turn = 0; turn < 10; turn++) {
        counter = &counters[turn % 2 * (is_cured(argc, argv) ? 32 : 1)];
        on_threads(1, count);
    }
}
