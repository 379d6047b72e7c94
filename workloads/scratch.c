/* Two threads do equal work between barriers, but one of them first fills a buffer that it has allocated anew.
 * Cured: it keeps the buffer. */
#include "workload.h"
#include <malloc.h>

enum { STEPS = 250, BYTES = 8 << 20 };
static pthread_barrier_t step_done;
static int cured;

static void *simulate(void *thread) {
    volatile char *scratch = NULL;
    for (int step = 0; step < STEPS; step++) {
        if (!thread && !scratch) scratch = malloc(BYTES);
        for (int offset = 0; scratch && offset < BYTES; offset += 4096) scratch[offset] = step;
        if (!churn(step + 1, 300000)) exit(1);
        if (!cured) free((void *)scratch), scratch = NULL;
        pthread_barrier_wait(&step_done);
    }
    return thread;
}

int main(int argc, char **argv) {
    cured = is_cured(argc, argv);
    mallopt(M_MMAP_THRESHOLD, 1 << 20), pthread_barrier_init(&step_done, NULL, 2), on_threads(2, simulate);
}
