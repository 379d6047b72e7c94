/* fragile CALL PACE SECONDS [SIGNALS]: repeats a system call that a wake-up would break, and prints each way it broke.
 * PACE is what comes between two of them: "nothing", "work" of a few milliseconds, or many cheap "calls".
 * SIGNALS are ones that the program ignores, sent all the while: "winch" or "usr1" from another process, "urg" from
 * another thread, or "chld" by the ends of children. With "worker" the calls are a second thread's, under "winch", and with
 * "sibling" also, while the first one starts children. "alrm" comes from a timer of its own.
 * With "late" none comes, but the calls are a second thread's, and by their end the first one must not be traced. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 300000, DATAGRAM = 100 };
static char block[BLOCK];
static const char *call, *pace, *signals = "";
static double end;
static int ends[2], broken;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int is(const char *word, const char *wanted) { return !strcmp(word, wanted); }

static void expect(int holds, const char *what) {
    if (!holds && broken++ < 3) printf("%s broke: errno %d\n", what, errno);
}

static int in_child(void) { return !fork() && !prctl(PR_SET_PDEATHSIG, SIGKILL); }

/* Gives the call something at its other end. */
static void connect_peer(void) {
    if (is(call, "terminal")) {
        ends[0] = posix_openpt(O_RDWR | O_NOCTTY), unlockpt(ends[0]);
        ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
    } else if (is(call, "write")) {
        expect(!pipe(ends), "pipe");
    } else {
        socketpair(AF_UNIX, is(call, "datagram") ? SOCK_DGRAM : SOCK_STREAM, 0, ends);
    }
    if (!in_child()) return;
    if (is(call, "waitall")) while (write(ends[0], block, 5000) > 0) {}
    if (is(call, "datagram")) while (write(ends[0], block, DATAGRAM) > 0) {}
    while (read(ends[0], block, 20000) > 0) {}
    _exit(0);
}

static int make_call(void) {
    static int poller, zero;
    struct epoll_event event;
    struct iovec halves[] = {{block, 1000}, {block + 1000, BLOCK - 1000}};
    sigset_t never;
    sigemptyset(&never), sigaddset(&never, SIGUSR2);
    if (!poller) poller = epoll_create1(0), zero = open("/dev/zero", O_RDONLY);
    if (is(call, "epoll")) return epoll_wait(poller, &event, 1, 1) == 0;
    if (is(call, "epoll-masked")) return epoll_pwait(poller, &event, 1, 1, &never) == 0;
    if (is(call, "sigwait")) return sigtimedwait(&never, NULL, &(struct timespec){0, 200000}) < 0 && errno == EAGAIN;
    if (is(call, "write") || is(call, "terminal")) return write(ends[1], block, BLOCK) == BLOCK;
    if (is(call, "writev")) return writev(ends[1], halves, 2) == BLOCK;
    if (is(call, "waitall")) return recv(ends[1], block, BLOCK, MSG_WAITALL) == BLOCK;
    if (is(call, "datagram")) return recv(ends[1], block, BLOCK, MSG_WAITALL) == DATAGRAM;
    if (is(call, "random")) return getrandom(block, BLOCK, 0) == BLOCK;
    return is(call, "zero") && read(zero, block, BLOCK) == BLOCK;
}

static int is_first_thread_traced(void) {
    char status[4096] = "";
    return read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0 && !strstr(status, "TracerPid:\t0\n");
}

static void *repeat(void *unused) {
    sigset_t before = {0}, after = {0};
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    while (now() < end) {
        if (is(signals, "chld") && !fork()) usleep(300), _exit(0);
        expect(make_call(), call);
        for (double until = now() + (is(pace, "nothing") ? 0 : 0.003); now() < until;)
            if (is(pace, "calls")) expect(syscall(SYS_getpid) == getpid(), "getpid");
        while (waitpid(-1, NULL, WNOHANG) > 0) {}
    }
    pthread_sigmask(SIG_BLOCK, NULL, &after);
    expect(!memcmp(&before, &after, sizeof before), "the signal mask");
    expect(!is(signals, "late") || !is_first_thread_traced(), "letting go");
    return unused;
}

static void *pester(void *thread) {
    while (!pthread_kill(*(pthread_t *)thread, SIGURG)) usleep(500);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    call = argv[1], pace = argv[2], end = now() + atof(argv[3]), signals = argc > 4 ? argv[4] : "";
    pid_t own = getpid();
    static pthread_t first, second;
    first = pthread_self();
    connect_peer();
    signal(SIGUSR1, SIG_IGN);
    if ((is(signals, "winch") || is(signals, "usr1") || is(signals, "worker")) && in_child())
        for (;;) kill(own, is(signals, "usr1") ? SIGUSR1 : SIGWINCH), usleep(500);
    if (is(signals, "urg")) pthread_create(&second, NULL, pester, &first);
    if (is(signals, "alrm")) signal(SIGALRM, SIG_IGN), ualarm(100000, 5000);
    if (is(signals, "sibling")) {
        pthread_create(&second, NULL, repeat, NULL), usleep(100000);
        for (int poller = epoll_create1(0); now() < end; epoll_wait(poller, &(struct epoll_event){0}, 1, 5))
            if (!fork()) usleep(1000), _exit(0);
        pthread_join(second, NULL);
    } else if (is(signals, "worker") || is(signals, "late")) {
        pthread_create(&second, NULL, repeat, NULL), pthread_join(second, NULL);
    } else repeat(NULL);
    return broken > 0;
}
