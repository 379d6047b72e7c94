/* allowed WHAT: succeeds if this machine lets this user do it. The tests ask this, and never stallscope, what to try. */
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int opens(unsigned type, unsigned long event) {
    struct perf_event_attr attributes = {.type = type, .size = sizeof attributes, .config = event, .exclude_kernel = 1};
    return syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) >= 0;
}

static int traces(pid_t target) {
    enum { GET_SYSCALL_INFO = 0x420e };
    return !ptrace(PTRACE_ATTACH, target, 0, 0) && waitpid(target, NULL, __WALL) == target &&
           syscall(SYS_ptrace, GET_SYSCALL_INFO, target, 0, 0) >= 0;
}

/* Under Yama a parent may trace its child, but a sibling may not. */
static int traces_child(int by_sibling) {
    int status = 0;
    pid_t target = fork();
    if (!target) pause(), _exit(0);
    pid_t sibling = by_sibling ? fork() : -1;
    if (!sibling) _exit(!traces(target));
    int works = by_sibling ? waitpid(sibling, &status, 0) == sibling && !status : traces(target);
    kill(target, SIGKILL);
    return works;
}

int main(int argc, char **argv) {
    const char *what = argc > 1 ? argv[1] : "";
    if (!strcmp(what, "perf")) return !opens(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
    if (!strcmp(what, "pmu")) return !opens(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    if (!strcmp(what, "ptrace")) return !traces_child(0);
    if (!strcmp(what, "attach")) return !traces_child(1);
    return 2;
}
