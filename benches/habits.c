/* Programs that are hard on a watcher. The argument names one.
 *   few-calls, many-calls  compute, with a system call every few microseconds; no-calls is the same work without
 *   stream                 reads 512 MB again and again, and prints its GB/s
 *   switches               two processes pass a byte back and forth
 *   bound-switches         the same on one CPU, a million times, as `perf bench sched pipe` does there
 *   maps                   maps a file as code, touches it and unmaps it
 *   forks                  starts children that end at once */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

static void switches(int rounds) {
    int there[2], back[2];
    char byte = 0;
    if (pipe(there) || pipe(back)) exit(1);
    int is_first = fork() != 0;
    for (int i = 0; i < rounds; i++) {
        if (is_first && write(there[1], &byte, 1) != 1) exit(1);
        if (read(is_first ? back[0] : there[0], &byte, 1) != 1) exit(1);
        if (!is_first && write(back[1], &byte, 1) != 1) exit(1);
    }
}

static void bind_to_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one)) exit(1);
}

static void maps(void) {
    int file = open("/proc/self/exe", O_RDONLY);
    for (int i = 0; i < 150000; i++) {
        char *page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
        if (page == MAP_FAILED) exit(1);
        sink = *page;
        munmap(page, 4096);
    }
}

int main(int count, char **words) {
    const char *habit = count > 1 ? words[1] : "";
    if (strstr(habit, "-calls")) compute(habit[0] == 'n' ? 0 : habit[0] == 'f' ? 1 : 6);
    if (!strcmp(habit, "stream")) stream();
    if (!strcmp(habit, "switches")) switches(40000);
    if (!strcmp(habit, "bound-switches")) bind_to_one_cpu(), switches(1000000);
    if (!strcmp(habit, "maps")) maps();
    for (int i = 0; !strcmp(habit, "forks") && i < 6000; i++) fork() ? (void)wait(NULL) : _exit(0);
}
