// swarm threads|processes|storm COUNT: has that many threads at once, or processes or threads in turn.
// It prints how many of them did their work, and exits with 7.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t everyone;
static _Atomic long done;

static void *work(void *rounds) {
    for (long round = 0; round < (long)rounds; round++) {
        pthread_barrier_wait(&everyone);
        for (volatile int step = 0; step < 100000; step++) {}
    }
    done++;
    return NULL;
}

static void run_threads(long count, long rounds) {
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    pthread_barrier_init(&everyone, NULL, count);
    for (long index = 0; index < count; index++)
        if (pthread_create(&threads[index], &small, work, (void *)rounds)) exit(1);
    for (long index = 0; index < count; index++) pthread_join(threads[index], NULL);
    free(threads);
}

int main(int count, char **words) {
    if (count < 3) return 0;
    long amount = atol(words[2]);
    if (!strcmp(words[1], "threads")) run_threads(amount, 10);
    while (!strcmp(words[1], "storm") && done < amount) run_threads(10, 0);
    for (long index = 0; !strcmp(words[1], "processes") && index < amount; index++) {
        int status = 1;
        if (!vfork()) _exit(execl(words[0], words[0], NULL));
        wait(&status);
        done += !status;
    }
    printf("%ld\n", done);
    return 7;
}
