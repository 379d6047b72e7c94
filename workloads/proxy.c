/* One event loop watches both a client and a back end, which takes 8 ms over each request. Cured: it answers at once.
 * The client sends a request every 12 ms. It prints as service.c does, and is watched in the same way. */
#include "workload.h"
#include "loopback.h"
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

enum { REQUESTS = 250, GAP_US = 12000 };

static OWN_FRAME void relay(int listener, int back_end) {
    int loop = epoll_create1(0), client = accept(listener, NULL, NULL), all[] = {listener, back_end, client};
    struct epoll_event event = {.events = EPOLLIN};
    for (int i = 0; i < 3; i++) event.data.fd = all[i], epoll_ctl(loop, EPOLL_CTL_ADD, all[i], &event);
    for (char byte;;) {
        if (epoll_wait(loop, &event, 1, -1) != 1) continue;
        if (read(event.data.fd, &byte, 1) != 1 || write(event.data.fd == client ? back_end : client, &byte, 1) != 1) break;
    }
}

int main(int argc, char **argv) {
    struct sockaddr_in front, back;
    int front_socket = listen_anywhere(&front), back_socket = listen_anywhere(&back);
    if (!fork()) return answer(accept(back_socket, NULL, NULL), is_cured(argc, argv) ? 0 : 8000), 0;
    pid_t proxy = fork();
    if (!proxy) return prctl(PR_SET_PDEATHSIG, SIGKILL), relay(front_socket, connect_to(&back)), 0;
    printf("%d\n", proxy), fflush(stdout);
    double start = seconds(), waited = 0;
    for (int request = 1, server = connect_to(&front); request <= REQUESTS; request++) {
        double early = start + request * GAP_US * 1e-6 - seconds();
        if (early > 0) usleep(early * 1e6);
        double sent = seconds();
        ask(server);
        waited += seconds() - sent;
    }
    printf("%f\n", waited / REQUESTS);
}
