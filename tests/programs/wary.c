/* wary MODE SECONDS: works and makes many cheap system calls, while it uses something that a sampler might want for
 * itself. It prints whatever it should not have seen, and then "done". */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t seen[NSIG];
static volatile unsigned long sink = 1;
static double seconds;

static void count(int signal) { seen[signal]++; }

static void expect(int holds, const char *what) {
    if (!holds) dprintf(1, "%s\n", what);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* A call that was skipped or made twice would put the two counts out of step. */
static __attribute__((noinline)) void *work_and_call(void *is_quiet) {
    long mask = syscall(SYS_umask, 0) * 0;
    for (double end = now() + seconds; now() < end;) {
        for (int i = 0; i < 2000; i++) sink = ~sink / (sink % 7 + 3);
        if (is_quiet) continue;
        expect(syscall(SYS_getppid) > 0, "a call's result changed");
        if (gettid() == getpid()) expect(syscall(SYS_umask, (mask + 1) % 64) == mask, "a call was lost"), mask = (mask + 1) % 64;
    }
    return NULL;
}

static void catch_all(void) {
    for (int number = 1; number < NSIG; number++) sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
}

static void use_timers(void) {
    struct itimerval unset, often = {{0, 20000}, {0, 20000}};
    getitimer(ITIMER_VIRTUAL, &unset);
    expect(!timerisset(&unset.it_value), "a timer was already running");
    catch_all();
    setitimer(ITIMER_VIRTUAL, &often, NULL);
    work_and_call(NULL);
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    setitimer(ITIMER_VIRTUAL, &unset, NULL);
    expect(seen[SIGVTALRM] > 0 && seen[SIGVTALRM] < 10 + 100 * (used.tv_sec + used.tv_nsec / 1e9), "its timer changed");
    for (int i = 0; i < 100; i++) raise(SIGURG), raise(SIGWINCH), raise(SIGRTMIN);
    expect(seen[SIGURG] == 100 && seen[SIGWINCH] == 100 && seen[SIGRTMIN] == 100, "signals were lost or added");
    seen[SIGVTALRM] = seen[SIGURG] = seen[SIGWINCH] = seen[SIGRTMIN] = 0;
}

static void block_all(void) {
    sigset_t all;
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
    work_and_call(NULL);
    expect(sigtimedwait(&all, NULL, &(struct timespec){0}) < 0, "a signal was pending");
}

/* Any call but these few kills it, restart_syscall among them. */
static void confine(void) {
    enum { NUMBER_OFFSET = 0, ALLOWED = 9 };
    unsigned allowed[ALLOWED] = {SYS_getppid, SYS_gettid, SYS_getpid,          SYS_umask,     SYS_write,
                                 SYS_clock_nanosleep, SYS_clock_gettime, SYS_exit_group, SYS_rt_sigreturn};
    struct sock_filter steps[ALLOWED + 3] = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, NUMBER_OFFSET}};
    for (int i = 0; i < ALLOWED; i++) steps[1 + i] = (struct sock_filter){BPF_JMP | BPF_JEQ | BPF_K, ALLOWED - i, 0, allowed[i]};
    steps[ALLOWED + 1] = (struct sock_filter){BPF_RET | BPF_K, 0, 0, SECCOMP_RET_KILL_PROCESS};
    steps[ALLOWED + 2] = (struct sock_filter){BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    expect(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ALLOWED + 3, steps}), "no filter");
    for (seconds /= 50; seen[0] < 50; seen[0]++) work_and_call(NULL), usleep(500);
    seen[0] = 0;
}

static void *wait_for_ever(void *unused) {
    struct epoll_event event;
    expect(epoll_wait(epoll_create1(0), &event, 1, 20000) < 0 && errno == EINTR, "a signal did not end the wait");
    return unused;
}

/* The signal is still ignored when the wait begins. */
static void wake_by_new_handler(void) {
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_for_ever, NULL), usleep(100000);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = count}, NULL);
    pthread_kill(waiter, SIGURG), pthread_join(waiter, NULL);
    expect(seen[SIGURG]-- == 1, "the signal was lost");
}

/* The call is made raw, so that the executable does not give it away. */
static void trace_child(void) {
    pid_t child = fork();
    if (!child) pause();
    usleep(50000);
    expect(!syscall(SYS_ptrace, PTRACE_SEIZE, child, 0, 0), "it could not trace its child");
    kill(child, SIGKILL), waitpid(child, NULL, 0);
}

static void *work_blocked(void *unused) {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
    return work_and_call("quietly"), unused;
}

static void in_thread(void *(*start)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, start, NULL), pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    const char *mode = argv[1];
    seconds = atof(argv[2]);
    if (!strcmp(mode, "timers")) use_timers();
    if (!strcmp(mode, "handlers")) catch_all(), work_and_call(NULL);
    if (!strcmp(mode, "blocked")) block_all();
    if (!strcmp(mode, "filter")) confine();
    if (!strcmp(mode, "late-filter")) work_and_call(NULL), confine();
    if (!strcmp(mode, "late-handler")) wake_by_new_handler();
    if (!strcmp(mode, "tracer")) trace_child();
    if (!strcmp(mode, "thread")) in_thread(work_and_call);
    if (!strcmp(mode, "deaf-thread")) in_thread(work_blocked);
    if (!strcmp(mode, "fork")) fork() ? (void)wait(NULL) : (work_and_call(NULL), _exit(0));
    /* These two run the rest of the command line, once the calls have become too many to stop at. */
    if (!strcmp(mode, "exec")) work_and_call(NULL), execv(argv[3], argv + 3);
    if (!strcmp(mode, "spawn")) work_and_call(NULL), posix_spawn(NULL, argv[3], NULL, NULL, argv + 3, environ), wait(NULL);
    for (int number = 1; number < NSIG; number++)
        if (seen[number]) expect(0, strsignal(number));
    return write(1, "done\n", 5) != 5;
}
