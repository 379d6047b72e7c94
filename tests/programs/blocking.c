/* blocking MODE [COUNT]: blocks in one of many ways. Those that deadlock or park do so for ever, and the others take 0.6 s. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noinline))

enum { LENGTH_US = 600000, EPOLL_PWAIT2 = 441, FUTEX_WAITV = 449, NEW_FUTEX_WAIT = 455, PRIVATE_32_BITS = 130 };
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, audit = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold;
static uint32_t word;
static char buffer[1 << 20];

static OWN_FRAME void take_both(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first), pthread_barrier_wait(&both_hold);
    if (pthread_mutex_lock(second)) exit(1);
}

static void *the_other_way(void *unused) { return pthread_setname_np(pthread_self(), "auditor"), take_both(&audit, &accounts), unused; }

static OWN_FRAME void settle(void) {
    if (usleep(LENGTH_US / 100)) exit(1);
}

static void *transfer(void *unused) {
    for (int i = 0; i < 50; i++) pthread_mutex_lock(&accounts), settle(), pthread_mutex_unlock(&accounts), usleep(100);
    return unused;
}

static OWN_FRAME void *wake_late(void *unused) {
    usleep(LENGTH_US), word = 1;
    return syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT32_MAX), unused;
}

static void *await_word(void *unused) {
    while (!word) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
    return unused;
}

/* Returns a pipe from a child that writes to it when the time is up. */
static OWN_FRAME int from_sleeper(int microseconds) {
    int ends[2];
    if (pipe(ends)) exit(1);
    if (!fork()) usleep(microseconds), _exit(write(ends[1], "x", 1) != 1);
    return close(ends[1]), ends[0];
}

int main(int argc, char **argv) {
    const char *mode = argv[1];
    int count = argc > 2 ? atoi(argv[2]) : 0, ends[2];
    pthread_t thread;
    long result = 0;
    if (!strcmp(mode, "two-locks"))
        pthread_barrier_init(&both_hold, NULL, 2), pthread_create(&thread, NULL, the_other_way, NULL), take_both(&accounts, &audit);
    if (!strcmp(mode, "full-pipe") && !pipe(ends)) {
        if (!fork()) return close(ends[0]), write(ends[1], buffer, sizeof buffer) < 0;
        close(ends[1]), wait(NULL);
    }
    if (!strcmp(mode, "parked")) pthread_create(&thread, NULL, await_word, NULL), await_word(NULL);
    if (!strcmp(mode, "held-lock")) pthread_create(&thread, NULL, transfer, NULL), transfer(NULL), pthread_join(thread, NULL);
    if (!strncmp(mode, "futex", 5)) {
        uint64_t waiter[] = {0, (uintptr_t)&word, PRIVATE_32_BITS};
        pthread_create(&thread, NULL, wake_late, NULL);
        result = !strcmp(mode, "futex_waitv") ? syscall(FUTEX_WAITV, waiter, 1, 0, NULL, 0)
                                              : syscall(NEW_FUTEX_WAIT, &word, 0, UINT32_MAX, PRIVATE_32_BITS, NULL, 0);
        if (result < 0) await_word(NULL);
    }
    if (!strcmp(mode, "preadv2")) result = preadv2(from_sleeper(LENGTH_US), &(struct iovec){buffer, 1}, 1, -1, 0);
    if (!strcmp(mode, "epoll_pwait2")) {
        struct epoll_event event = {.events = EPOLLIN};
        int loop = epoll_create1(0);
        epoll_ctl(loop, EPOLL_CTL_ADD, from_sleeper(LENGTH_US), &event);
        if (syscall(EPOLL_PWAIT2, loop, &event, 1, NULL, NULL, 8) < 0) result = epoll_wait(loop, &event, 1, -1);
    }
    /* A stop makes the poll go on as restart_syscall. Nothing ever comes from the pipe on standard input. */
    if (!strcmp(mode, "restarted")) {
        if (!fork()) usleep(20000), kill(getppid(), SIGSTOP), usleep(5000), kill(getppid(), SIGCONT), _exit(0);
        result = poll(&(struct pollfd){0, POLLIN}, 1, LENGTH_US / 1000);
    }
    /* Each pipe gets the descriptor of the one before. */
    for (int i = 0, from; !strcmp(mode, "reused") && i < 6; i++)
        from = from_sleeper(LENGTH_US / 6), result = read(from, buffer, 1), close(from), wait(NULL);
    if (!strcmp(mode, "crowd")) {
        pthread_attr_t small;
        pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 17);
        while (count--) pthread_create(&thread, &small, await_word, NULL);
        wake_late(NULL), wake_late(NULL), wake_late(NULL);
    }
    return result < 0;
}
