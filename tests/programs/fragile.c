/* Darts in and out of system calls that an interrupt would break, and reports any that did break. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 300000 };
static char block[BLOCK];
static volatile sig_atomic_t received;
static int broken;

static void count(int signal) { received += signal != 0; }

static void expect(int holds, const char *call) {
    if (!holds) broken++, printf("%s broke: errno %d\n", call, errno);
}

/* Bytes that were lost or sent twice would shift the pattern. */
static int drain(int from) {
    long total = 0;
    for (long got; (got = read(from, block, 4096)) > 0;)
        for (long i = 0; i < got; i++)
            if (block[i] != (char)(total++ % BLOCK % 251)) return puts("the data was garbled");
    return 0;
}

int main(void) {
    int ends[2], poller = epoll_create1(0), sent = 0;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (!fork()) return close(ends[1]), drain(ends[0]);
    close(ends[0]);
    for (int i = 0; i < BLOCK; i++) block[i] = i % 251;
    signal(SIGRTMIN, count);
    sigset_t never;
    sigemptyset(&never), sigaddset(&never, SIGUSR2);

    for (time_t end = time(NULL) + 3; time(NULL) < end; sent++) {
        struct epoll_event event;
        struct iovec halves[] = {{block, 1000}, {block + 1000, BLOCK - 1000}};
        if (sent % 8 == 0) expect(epoll_wait(poller, &event, 1, 1) == 0, "epoll_wait");
        for (int i = 0; i < 8; i++)
            expect(sigtimedwait(&never, NULL, &(struct timespec){0, 1000}) < 0 && errno == EAGAIN, "sigtimedwait");
        expect(write(ends[1], block, BLOCK) == BLOCK, "write");
        expect(writev(ends[1], halves, 2) == BLOCK, "writev");
        raise(SIGRTMIN);
    }
    expect(received == sent, "a signal");
    return broken > 0;
}
