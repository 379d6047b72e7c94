/* Four threads a CPU meet at a spinning barrier. Cured: one thread a CPU. */
#include "workload.h"
#include <sched.h>
#include <stdatomic.h>

static atomic_long arrivals;
static long threads;

static void *work(void *thread) {
    uint64_t state = 0;
    for (long step = 1; step <= 80; step++) {
        state = churn(state, 4000000 / threads);
        for (arrivals++; arrivals < step * threads;) {}
    }
    return (char *)thread + state;
}

int main(int argc, char **argv) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    threads = CPU_COUNT(&allowed) * (is_cured(argc, argv) ? 1 : 4);
    on_threads(threads, work);
}
