/* A sender sleeps between blocks. Its child waits for a grandchild, which waits for the sender. Cured: no sleep. */
#include "workload.h"
#include <sys/socket.h>
#include <sys/wait.h>

static OWN_FRAME void throttle(void) { usleep(100000); }

static OWN_FRAME void send_all(int out, int sleeps) {
    for (int block = 0; block < 15; block++) {
        if (write(out, "x", 1) != 1) exit(1);
        if (sleeps) throttle();
    }
    shutdown(out, SHUT_WR);
}

int main(int argc, char **argv) {
    int data[2], report[2];
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, data)) return 1;
    if (fork()) {
        close(data[1]);
        send_all(data[0], !is_cured(argc, argv));
        return wait(NULL) < 0;
    }
    close(data[0]);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, report)) return 1;
    if (fork()) {
        close(data[1]), close(report[1]);
        return read(report[0], &byte, 1) != 1;
    }
    close(report[0]);
    while (read(data[1], &byte, 1) == 1) byte = churn(byte, 1000000);
    return write(report[1], &byte, 1) != 1;
}
