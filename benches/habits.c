/* Programs that are hard on a watcher. The argument names one.
 *   few-calls, many-calls  compute, with a system call every few microseconds; no-calls is the same work without
 *   stream                 reads 512 MB again and again, and prints its GB/s
 *   switches               two processes pass a byte back and forth
 *   forks                  starts children that end at once */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Each step waits for the last, so the work takes the same time whatever comes between. */
static void compute(int calls_a_round) {
    static char buffer[8192];
    unsigned long x = 1;
    for (int round = 0; round < 200000; round++) {
        for (int i = 0; i < 4000; i++) x = (x ^ x >> 7) * 6364136223846793005ul;
        for (int i = 0; i < calls_a_round; i++) syscall(SYS_readlinkat, -100, "/proc/self", buffer, sizeof buffer);
    }
    sink = x;
}

static void stream(void) {
    const size_t count = 64 << 20, passes = 80;
    unsigned long *cells = memset(malloc(8 * count), 1, 8 * count), sum = 0;
    double start = now();
    for (size_t pass = 0; pass < passes; pass++, sink = sum)
        for (size_t i = 0; i < count; i++) sum += cells[i];
    printf("%f\n", 8.0 * count * passes / (now() - start) / 1e9);
}

static void switches(void) {
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) || pipe(back)) exit(1);
    int is_first = fork() != 0;
    for (int i = 0; i < 40000; i++) {
        if (is_first && write(there[1], &byte, 1) != 1) exit(1);
        if (read(is_first ? back[0] : there[0], &byte, 1) != 1) exit(1);
        if (!is_first && write(back[1], &byte, 1) != 1) exit(1);
    }
}

int main(int count, char **words) {
    const char *habit = count > 1 ? words[1] : "";
    if (strstr(habit, "-calls")) compute(habit[0] == 'n' ? 0 : habit[0] == 'f' ? 1 : 6);
    if (!strcmp(habit, "stream")) stream();
    if (!strcmp(habit, "switches")) switches();
    for (int i = 0; !strcmp(habit, "forks") && i < 6000; i++) fork() ? (void)wait(NULL) : _exit(0);
}
