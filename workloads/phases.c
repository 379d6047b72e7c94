/* Three phases: scattered reads, then sleep, then arithmetic. Cured: the reads stay in the cache. */
#include "workload.h"

int main(int argc, char **argv) {
    long size = 1 << 24, mask = is_cured(argc, argv) ? 511 : size - 1;
    uint64_t *table = memset(malloc(size * 8), 1, size * 8), state = 0;
    for (long i = 0; i < 9000000; i++) state += table[mix(state + i) & mask];
    usleep(400000);
    printf("%lu\n", churn(state, 120000000));
}
