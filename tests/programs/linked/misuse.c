/* Uses the C interface in every wrong way. It exits with 0 if each was refused and none did harm. */
#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <stallscope.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *borrow(void *counters) {
    assert(stallscope_start(counters) == -1 && strstr(stallscope_error(), "another thread"));
    stallscope_region_begin("abandoned");
    return NULL;
}

int main(void) {
    double value = 0;
    stallscope_region_begin(NULL), stallscope_region_end(NULL), stallscope_close(NULL);
    assert(!stallscope_open(NULL) && !stallscope_open("page-faultz") && strstr(stallscope_error(), "page-faults"));
    assert(stallscope_start(NULL) == -1 && stallscope_stop(NULL) == -1 && stallscope_read(NULL, 0) == -1);
    assert(stallscope_value(NULL, NULL, &value, NULL) == -1 && isnan(value));

    stallscope_counters *counters = stallscope_open("task-clock,instructions");
    assert(stallscope_stop(counters) == -1 && stallscope_value(counters, "task-clock", NULL, NULL) == -1);
    assert(stallscope_read(counters, -1) == -1 && stallscope_read(counters, 2) == -1 && stallscope_read(counters, 0) > 0);
    pthread_t thread;
    pthread_create(&thread, NULL, borrow, counters), pthread_join(thread, NULL);

    stallscope_region_end("never begun");
    stallscope_region_begin("outer"), stallscope_region_begin("=inner,\xff\n"), stallscope_region_end("outer");

    stallscope_region_begin("forks");
    assert(stallscope_start(counters) == 0);
    if (fork() == 0) {
        assert(stallscope_stop(counters) == 0 && stallscope_read(counters, 1) == -1);
        assert(stallscope_value(counters, "task-clock", &value, NULL) == -1 && strstr(stallscope_error(), "fork"));
        stallscope_close(counters);
        stallscope_region_begin("child"), stallscope_region_end("child"), stallscope_region_end("forks");
        _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
    stallscope_region_end("forks");
    assert(stallscope_stop(counters) == 0 && stallscope_value(counters, "task-clock", &value, NULL) == 0 && value > 0);
    stallscope_close(counters);
    stallscope_region_begin("last");
    _exit(0);
}
