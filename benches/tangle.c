/* Two threads that wander through some thousands of call stacks. It takes the rounds, and prints the seconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef unsigned long word;
typedef word step(word, int);
extern step *const steps[4];

#define STEP(name, factor)                                                 \
    __attribute__((noinline)) word name(word state, int depth) {           \
        for (int i = 0; i < 40; i++) state = state * factor + 1;           \
        return depth ? steps[state >> 62](state, depth - 1) + 1 : state;   \
    }
STEP(north, 6364136223846793005ul)
STEP(east, 2862933555777941757ul)
STEP(south, 3202034522624059733ul)
STEP(west, 3935559000370003845ul)
step *const steps[4] = {north, east, south, west};

__attribute__((noinline)) word descend(word state, int depth) {
    volatile word kept = depth ? descend(state, depth - 1) : north(state, 5);
    return kept;
}

static void *wander(void *rounds) {
    word state = (word)&state;
    for (long round = 0; round < (long)rounds; round++) state = descend(state, 6);
    return (void *)state;
}

int main(int count, char **words) {
    pthread_t other;
    void *rounds = (void *)atol(words[count - 1]);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    pthread_create(&other, 0, wander, rounds);
    wander(rounds);
    pthread_join(other, 0);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
