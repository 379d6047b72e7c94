/* A thread with little to do spins on a plain flag, which looks like a loop of loads. Cured: equal parts. */
#include "workload.h"

static struct { _Alignas(128) volatile long step; } progress[2];
static long steps[2];

static void *work(void *thread) {
    long me = (long)thread;
    uint64_t state = 0;
    for (long step = 1; step <= 100; step++) {
        state = churn(state, steps[me]);
        for (progress[me].step = step; progress[1 - me].step < step;) {}
    }
    return (void *)state;
}

int main(int argc, char **argv) {
    steps[0] = is_cured(argc, argv) ? 2400000 : 400000, steps[1] = 4800000 - steps[0];
    on_threads(2, work);
}
