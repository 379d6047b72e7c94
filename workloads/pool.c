/* A pool of two workers that is never given enough to do.
 *   pool MODE singly|whole
 * singly: each job is awaited before the next is submitted. whole: all the work is one job.
 * Cured: many jobs are submitted at once. */
#include "workload.h"

enum { JOBS = 200, STEPS = 2000000 };
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t submitted = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;
static long queued, unfinished, steps = STEPS;
static volatile uint64_t sink;

static void *work(void *unused) {
    for (pthread_mutex_lock(&guard);;) {
        while (!queued) pthread_cond_wait(&submitted, &guard);
        queued--, pthread_mutex_unlock(&guard);
        sink = churn(1, steps);
        pthread_mutex_lock(&guard);
        if (!--unfinished) pthread_cond_signal(&finished);
    }
    return unused;
}

static OWN_FRAME void run(long jobs) {
    pthread_mutex_lock(&guard);
    for (queued = unfinished = jobs; jobs--;) pthread_cond_signal(&submitted);
    while (unfinished) pthread_cond_wait(&finished, &guard);
    pthread_mutex_unlock(&guard);
}

int main(int argc, char **argv) {
    pthread_t worker;
    for (int i = 0; i < 2; i++) pthread_create(&worker, NULL, work, NULL);
    if (is_cured(argc, argv)) run(JOBS);
    else if (argc > 2 && !strcmp(argv[2], "whole")) steps *= JOBS, run(1);
    else for (int job = 0; job < JOBS; job++) run(1);
}
