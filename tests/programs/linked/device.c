// With -DDRIVER it is a stand-in for a GPU's driver, whose device takes 20 ms for a kernel. Without, it is a program that uses
// it: `spin` and `sleep` wait for each kernel in those ways, and `launch` only starts many.
#include <string.h>
#include <time.h>

#ifdef DRIVER
static double done_at;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void cuLaunchKernel(void) {
    for (volatile int step = 0; step < 5000; step++) {}
    done_at = now() + 0.02;
}

void cuCtxSynchronize(int sleeps) {
    while (now() < done_at)
        if (sleeps) nanosleep(&(struct timespec){.tv_nsec = 20000000}, 0);
}
#else
void cuLaunchKernel(void), cuCtxSynchronize(int sleeps);

__attribute__((noinline)) static void train(const char *mode) {
    struct timespec start, time;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do {
        cuLaunchKernel();
        if (strcmp(mode, "launch")) cuCtxSynchronize(!strcmp(mode, "sleep"));
        clock_gettime(CLOCK_MONOTONIC, &time);
    } while ((time.tv_sec - start.tv_sec) * 1000 + (time.tv_nsec - start.tv_nsec) / 1000000 < 1000);
}

int main(int count, char **words) { train(words[count - 1]); }
#endif
