/* The first thread waits for a worker's results with a timeout that mostly expires. Cured: the worker does less. */
#include "workload.h"

enum { JOBS = 4, TIMEOUT_NS = 90000000 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static long done, steps;
static volatile uint64_t result;

static void *work(void *unused) {
    for (int job = 0; job < JOBS; job++) {
        result = churn(job, steps);
        pthread_mutex_lock(&lock);
        done++;
        pthread_cond_signal(&finished);
        pthread_mutex_unlock(&lock);
    }
    return pause(), unused;
}

int main(int argc, char **argv) {
    pthread_t worker;
    steps = is_cured(argc, argv) ? 30000000 : 120000000;
    pthread_create(&worker, NULL, work, NULL);
    pthread_mutex_lock(&lock);
    while (done < JOBS) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += TIMEOUT_NS;
        until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&finished, &lock, &until);
    }
}
