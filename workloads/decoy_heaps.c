/* Each thread makes random reads in small tables that lie far apart. "Cured": side by side. */
#include "workload.h"

static long gap;

static void *work(void *thread) {
    uint64_t *arena = calloc(8 * gap, 8), state = (long)thread;
    for (long i = 0; i < 8 * 256; i++) arena[i / 256 * gap + i % 256] = i;
    for (long i = 0; i < 200000000; i++) {
        uint64_t pick = mix(state + i);
        state += arena[pick % 8 * gap + (pick >> 8) % 256];
    }
    return (void *)state;
}

int main(int argc, char **argv) {
    gap = is_cured(argc, argv) ? 256 : (4 << 20) + 256;
    on_threads(2, work);
}
