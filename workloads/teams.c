/* OpenMP loops that do not scale. The first argument is "slow" or "cured", the second the flaw, the third a size. */
#include "workload.h"
#include <omp.h>

static long size;
static int cured;

static OWN_FRAME uint64_t tidy(uint64_t x, long steps) {
    for (long i = 0; i < steps; i++) x = mix(x ^ i);
    return x;
}

/* Two thirds of each step are outside the region. */
static uint64_t serial(void) {
    uint64_t sum = 0;
    for (int step = 0; step < 12; step++) {
        for (int i = 0; i < 64 && !cured; i++) sum += tidy(i, size * 2500);
#pragma omp parallel for reduction(+ : sum) schedule(dynamic)
        for (int i = 0; i < 96; i++) sum += i < 32 ? churn(i, size * 2500) : cured ? tidy(i, size * 2500) : 0;
    }
    return sum;
}

/* The last rows are by far the longest. */
static uint64_t imbalance(void) {
    uint64_t sum = 0;
    omp_set_schedule(cured ? omp_sched_dynamic : omp_sched_static, 0);
    for (int step = 0; step < 12; step++) {
#pragma omp parallel for reduction(+ : sum) schedule(runtime)
        for (long row = 0; row < 100; row++) sum += churn(row, size * row * row * 3 / 4);
    }
    return sum;
}

static uint64_t locks(void) {
    uint64_t sum = 0;
#pragma omp parallel for schedule(dynamic, 16)
    for (long i = 0; i < size * 300; i++) {
        uint64_t own = cured ? churn(i, 10000) : 0;
#pragma omp critical
        sum += cured ? own : churn(i, 10000);
    }
    return sum;
}

static uint64_t sharing(void) {
    static _Alignas(128) uint64_t tallies[1 << 14];
#pragma omp parallel
    {
        uint64_t *own = &tallies[omp_get_thread_num() * (cured ? 32 : 1)];
#pragma omp for
        for (long i = 0; i < size * 1000000; i++) __atomic_fetch_add(own, i, __ATOMIC_RELAXED);
    }
    return tallies[0];
}

/* Each piece of work is briefer than handing it out. */
static uint64_t overhead(void) {
    uint64_t sum = 0;
    omp_set_schedule(omp_sched_dynamic, cured ? 10000 : 1);
#pragma omp parallel for reduction(+ : sum) schedule(runtime)
    for (long i = 0; i < size * 300000; i++) sum += churn(i, 6);
    return sum;
}

/* Every thread works out what one could have. */
static uint64_t extra_work(void) {
    uint64_t sum = 0;
#pragma omp parallel reduction(+ : sum)
    for (int i = 0; i < 96; i++)
        if (!cured || i % omp_get_num_threads() == omp_get_thread_num()) sum += tidy(i, size * 30000);
    return sum;
}

int main(int argc, char **argv) {
    const char *names[] = {"serial", "imbalance", "locks", "sharing", "overhead", "extra-work"};
    uint64_t (*flaws[])(void) = {serial, imbalance, locks, sharing, overhead, extra_work};
    cured = is_cured(argc, argv), size = argc > 3 ? atol(argv[3]) : 100;
    for (int i = 0; i < 6 && argc > 2; i++)
        if (!strcmp(argv[2], names[i])) return printf("%lu\n", flaws[i]()) < 0;
    return 2;
}
