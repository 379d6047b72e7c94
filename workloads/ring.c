/* It receives through io_uring from a process that sleeps before each message. Cured: that sleeps less. */
#include "workload.h"
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { MESSAGES = 200 };

static OWN_FRAME void receive(int peer) {
    struct io_uring_params at = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &at);
    if (ring < 0) perror("io_uring_setup"), exit(1);
    char byte, *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request = mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    for (int message = 0; message < MESSAGES; message++) {
        *request = (struct io_uring_sqe){.opcode = IORING_OP_RECV, .fd = peer, .addr = (uintptr_t)&byte, .len = 1};
        __atomic_fetch_add((unsigned *)(queues + at.sq_off.tail), 1, __ATOMIC_RELEASE);
        if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) != 1) exit(1);
        __atomic_fetch_add((unsigned *)(queues + at.cq_off.head), 1, __ATOMIC_RELEASE);
    }
}

int main(int argc, char **argv) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 1;
    if (fork()) return receive(ends[0]), 0;
    for (int message = 0; message < MESSAGES; message++)
        if (usleep(is_cured(argc, argv) ? 500 : 6000) || write(ends[1], "x", 1) != 1) return 1;
}
