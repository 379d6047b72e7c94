/* Reads counters around a piece of code.
 *   cc -O2 count.c $(pkg-config --cflags --libs stallscope) -o count */
#include <stallscope.h>
#include <stdio.h>

static char pages[1000][4096];

int main(void) {
    const char *names[] = {"page-faults", "instructions", "ipc"};
    stallscope_counters *counters = stallscope_open("page-faults,instructions,ipc");
    if (!counters) return fprintf(stderr, "%s\n", stallscope_error()), 1;

    stallscope_start(counters);
    for (int page = 0; page < 1000; page++) *(volatile char *)pages[page] = 1;
    stallscope_stop(counters);

    for (int i = 0; i < 3; i++) {
        double value, coverage;
        if (stallscope_value(counters, names[i], &value, &coverage) == 0)
            printf("%s: %g, counted for %.0f%% of the time\n", names[i], value, 100 * coverage);
        else
            printf("%s is missing: %s\n", names[i], stallscope_error());
    }
    stallscope_close(counters);
    return 0;
}
