/* One thread has far more to do before each pthread barrier. Cured: equal parts. */
#include "workload.h"

static pthread_barrier_t step_done;
static long steps[2];

static void *simulate(void *thread) {
    uint64_t state = 0;
    for (int step = 0; step < 200; step++) {
        state = churn(state, steps[(long)thread]);
        pthread_barrier_wait(&step_done);
    }
    return (void *)state;
}

int main(int argc, char **argv) {
    steps[0] = is_cured(argc, argv) ? 1200000 : 300000, steps[1] = 2400000 - steps[0];
    pthread_barrier_init(&step_done, NULL, 2);
    on_threads(2, simulate);
}
