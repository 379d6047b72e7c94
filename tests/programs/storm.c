/* Passes a byte between two processes on one CPU for 1.5 s, and then computes for 0.5 s. */
#define _GNU_SOURCE
#include <sched.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink = 1;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void afterwards(double end) {
    while (now() < end)
        for (int i = 1; i < 100000; i++) sink = sink * 7 / i + 3;
}

int main(void) {
    int there[2], back[2];
    char byte = 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back)) return 1;
    if (fork() == 0) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        return 0;
    }
    for (double end = now() + 1.5; now() < end;)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    close(there[1]);
    afterwards(now() + 0.5);
}
