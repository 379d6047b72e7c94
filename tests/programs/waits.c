/* Known waits: two sleeps at the same depth of the stack, and a wait for another thread's write. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static int ends[2];
static double slept[3];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

#define TIMED(name, index, wait) \
    __attribute__((noipa)) static void name(void) { \
        char byte; \
        slept[index] -= now(); \
        (void)!(wait); \
        slept[index] += now(); \
        (void)byte; \
    }
TIMED(nap, 0, usleep(20000))
TIMED(slumber, 1, usleep(60000))
TIMED(await_reply, 2, read(ends[0], &byte, 1))

static void *reply(void *unused) {
    pthread_setname_np(pthread_self(), "replier");
    for (double start = now(); now() < start + 0.2;) {}
    return write(ends[1], "", 1) == 1 ? unused : NULL;
}

/* Prints the seconds that it spent in each. */
int main(void) {
    pthread_t replier;
    for (int round = 0; round < 5; round++) nap(), slumber();
    if (pipe(ends) || pthread_create(&replier, NULL, reply, NULL)) return 1;
    await_reply();
    pthread_join(replier, NULL);
    return printf("%f %f %f\n", slept[0], slept[1], slept[2]) < 0;
}
