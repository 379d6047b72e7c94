/* A home-made ticket lock, with no pause and no telling name. Cured: the work is done before it. */
#include "workload.h"
#include <stdatomic.h>

static atomic_long next, serving;
static uint64_t total;
static int cured;

static void *work(void *thread) {
    for (long i = 0; i < 20000; i++) {
        uint64_t early = cured ? churn(i, 10000) : 0;
        long mine = next++;
        while (serving != mine) {}
        total += cured ? early : churn(i, 10000);
        serving++;
    }
    return thread;
}

int main(int argc, char **argv) {
    cured = is_cured(argc, argv);
    on_threads(2, work);
    printf("%lu\n", total);
}
