/* minimal_stat COMMAND...: the least that counts the default events of `stat` for a command. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EVENTS = 8, SOFTWARE_EVENTS = 4 };
static const int configs[EVENTS] = {
    PERF_COUNT_SW_TASK_CLOCK, PERF_COUNT_SW_CONTEXT_SWITCHES, PERF_COUNT_SW_CPU_MIGRATIONS,      PERF_COUNT_SW_PAGE_FAULTS,
    PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS,     PERF_COUNT_HW_BRANCH_INSTRUCTIONS, PERF_COUNT_HW_BRANCH_MISSES,
};

int main(int argc, char **argv) {
    int gate[2], counters[EVENTS], status;
    char go = 0;
    if (argc < 2 || pipe(gate)) return 2;
    pid_t child = fork();
    if (child == 0) _exit(read(gate[0], &go, 1) != 1 || execvp(argv[1], argv + 1));
    for (int i = 0; i < EVENTS; i++) {
        struct perf_event_attr attr = {.type = i < SOFTWARE_EVENTS ? PERF_TYPE_SOFTWARE : PERF_TYPE_HARDWARE,
                                       .size = sizeof attr, .config = configs[i], .disabled = 1, .inherit = 1,
                                       .enable_on_exec = 1, .exclude_kernel = geteuid() != 0};
        counters[i] = syscall(SYS_perf_event_open, &attr, child, -1, -1, 0);
    }
    if (write(gate[1], &go, 1) != 1 || wait(&status) < 0) return 1;
    for (int i = 0; i < EVENTS; i++) {
        long long count;
        if (read(counters[i], &count, sizeof count) > 0) fprintf(stderr, "%lld\n", count);
    }
    return status != 0;
}
