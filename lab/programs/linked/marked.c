/* Counts loops of exactly four instructions through the library, and prints what a read costs. */
#include <stallscope.h>
#include <stdio.h>

static void loop(long rounds) { __asm__ volatile("1: nop; nop; subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc"); }

static double count(stallscope_counters *counters, const char *name, long rounds, double *coverage) {
    double value;
    stallscope_start(counters), loop(rounds), stallscope_stop(counters);
    if (stallscope_value(counters, name, &value, coverage)) fprintf(stderr, "%s\n", stallscope_error());
    return value;
}

int main(int argc, char **argv) {
    const char *names[] = {"none", "short", "long"};
    for (int call = 0; call < 30; call++)
        stallscope_region_begin(names[call % 3]), loop(1 + call % 3 * 1000000), stallscope_region_end(names[call % 3]);
    if (argc < 2) return 0;

    stallscope_counters *counters = stallscope_open(argv[1]);
    long least = 1L << 60;
    for (int try = 0; try < 100; try++) {
        long before = stallscope_read(counters, 0), after = stallscope_read(counters, 0);
        if (after - before < least) least = after - before;
    }
    double coverage, none = count(counters, argv[2], 1, NULL), many = count(counters, argv[2], 100000001, &coverage);
    printf("{\"read\": %ld, \"none\": %f, \"many\": %f, \"coverage\": %f}\n", least, none == none ? none : -1, many, coverage);
    return 0;
}
