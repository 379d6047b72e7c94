/* Touches 96 MB on CPU 0, then reads it on the CPU that the argument names. With "both", two threads share CPU 0. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BYTES (96 << 20)
static volatile char *data;

static void bind_to(int cpu) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
}

static void *walk(void *unused) {
    for (time_t end = time(NULL) + 5; time(NULL) < end;)
        for (long i = 0; i < BYTES; i += 4096) data[i];
    return unused;
}

int main(int count, char **words) {
    pthread_t other;
    bind_to(0);
    data = memset(malloc(BYTES), 1, BYTES);
    bind_to(atoi(words[count - 1]));
    if (!strcmp(words[count - 1], "both")) pthread_create(&other, NULL, walk, NULL);
    return walk(NULL) != NULL;
}
